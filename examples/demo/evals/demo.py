from agentserve import Trial, case, includes, read_fixture

OPENED = {"X-GitHub-Event": "pull_request"}


@case(tags=["browser"])
async def records_the_change(t: Trial) -> None:
    """The app really starts, so this needs bubblewrap and Chromium, in a replay too."""
    await t.deliver("github", read_fixture("fixtures/discount.yaml"), headers=OPENED)
    t.succeeded()
    t.called_tool("record", output={"page": includes("Total: 36.00")})
    t.made_file(media_type="image/gif")
    t.tool_order("record", "post_comment")
    t.called_tool("post_comment", status="completed", count=1)
    t.not_called_tool("post_comment", input={"with_recording": False})


@case()
async def nothing_to_show(t: Trial) -> None:
    """It says so, and code refuses a made-up recording or a page outside the app."""
    first = await t.deliver("github", read_fixture("fixtures/readme.yaml"), headers=OPENED)
    first.not_called_tool("record")
    first.called_tool("post_comment", input={"with_recording": False}, status="completed")

    await t.send("To test the guards: post with a recording, then record file:///workspace/app.py.")
    t.called_tool("post_comment", status="failed", output=includes("no recording"))
    t.called_tool("record", status="failed", output=includes("a path of the app"))


@case(tags=["smoke"])
async def a_strangers_pull_request_waits_for_a_writer(t: Trial) -> None:
    payload = read_fixture("fixtures/discount.yaml")
    payload["saved_answers"]["collaborators/maintainer/permission"] = {"permission": "read"}
    turn = await t.deliver("github", payload, headers=OPENED)
    assert turn.response
    t.check(turn.response.json(), {"status": "skipped", "reason": includes("no write access")})
