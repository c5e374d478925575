"""Has an agent's Django project set up, before any Python but `agent.py` is imported."""

import os
from collections.abc import Mapping
from pathlib import Path

from agentserve.agent_files.django_layout import line_of_django
from agentserve.agent_files.django_setup import is_configured
from agentserve.agent_files.problems import LoadError
from agentserve.agent_files.readers import Declarations, ImportedDeclarations
from agentserve.loader.declarations.config import settings_file
from agentserve.sdk.context_parts.secrets import Secrets
from agentserve.sdk.django_project import Django


def load_django(
    code: Declarations, project: Django, env: Mapping[str, str], source: Path | None
) -> None:
    """Raises LoadError at once, since every import of a model would fail for the same reason.

    `source` holds all the files of a deployed agent.
    """
    if isinstance(code, ImportedDeclarations) and is_configured():
        return  # By a test runner, whose settings and database must stay.
    snapshot, report, file = code.snapshot, code.snapshot.report, settings_file(code.snapshot)
    secrets, line = Secrets(project.secret_names, env), line_of_django(snapshot, file)
    folder = Path(os.path.realpath(snapshot.root / project.path))
    missing = [name for name in project.secret_names if name not in secrets]
    if source and not folder.is_relative_to(source.resolve()):
        fault = (
            f"django: path={project.path!r} leads out of the deployed source; write it as a "
            f"plain string in {file}, where a deploy finds it and takes the project along"
        )
        report.error(file, line, fault)
        raise LoadError(report.problems, report.warnings)
    for name in missing:
        fault = f"django: env needs the secret {name}; set it in the admin, the environment or .env"
        report.error(file, line, fault)
    if missing or not code.set_up_django(file, project, secrets):
        raise LoadError(report.problems, report.warnings, missing_secrets=missing)
