"""The team's own Django project, which an agent's process sets up before it imports the tools."""

import posixpath
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, Field, field_validator

from agentserve.sdk.cloud import check_variables
from agentserve.sdk.connections import SECRET_REFERENCE
from agentserve.sdk.options import Options
from agentserve.text.sanitize import Text

EVAL_FOLDER_VARIABLE = "_AGENTSERVE_EVAL_FOLDER"
"""Set only on the throw-away server of `agentserve eval`, to a folder that ends with it."""


class Django(Options):
    """`settings` is a module's name, and `path` the folder of `manage.py`, from the agent's folder.

    `env` is added to the environment first. In it, `${NAME}` stands for one of the agent's secrets.
    With `eval_fixtures`, `agentserve eval` runs on new databases that hold those Django fixtures.
    """

    settings: str
    path: Text = "."
    env: Annotated[dict[str, str], AfterValidator(check_variables)] = Field({}, repr=False)
    eval_fixtures: list[Text] | None = None

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            settings: str,
            path: str | Path = ".",
            env: Mapping[str, str] = ...,
            eval_fixtures: Sequence[str] | None = None,
        ) -> None: ...

    @field_validator("settings")
    @classmethod
    def _check_settings(cls, name: str) -> str:
        if name.endswith(".py") or not all(part.isidentifier() for part in name.split(".")):
            raise ValueError(
                f"{name[:200]!r} is not a module's name; "
                "write it as manage.py does, such as shop.settings"
            )
        return name

    @field_validator("path", mode="before")
    @classmethod
    def _check_path(cls, path: Any) -> Any:
        if not isinstance(path, str | Path):
            return path
        if str(path).startswith(("/", "~")):
            raise ValueError('must be relative to the agent\'s folder, such as ".."')
        return posixpath.normpath(path)

    @field_validator("env")
    @classmethod
    def _check_env(cls, env: dict[str, str]) -> dict[str, str]:
        if "DJANGO_SETTINGS_MODULE" in env:
            raise ValueError("DJANGO_SETTINGS_MODULE comes from `settings`; drop it here")
        return env

    @property
    def secret_names(self) -> list[str]:
        return list(dict.fromkeys(SECRET_REFERENCE.findall(" ".join(self.env.values()))))

    def variables(self, secrets: Mapping[str, str]) -> dict[str, str]:
        """Raises SecretError if a secret has no value."""
        return {
            name: SECRET_REFERENCE.sub(lambda reference: secrets[reference[1]], text)
            for name, text in self.env.items()
        }

    def describe(self) -> dict[str, Any]:
        return {"settings": self.settings, "path": self.path, "env": list(self.env)}
