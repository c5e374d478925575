from agentserve import Context

from .api import request

# The names in your priority scheme.
NAMES = {"urgent": "Highest", "high": "High", "medium": "Medium", "low": "Low"}
# Jira gives this to each new issue whose reporter chooses none.
DEFAULT = "Medium"


async def set_unless_chosen(ctx: Context, issue_id: str, priority: str) -> str | None:
    """Return the priority that stays in its place, if there is one."""
    path, wanted = f"issue/{issue_id}", NAMES[priority]
    issue = await request(ctx, "GET", path, params={"fields": "priority", "expand": "changelog"})
    present: str = (issue["fields"].get("priority") or {}).get("name", "")
    changes = (item for each in issue["changelog"]["histories"] for item in each["items"])
    if present == wanted:
        return None
    if present and (present != DEFAULT or any(item["field"] == "priority" for item in changes)):
        return present
    await request(ctx, "PUT", path, json={"fields": {"priority": {"name": wanted}}})
    return None
