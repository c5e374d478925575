"""Loads an agent's workspaces, skills and sandbox."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from agentserve.agent_files.snapshot import Snapshot
from agentserve.harness.sandbox.bubblewrap import SandboxSpec
from agentserve.harness.tools.shell import Bash
from agentserve.harness.tools.skills import Skill, catalogue
from agentserve.loader.declarations.repository import WorkingRepository
from agentserve.loader.declarations.skills import load_skills
from agentserve.loader.declarations.workspaces import Workspaces, load_workspaces
from agentserve.sdk.agent import Agent
from agentserve.text.sanitize import clean


@dataclass(frozen=True)
class WorkspaceSetup:
    workspaces: Workspaces
    skills: dict[str, Skill]
    guides: str
    bash: Bash

    def instructions(self, own: str) -> str:
        return str(clean("\n\n".join(filter(None, (own, self.guides, catalogue(self.skills))))))

    def skill_places(self) -> Mapping[str, Path]:
        return {
            name: skill.place if self.bash.sandbox_spec else skill.folder
            for name, skill in self.skills.items()
            if skill.folder
        }


def load_workspace_setup(snapshot: Snapshot, agent: Agent) -> WorkspaceSetup:
    workspaces = load_workspaces(snapshot, agent)
    repository = WorkingRepository(workspaces, snapshot.report)
    skills = load_skills(snapshot, repository)
    shown = {skill.place: skill.folder for skill in skills.values() if skill.folder}
    private = [snapshot.root, *filter(None, (workspaces.parent, workspaces.shared))]
    private += [(snapshot.root / agent.django.path).resolve()] if agent.django else []
    sandbox_spec = SandboxSpec(agent.sandbox, shown, private) if agent.sandbox else None
    bash = Bash(sandbox_spec, agent.cloud.env if agent.cloud else {})
    return WorkspaceSetup(workspaces, skills, repository.guides(), bash)
