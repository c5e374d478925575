"""Turns an agent folder into a validated Project."""

from agentserve.agent_files.problems import LoadError, Problem
from agentserve.loader.folder import RESERVED_SLUGS, find_agents, load, unload
from agentserve.loader.project import Project

__all__ = ["RESERVED_SLUGS", "LoadError", "Problem", "Project", "find_agents", "load", "unload"]
