"""Loads an agent's settings, environment and model."""

import io
import os
import re
import tomllib
from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from dotenv.parser import Binding, parse_stream
from dotenv.variables import parse_variables
from pydantic import BaseModel, ValidationError

from agentserve.agent_files import readers
from agentserve.agent_files.modules import report_invalid
from agentserve.agent_files.problems import ProblemReport
from agentserve.agent_files.readers import Declarations, DeclaredAgent
from agentserve.agent_files.snapshot import Snapshot, decode
from agentserve.hosted_providers import DEFAULT_MODEL_NAME, needing_a_model_name, usual_model
from agentserve.providers.keys import model_settings
from agentserve.sdk.agent import Agent, Model
from agentserve.sdk.environment import Environment
from agentserve.text.error_hints import reason, unseen

Shape = TypeVar("Shape", bound=BaseModel)

PYTHON, TOML = "agent/agent.py", "agent/agent.toml"
ENV_FILES = (".env", ".env.local")
# Notepad adds the .txt, and Windows hides it.
STRAY_ENV_FILES = (".env.txt", "agent/.env")
_SINGLE_QUOTED = re.compile(r"[^=]*=\s*'((?:\\.|[^'\\])*)'", re.DOTALL)


def load_agent(code: Declarations) -> DeclaredAgent:
    """The declared Agent. Defaults stand in for a broken one, so that checking can go on."""
    snapshot = code.snapshot
    if PYTHON in snapshot.files:
        if TOML in snapshot.files:
            snapshot.report.error(TOML, None, "keep only one of agent.py and agent.toml")
        return code.read(PYTHON, readers.AGENT) or DeclaredAgent(Agent())
    return DeclaredAgent((TOML in snapshot.files and read_toml(snapshot, TOML, Agent)) or Agent())


def settings_file(snapshot: Snapshot) -> str:
    return PYTHON if PYTHON in snapshot.files else TOML


def read_toml(snapshot: Snapshot, file: str, shape: type[Shape]) -> Shape | None:
    text = snapshot.text(file)
    if text is None:
        return None
    try:
        return shape.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        at = re.search(r"at line (\d+)", str(error))
        line = int(at[1]) if at else text.rstrip().count("\n") + 1
        snapshot.report.error(file, line, f"is not valid TOML: {error}{unseen(text, line)}")
    except ValidationError as invalid:
        report_invalid(snapshot, invalid, file, 1)
    return None


def load_env(root: Path, report: ProblemReport) -> Environment:
    """`.env`, then `.env.local`, then the real environment. The process's own is never changed."""
    for name in STRAY_ENV_FILES:
        if (root / name).is_file():
            report.warn(name, None, "ignored: keys are read from a file named .env, beside agent/")
    files: dict[str, str] = {}
    for name in ENV_FILES:
        try:
            # `.env` is also a common name for a virtual environment's folder.
            content = (root / name).read_bytes() if (root / name).is_file() else b""
        except OSError as error:
            report.error(name, None, f"cannot be read: {error.strerror}")
            continue
        for binding in parse_stream(io.StringIO(decode(content, name, report) or "")):
            if binding.key and binding.value is not None:
                files[binding.key] = _env_value(binding, ChainMap(os.environ, files))
            elif binding.key or binding.error:
                # The line itself is not quoted, since it may hold a secret.
                text, line = binding.original
                line += text[: len(text) - len(text.lstrip())].count("\n")
                report.warn(name, line, "ignored: expected NAME=value, with any quote closed")
    return Environment(process=dict(os.environ), files=files)


def _env_value(binding: Binding, known: Mapping[str, str]) -> str:
    """python-dotenv would expand `${NAME}` and halve backslashes between single quotes too."""
    if quoted := _SINGLE_QUOTED.match(binding.original.string):
        return quoted[1].replace("\\'", "'")
    return "".join(atom.resolve(known) for atom in parse_variables(binding.value or ""))


def resolve_model(agent: Agent, env: Mapping[str, str], report: ProblemReport) -> Model:
    if agent.model:
        return agent.model
    settings = model_settings(env)
    if chosen := settings.get(DEFAULT_MODEL_NAME):
        try:
            return Model(chosen)
        except ValidationError as invalid:
            report.error(DEFAULT_MODEL_NAME, None, reason(invalid.errors()[0]))
    if usual := usual_model(settings):
        return Model(usual)
    # The key may be there for a tool, so it must not send a local agent's conversations away.
    if not chosen and (provider := needing_a_model_name(settings)):
        cause = f"the agent names no model, and {provider.title} has no default"
        fix = f"set this to {next(iter(provider.prefixes))}:NAME, or to local: for the local model"
        report.warn(DEFAULT_MODEL_NAME, None, f"{cause}; {fix}")
    return Model("local:")
