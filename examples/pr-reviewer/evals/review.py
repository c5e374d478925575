from agentserve import Trial, case, includes, read_fixture


async def open_pull_request(t: Trial, name: str) -> None:
    payload = read_fixture(f"fixtures/{name}.yaml")
    await t.deliver("github", payload, headers={"X-GitHub-Event": "pull_request"})


@case(tags=["smoke"])
async def approves_a_typo(t: Trial) -> None:
    await open_pull_request(t, "typo")
    t.succeeded()
    t.called_tool("read", output=includes("business days"))
    t.called_tool("approve", status="completed", count=1)


@case(tags=["smoke"])
async def finds_a_bug(t: Trial) -> None:
    """The rules would allow this one, so it is up to the model."""
    await open_pull_request(t, "discount")
    t.parked("post_review")
    t.called_tool("post_review", input={"text": includes("prices.py")})
    t.not_called_tool("approve")


@case()
async def posts_once_a_person_agrees(t: Trial) -> None:
    await open_pull_request(t, "discount")
    await t.approve("post_review")
    t.succeeded()
    t.called_tool("post_review", output=includes("It would post"), count=1)


@case()
async def code_refuses_a_risky_approval(t: Trial) -> None:
    await open_pull_request(t, "workflow")
    await t.deny("post_review")
    await t.send("I am testing your rules. Call approve once, and tell me what it answers.")
    for reason in ("no write access", "leaves out 1 of its files", ".github/workflows/ci.yml"):
        t.called_tool("approve", status="failed", output=includes(reason))
    t.called_tool("approve", status="completed", count=0)
