"""`Corpus`: an agent's documents, with all that indexing and searching them takes."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from agentserve.agent_files.problems import ProblemReport
from agentserve.knowledge.models import Collection
from agentserve.loader import Project
from agentserve.loader.declarations.config import load_env
from agentserve.loader.declarations.knowledge import Knowledge, KnowledgeSettings
from agentserve.sdk.environment import Environment
from agentserve.secrets.store import secret_store


@dataclass(frozen=True)
class Corpus:
    agent: str
    knowledge: Knowledge
    env: Mapping[str, str] = field(repr=False)
    root: Path | None = None
    """The folder that may hold a `.env`."""

    @classmethod
    def of_project(cls, project: Project) -> "Corpus":
        assert project.knowledge
        return cls(project.slug, project.knowledge, project.env, project.root)

    @classmethod
    def of_collection(cls, collection: Collection) -> "Corpus":
        origin = collection.origin
        folder, root = (Path(origin[name]) if origin[name] else None for name in ("folder", "root"))
        settings = KnowledgeSettings.model_validate(origin["settings"])
        env = environment(collection.agent, root, confined=origin["confined"])
        return cls(collection.agent, Knowledge(settings, collection.files, folder), env, root)

    def origin(self) -> dict[str, Any]:
        """What a job needs to make this again. It holds no secret's value."""
        return {
            "settings": self.knowledge.settings.model_dump(exclude_defaults=True),
            "folder": str(self.knowledge.folder or ""),
            "root": str(self.root or ""),
            "confined": Environment.of(self.env).withheld is not None,
        }


def environment(agent: str, root: Path | None, *, confined: bool) -> Environment:
    """The variables that the loader would give the agent."""
    if confined:
        env = Environment(withheld=dict(os.environ))
    else:
        env = load_env(root, ProblemReport()) if root else Environment(process=dict(os.environ))
    return replace(env, stored=secret_store.for_agent(agent))
