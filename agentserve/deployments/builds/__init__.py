"""The one pipeline that turns a Git ref, an upload or a form into a ready generation."""

from agentserve.deployments.builds.job import BUILD_SECONDS, build, fail_abandoned

__all__ = ["BUILD_SECONDS", "build", "fail_abandoned"]
