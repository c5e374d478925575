"""The routes that list cases, and start, follow, compare and erase runs."""

from django.http import HttpResponse
from django.urls import path
from drf_spectacular.types import OpenApiTypes
from rest_framework.request import Request

from agentserve.access.permissions import any_caller, needs
from agentserve.deployments import generation_header
from agentserve.deployments.api import AgentView
from agentserve.web.errors import Refusal
from agentserve.web.json import read_body, read_query
from agentserve.web.origin import origin_of
from agentserve.web.routes import Ok, reply, route
from evals.models import Run
from evals.runs import actions, cases, job, offline_runs, records, schemas
from evals.runs.saved_cases import save_session
from sessions.ownership import find_session

_MOST_OPEN = 10


class _RunsView(AgentView):
    def detail(self, run: Run, *, results: bool = True) -> HttpResponse:
        [summary] = records.summarise([run], origin_of(self.request))
        result = records.result_of(run) if results else None
        return reply(schemas.RunDetail(**dict(summary), result=result))


class CasesView(AgentView):
    @needs("view_evals")
    @route("listEvals", schemas.Cases, headers=[generation_header.HEADER])
    def get(self, request: Request, slug: str) -> HttpResponse:
        """List the agent's eval cases."""
        return reply(cases.cases_of(self.mount))


class RunsView(_RunsView):
    @needs("view_evals")
    @route("listEvalRuns", schemas.Runs, query=schemas.RunFilter)
    def get(self, request: Request, slug: str) -> HttpResponse:
        """List the stored runs, newest first. Pass `next` as `cursor` for more."""
        wanted = read_query(schemas.RunFilter, request.GET)
        runs, older = records.page_of(slug, wanted.cursor, wanted.limit)
        return reply(schemas.Runs(runs=records.summarise(runs, origin_of(request)), next=older))

    @needs("run_evals")
    @route("startEvalRun", schemas.RunDetail, schemas.NewRun)
    def post(self, request: Request, slug: str) -> HttpResponse:
        """Queue a run of the agent's evals. The answer comes before it starts."""
        body, mount = read_body(schemas.NewRun, request.body), self.mount
        if body.generation:
            mount = generation_header.at_generation(
                self.caller, slug, str(body.generation), "generation"
            )
        project = mount.working()
        if Run.objects.filter(agent=slug, status__in=Run.OPEN).count() >= _MOST_OPEN:
            message = f"{_MOST_OPEN} runs of {slug} have not ended. Wait for one, or cancel one."
            raise Refusal("queue_full", message)
        if not (project.root / "evals").is_dir():
            raise Refusal("conflict", f"{slug} has no evals. They go in evals/, beside agent/.")
        run_request = body.model_dump(by_alias=True, include={"ids", "exact", "tags", "timeout_ms"})
        run_request["hidden"] = project.declared_secrets
        run = job.queue(
            slug,
            self.caller.principal,
            run_request if mount.deployed else run_request | {"root": str(project.root)},
            origin=Run.Origin.SERVER,
            generation=project.generation,
            name=body.name,
            repeat=body.repeat,
        )
        return self.detail(run)


class RunView(_RunsView):
    @needs("view_evals")
    @route("getEvalRun", schemas.RunDetail, query=schemas.RunQuery)
    def get(self, request: Request, slug: str, run: str) -> HttpResponse:
        """Read a run, by its id or name or as `latest` or `previous`, with its attempts so far."""
        results = read_query(schemas.RunQuery, request.GET).results
        return self.detail(records.find(slug, run), results=results)

    @needs("delete_evals")
    @route("deleteEvalRun", Ok)
    def delete(self, request: Request, slug: str, run: str) -> HttpResponse:
        """Erase a run that has ended, with the sessions that it made."""
        actions.delete(records.find(slug, run), self.caller.principal)
        return reply(Ok())


class CancelView(_RunsView):
    @needs("run_evals")
    @route("cancelEvalRun", schemas.RunDetail)
    def post(self, request: Request, slug: str, run: str) -> HttpResponse:
        """Stop a run, and keep the attempts that have ended. Harmless when it is over."""
        found = records.find(slug, run)
        if found.origin == Run.Origin.GATE:  # That fails a deploy.
            self.caller.require("deploy")
        actions.cancel(found, self.caller.principal)
        return self.detail(records.find(slug, found.id))


class ResultsView(_RunsView):
    @needs("run_evals")
    @route("storeEvalRun", schemas.RunDetail, {"application/json": OpenApiTypes.OBJECT})
    def post(self, request: Request, slug: str) -> HttpResponse:
        """Store a run that was made elsewhere. `result` is what `agentserve eval --json` prints."""
        finished = read_body(offline_runs.Finished, request.body)
        return self.detail(
            actions.store_finished(slug, finished, self.caller.principal), results=False
        )


class CompareView(AgentView):
    @needs("view_evals")
    @route("compareEvalRuns", schemas.Compared, query=schemas.Pair)
    def get(self, request: Request, slug: str) -> HttpResponse:
        """Compare two runs, case by case."""
        pair = read_query(schemas.Pair, request.GET)
        return reply(records.compared(slug, pair.before, pair.after, origin_of(request)))


class SaveView(AgentView):
    @any_caller
    @route("saveEval", schemas.SavedCase, schemas.NewCase)
    def post(self, request: Request, slug: str, sessionId: str) -> HttpResponse:
        """Make a case of a session. Under `--dev` it is written into a mounted agent's evals/."""
        session = find_session(slug, sessionId, self.caller, "view_any")
        body = read_body(schemas.NewCase, request.body)
        return reply(save_session(self.caller, self.mount, session, body))


urlpatterns = [
    path("v1/evals", CasesView.as_view()),
    path("v1/evals/runs", RunsView.as_view()),
    path("v1/evals/runs/<str:run>", RunView.as_view()),
    path("v1/evals/runs/<str:run>/cancel", CancelView.as_view()),
    path("v1/evals/results", ResultsView.as_view()),
    path("v1/evals/compare", CompareView.as_view()),
    path("v1/session/<str:sessionId>/eval", SaveView.as_view()),
]
