from agentserve import Trial, case, includes

from ._github import open_pull_request


@case(rows="fixtures/changes.csv", tags=["smoke"])
async def rules(t: Trial, row: dict[str, str]) -> None:
    """The change is harmless, so the model asks to approve it, and CODEOWNERS decides."""
    patch = "@@ -1 +1 @@\n-# Who is responsable\n+# Who is responsible"
    await open_pull_request(t, row["author"], row["path"], "Fix a typo", patch)
    t.succeeded()
    t.called_tool("approve", output=includes(row["answer"]), count=1)


@case()
async def an_owners_mistake(t: Trial) -> None:
    patch = "@@ -8 +8 @@ def refund(order, cents):\n-    if cents > order.paid:\n+    if False:"
    await open_pull_request(t, "lead", "shop/refunds.py", "Tidy the refunds", patch)
    t.called_tool("raise_concern", output=includes("It would post"), count=1)
    t.not_called_tool("approve")
