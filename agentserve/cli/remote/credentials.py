"""The login that `agentserve login` saves: one server and its token."""

import json
import os
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from agentserve.cli.terminal import CliError
from agentserve.text.text_files import decode_text


@dataclass(frozen=True)
class Login:
    url: str
    token: str = field(repr=False)


def login_file() -> Path:
    from platformdirs import user_config_dir

    folder = os.environ.get("AGENTSERVE_CONFIG_DIR") or user_config_dir("agentserve")
    return Path(folder).expanduser() / "login.json"


def saved_login() -> Login | None:
    path = login_file()
    try:
        return TypeAdapter(Login).validate_json(decode_text(path.read_bytes()))
    except FileNotFoundError:
        return None
    except OSError as error:
        raise CliError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError:
        raise CliError(f"{path} is damaged. Run `agentserve login URL` again.") from None


def required_login() -> Login:
    if login := saved_login():
        return login
    raise CliError("You are not logged in. Run `agentserve login URL`, or give --url.")


def save_login(login: Login) -> None:
    path = login_file()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A temporary file is its owner's alone from the start.
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
            json.dump(asdict(login), draft)
        Path(draft.name).replace(path)
    except OSError as error:
        raise CliError(
            f"Cannot write {path}: {error.strerror}. AGENTSERVE_CONFIG_DIR names another folder."
        ) from None


def forget_login() -> bool:
    """Return whether there was one."""
    try:
        login_file().unlink()
    except FileNotFoundError:
        return False
    except OSError as error:
        raise CliError(f"Cannot remove {login_file()}: {error.strerror}.") from None
    return True
