"""Follows a generation from its build to the moment that it serves, and reports the outcome."""

import time
from typing import Any

from agentserve.cli.remote.management import Management, deployment_path
from agentserve.cli.terminal import CliError, note, say, say_json

_POLL_SECONDS = 0.2
_LOAD_SECONDS = 120


class Rollout:
    """`answer` is the server's to a deploy or a rollback."""

    def __init__(self, server: Management, answer: Any) -> None:
        self._server = server
        self._state = answer
        self._slug, self._number = answer["slug"], answer["generation"]
        self._token = answer.get("token")
        self._builds = "token" in answer
        self._path = deployment_path(self._slug)
        self._name = f"Generation {self._number} of {self._slug}"
        self._offset = 0

    def finish(self, *, wait: bool, json: bool) -> None:
        error: str | None = None
        try:
            if wait:
                self._follow()
        except KeyboardInterrupt:
            error = f"Interrupted. {self._name} goes on without this command."
            raise CliError(error) from None
        except Exception as failure:
            error = str(failure)
            raise
        finally:
            # However this ends, the token cannot be had again.
            self._report(error, json)

    def _follow(self) -> None:
        while True:
            # The state comes first, so that the log is whole once the state is final.
            self._state = self._server.client.get(self._path)
            log = self._read_log()
            if self._state["wanted"] != self._number:
                break
            time.sleep(_POLL_SECONDS)
        if self._state["active"] == self._number:
            self._await_serving()
        elif cause := log["error"] or self._state["problem"]:
            active = self._state["active"]
            rest = f"\nGeneration {active} is still the active one." if active else ""
            raise CliError(f"{self._name} failed: {cause}{rest}")
        else:
            raise CliError(f"{self._name} was overtaken by a later deploy or rollback.")

    def _read_log(self) -> Any:
        path = f"{self._path}/generations/{self._number}/log"
        log = self._server.client.get(path, offset=self._offset)
        self._offset = log["nextOffset"]
        if self._builds:
            note(log["text"], end="")
        return log

    def _await_serving(self) -> None:
        deadline = time.monotonic() + _LOAD_SECONDS
        while self._state["active"] == self._number != self._state["serving"]:
            if time.monotonic() > deadline:
                cause = self._state["problem"] or "Its log has the cause."
                raise CliError(f"{self._name} is active, but the server has not loaded it. {cause}")
            time.sleep(_POLL_SECONDS)
            self._state = self._server.client.get(self._path)

    def _report(self, error: str | None, json: bool) -> None:
        state = self._state
        if json:
            outcome = {"generation": self._number, "token": self._token, "error": error}
            say_json(state | outcome | {"ok": error is None})
            return
        if error is None:
            say(f"{self._name} {self._describe_state()}")
            say(f"URL: {state['url']}")
        if self._token:
            say(f"Token: {self._token}")
            note("The token is shown only this once. `agentserve rotate-token` makes another.")

    def _describe_state(self) -> str:
        if self._state["active"] != self._number:
            return f"was requested. To check: {self._server.command('deployment', self._slug)}"
        if self._state["stopped"]:
            return f"is active, but stopped. To start: {self._server.command('start', self._slug)}"
        return "is live."
