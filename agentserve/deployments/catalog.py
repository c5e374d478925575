"""Moved to agentserve.catalog. This goes once the last import has moved."""

from agentserve.catalog import Mount, agent_folders, catalog

__all__ = ["Mount", "agent_folders", "catalog"]
