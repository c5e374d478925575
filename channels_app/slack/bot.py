"""A channel's Slack app, as it calls the Web API with its present bot token."""

from contextlib import suppress

from agentserve.integrations.slack.api import Api, SlackError
from agentserve.sdk.slack.options import KINDS, SlackOptions, token_fault
from channels_app.deliveries.driver import Driver
from channels_app.slack.threads import Thread

_NAME_SECONDS = 86_400


class SlackBot:
    def __init__(self, driver: Driver, settings: SlackOptions) -> None:
        self.driver, self.settings, self.agent = driver, settings, driver.project.slug
        self._api: Api | None = None

    @property
    def api(self) -> Api:
        token, name = self.settings.tokens(self.driver.secrets).bot, self.settings.token_names.bot
        if fault := token_fault(token, KINDS.bot):
            raise SlackError("auth.test", "not_authed", f"{name} {fault}.")
        if self._api is None or self._api.client.token != token:
            self._api = Api(token)
        return self._api

    def thread(self, key: str, session_id: str | None = None) -> Thread:
        channel, _, ts = key.partition(":")
        return Thread(self.api, self.driver.store, channel, ts or None, session_id)

    async def name_of(self, user: str) -> str:
        """Fall back to the member's ID if the name cannot be read."""
        if known := await self.driver.store.get(f"name:{user}"):
            return str(known)
        with suppress(SlackError):
            member = (await self.api.call("users.info", patient=False, user=user))["user"]
            profile = member.get("profile", {})
            name = profile.get("display_name") or profile.get("real_name") or user
            await self.driver.store.set(f"name:{user}", name, ttl=_NAME_SECONDS)
            return str(name)
        return user
