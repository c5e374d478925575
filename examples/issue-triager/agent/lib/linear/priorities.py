from agentserve import Context

from .api import graphql

NUMBERS = {"urgent": 1, "high": 2, "medium": 3, "low": 4}
READ = "query($id: String!) { issue(id: $id) { priority priorityLabel } }"
UPDATE = """mutation($id: String!, $input: IssueUpdateInput!) {
  issueUpdate(id: $id, input: $input) { success }
}"""


async def set_unless_chosen(ctx: Context, issue_id: str, priority: str) -> str | None:
    """Return the priority that stays in its place, if there is one."""
    issue = (await graphql(ctx, READ, id=issue_id))["issue"]
    if issue["priority"]:
        return None if issue["priority"] == NUMBERS[priority] else str(issue["priorityLabel"])
    await graphql(ctx, UPDATE, id=issue_id, input={"priority": NUMBERS[priority]})
    return None
