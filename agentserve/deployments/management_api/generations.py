"""Routes that read a deployment's history."""

from typing import Any

from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from rest_framework.request import Request

from agentserve.deployments import history
from agentserve.deployments.api import ManagementView
from agentserve.deployments.change_steps import find
from agentserve.deployments.management_api import schemas
from agentserve.deployments.models import LONG_COLUMNS, Generation
from agentserve.web.errors import Refusal
from agentserve.web.json import read_query
from agentserve.web.routes import download, reply, route


class GenerationsView(ManagementView):
    @route("listGenerations", schemas.Generations)
    def get(self, request: Request, slug: str) -> HttpResponse:
        """List an agent's generations, the newest first."""
        rows = find(slug).generations.defer(*LONG_COLUMNS).order_by("-number")
        found = [schemas.GenerationSummary(**_summarise(row)) for row in rows]
        return reply(schemas.Generations(generations=found))


class GenerationView(ManagementView):
    @route("getGeneration", schemas.GenerationDetail)
    def get(self, request: Request, slug: str, number: int) -> HttpResponse:
        """Read one generation."""
        generation = _find(slug, number)
        form = generation.form and schemas.FormSource(**generation.form).model_dump(by_alias=True)
        return reply(schemas.GenerationDetail(**_summarise(generation), form=form))


class BuildLogView(ManagementView):
    @route("getBuildLog", schemas.BuildLog, query=schemas.BuildLogQuery)
    def get(self, request: Request, slug: str, number: int) -> HttpResponse:
        """Read a build's log. Ask again from `nextOffset` to follow it."""
        offset = read_query(schemas.BuildLogQuery, request.GET).offset
        row = _find(slug, number)
        log = {"text": row.log[offset:], "next_offset": len(row.log)}
        return reply(schemas.BuildLog(status=row.status, error=row.error or None, **log))


class DiffView(ManagementView):
    @route("diffGenerations", schemas.Diff, query=schemas.DiffQuery)
    def get(self, request: Request, slug: str) -> HttpResponse:
        """Compare the files of two generations. Each changed file has a unified diff."""
        query = read_query(schemas.DiffQuery, request.GET)
        files = history.diff(_find(slug, query.old), _find(slug, query.new))
        return reply(schemas.Diff(files=files))


class ExportView(ManagementView):
    @route("exportGeneration", OpenApiTypes.BINARY, media_type="application/zip")
    def get(self, request: Request, slug: str, number: int) -> HttpResponse:
        """Download a generation as a zip of the agent's folder."""
        content = history.export(_find(slug, number))
        return download(content, "application/zip", f"{slug}-{number}.zip")


def _find(slug: str, number: int) -> Generation:
    if generation := find(slug).generations.filter(number=number).first():
        return generation
    raise Refusal(
        "not_found",
        f"{slug} has no generation {number}. `agentserve deployment {slug}` lists them.",
    )


def _summarise(generation: Generation) -> dict[str, Any]:
    always = ("number", "status", "source", "packages", "created_by", "created_at", "activated_at")
    optional = ("git_url", "git_ref", "git_subfolder", "commit", "error", "gate", "confinement")
    return {
        "active": generation.id == generation.deployment.active_id,
        **{name: getattr(generation, name) for name in always},
        **{name: getattr(generation, name) or None for name in optional},
    }
