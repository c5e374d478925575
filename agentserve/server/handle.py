"""Moved to agentserve.server_handle. This goes once the last import has moved."""

from agentserve.server_handle import *  # noqa: F403
