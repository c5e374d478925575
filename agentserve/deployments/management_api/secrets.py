"""Routes that write secrets and list their names. None gives a value."""

from django.http import HttpResponse
from rest_framework.request import Request

from agentserve.deployments.api import ManagementView
from agentserve.deployments.management_api import schemas
from agentserve.deployments.slug_hints import unknown_agent_warning
from agentserve.secrets import actions
from agentserve.web.errors import Refusal
from agentserve.web.json import Shape, read_body
from agentserve.web.routes import Ok, reply, route


class _SecretsView(ManagementView):
    """The empty slug has the shared secrets."""

    def read(self, shape: type[Shape], form: str) -> Shape:
        try:
            return read_body(shape, self.request.body)
        except Refusal:
            # The usual message quotes a wrong field's name, and here that may be the value.
            message = f"The body must be the JSON {form}, with no NUL. Send binary data as base64."
            raise Refusal("invalid_request", message) from None

    def warning(self, slug: str) -> str | None:
        return unknown_agent_warning(slug, self.caller.reaches)

    def names(self, slug: str) -> HttpResponse:
        self.caller.require_reach(slug)
        found = [
            schemas.SecretSummary.model_validate(row, from_attributes=True)
            for row in actions.list_secrets(slug)
        ]
        return reply(schemas.Secrets(secrets=found, warning=self.warning(slug)))

    def store(self, slug: str, name: str) -> HttpResponse:
        self.caller.require_reach(slug)
        value = self.read(schemas.SecretValue, '{"value": TEXT}').value
        actions.set_secret(slug, name, value, self.caller.principal)
        return reply(schemas.SecretsAnswer(warning=self.warning(slug)))

    def change(self, slug: str) -> HttpResponse:
        self.caller.require_reach(slug)
        values = self.read(schemas.SecretChanges, '{"values": {NAME: TEXT or null}}').values
        actions.set_secrets(slug, values, self.caller.principal)
        return reply(schemas.SecretsAnswer(warning=self.warning(slug)))

    def remove(self, slug: str, name: str) -> HttpResponse:
        self.caller.require_reach(slug)
        actions.unset_secret(slug, name, self.caller.principal)
        return reply(Ok())


class AgentSecretsView(_SecretsView):
    @route("listSecrets", schemas.Secrets)
    def get(self, request: Request, slug: str) -> HttpResponse:
        """List the names of an agent's secrets."""
        return self.names(slug)

    @route("changeSecrets", schemas.SecretsAnswer, schemas.SecretChanges)
    def patch(self, request: Request, slug: str) -> HttpResponse:
        """Set and unset several of an agent's secrets: all of them or none."""
        return self.change(slug)


class AgentSecretView(_SecretsView):
    @route("setSecret", schemas.SecretsAnswer, schemas.SecretValue)
    def put(self, request: Request, slug: str, name: str) -> HttpResponse:
        """Set one agent's secret. The agent need not be deployed yet."""
        return self.store(slug, name)

    @route("unsetSecret", Ok)
    def delete(self, request: Request, slug: str, name: str) -> HttpResponse:
        """Remove one agent's secret."""
        return self.remove(slug, name)


class SharedSecretsView(_SecretsView):
    @route("listSharedSecrets", schemas.Secrets)
    def get(self, request: Request) -> HttpResponse:
        """List the names of the secrets that all agents share."""
        return self.names("")

    @route("changeSharedSecrets", schemas.SecretsAnswer, schemas.SecretChanges)
    def patch(self, request: Request) -> HttpResponse:
        """Set and unset several shared secrets: all of them or none."""
        return self.change("")


class SharedSecretView(_SecretsView):
    @route("setSharedSecret", schemas.SecretsAnswer, schemas.SecretValue)
    def put(self, request: Request, name: str) -> HttpResponse:
        """Set a secret for every agent that declares it and has none of its own."""
        return self.store("", name)

    @route("unsetSharedSecret", Ok)
    def delete(self, request: Request, name: str) -> HttpResponse:
        """Remove a shared secret."""
        return self.remove("", name)
