"""Routes that list, deploy and run deployments."""

from typing import Any

from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from rest_framework.request import Request

from agentserve.catalog import catalog
from agentserve.deployments import actions
from agentserve.deployments.api import ManagementView
from agentserve.deployments.change_steps import ConfinementChoice, Deployed, find
from agentserve.deployments.management_api import schemas
from agentserve.deployments.models import Deployment
from agentserve.web.errors import Refusal
from agentserve.web.json import read_body, read_query
from agentserve.web.origin import origin_of
from agentserve.web.routes import Ok, reply, route


class DeploymentsView(ManagementView):
    @route("listDeployments", schemas.Deployments)
    def get(self, request: Request) -> HttpResponse:
        """List the deployed agents that the caller reaches."""
        rows = Deployment.with_generations().order_by("slug")
        reached = [row for row in rows if self.caller.reaches(row.slug)]
        found = [
            schemas.DeploymentSummary(**_summarise(row, origin_of(request))) for row in reached
        ]
        return reply(schemas.Deployments(deployments=found))


class _OneDeployment(ManagementView):
    query: type[schemas.DeployQuery] = schemas.DeployQuery

    def summary(self) -> dict[str, Any]:
        slug = self.kwargs["slug"]
        row = Deployment.with_generations().filter(slug=slug).first() or find(slug)
        return _summarise(row, origin_of(self.request))

    def gate(self) -> bool | None:
        return read_query(self.query, self.request.GET).gate

    def choice(self) -> ConfinementChoice:
        confined = read_query(self.query, self.request.GET).confined
        return ConfinementChoice(self.caller.can("unconfine"), confined)

    def detail_reply(self) -> HttpResponse:
        return reply(schemas.DeploymentDetail(**self.summary()))

    def queued(self, deployed: Deployed) -> HttpResponse:
        number = deployed.generation.number
        return reply(schemas.Queued(**self.summary(), generation=number, token=deployed.token))


class DeploymentView(_OneDeployment):
    @route("getDeployment", schemas.DeploymentDetail)
    def get(self, request: Request, slug: str) -> HttpResponse:
        """Read a deployment's state."""
        return self.detail_reply()

    @route("deleteDeployment", Ok)
    def delete(self, request: Request, slug: str) -> HttpResponse:
        """Remove an agent with its generations, memory, secrets and tokens. Conversations stay."""
        actions.delete(slug, self.caller.principal)
        return reply(Ok())


class GitView(_OneDeployment):
    @route("deployGit", schemas.Queued, schemas.GitSource, schemas.DeployQuery)
    def post(self, request: Request, slug: str) -> HttpResponse:
        """Create or update an agent from a Git repository. The answer comes before the build."""
        source = dict(read_body(schemas.GitSource, request.body))
        source |= {"gate": self.gate(), "choice": self.choice()}
        return self.queued(actions.deploy_git(slug, self.caller.principal, **source))


class FormView(_OneDeployment):
    @route("deployForm", schemas.Queued, schemas.FormSource, schemas.ConfinementQuery)
    def post(self, request: Request, slug: str) -> HttpResponse:
        """Create or update an agent from the fields of the admin's form."""
        form = read_body(schemas.FormSource, request.body)
        return self.queued(
            actions.deploy_form(slug, self.caller.principal, form, choice=self.choice())
        )


class UploadView(_OneDeployment):
    query = schemas.UploadQuery

    @route(
        "deployUpload",
        schemas.Queued,
        {"application/gzip": OpenApiTypes.BINARY},
        schemas.UploadQuery,
    )
    def post(self, request: Request, slug: str) -> HttpResponse:
        """Create or update an agent from a gzipped tar of its folder."""
        if not request.body:
            raise Refusal("invalid_request", "The body is empty. Send the folder as a .tar.gz.")
        actor, asked = self.caller.principal, read_query(schemas.UploadQuery, request.GET)
        return self.queued(
            actions.deploy_upload(
                slug, actor, request.body, asked.gate, asked.subfolder, choice=self.choice()
            )
        )


class RedeployView(_OneDeployment):
    @route("redeploy", schemas.Queued, query=schemas.DeployQuery)
    def post(self, request: Request, slug: str) -> HttpResponse:
        """Build the latest source again, or the live one after a rollback. Git is fetched anew."""
        return self.queued(
            actions.redeploy(slug, self.caller.principal, self.gate(), choice=self.choice())
        )


class RollbackView(_OneDeployment):
    @route("rollback", schemas.Requested, schemas.Rollback)
    def post(self, request: Request, slug: str) -> HttpResponse:
        """Go to a built generation: by default the newest older one that has been live."""
        body = read_body(schemas.Rollback, request.body)
        target = actions.rollback(slug, self.caller.principal, body.to, choice=self.choice())
        return reply(schemas.Requested(**self.summary(), generation=target.number))


class StopView(_OneDeployment):
    @route("stopDeployment", schemas.DeploymentDetail)
    def post(self, request: Request, slug: str) -> HttpResponse:
        """Refuse new work. Running turns finish, and waiting ones keep waiting."""
        actions.set_stopped(slug, self.caller.principal, stopped=True)
        return self.detail_reply()


class StartView(_OneDeployment):
    @route("startDeployment", schemas.DeploymentDetail)
    def post(self, request: Request, slug: str) -> HttpResponse:
        """Let a stopped agent work again."""
        actions.set_stopped(slug, self.caller.principal, stopped=False)
        return self.detail_reply()


class GateView(_OneDeployment):
    @route("setGate", schemas.DeploymentDetail, schemas.Switch)
    def put(self, request: Request, slug: str) -> HttpResponse:
        """Say whether a new generation must pass its smoke evals before it goes live."""
        enabled = read_body(schemas.Switch, request.body).enabled
        actions.set_gate(slug, self.caller.principal, gate=enabled)
        return self.detail_reply()


class ConfinementView(_OneDeployment):
    @route("setConfinement", schemas.DeploymentDetail, schemas.Switch)
    def put(self, request: Request, slug: str) -> HttpResponse:
        """Say whether new generations are confined. Turning that off needs the scope unconfine."""
        enabled = read_body(schemas.Switch, request.body).enabled
        choice = ConfinementChoice(self.caller.can("unconfine"), enabled)
        actions.set_confined(slug, self.caller.principal, choice)
        return self.detail_reply()


class RotateTokenView(ManagementView):
    @route("rotateToken", schemas.NewToken)
    def post(self, request: Request, slug: str) -> HttpResponse:
        """Replace the agent's token. The old one stops working, and this one is shown once."""
        return reply(schemas.NewToken(token=actions.rotate_token(slug, self.caller.principal)))


def _summarise(deployment: Deployment, origin: str) -> dict[str, Any]:
    mount = catalog.mounts.get(deployment.slug)
    project = mount.project if mount and mount.deployed else None
    broken = mount.problems if mount and deployment.active and not project else ()
    return {
        "slug": deployment.slug,
        "url": f"{origin}/{deployment.slug}",
        "status": deployment.status,
        "stopped": deployment.stopped,
        "gate": deployment.gate,
        "confined": deployment.confined,
        "active": deployment.active and deployment.active.number,
        "wanted": deployment.wanted and deployment.wanted.number,
        "serving": project and int(project.generation),
        "problem": deployment.problem or "\n".join(map(str, broken)) or None,
        "created_at": deployment.created_at,
    }
