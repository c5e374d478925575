import json

from agentserve import Trial, case, includes, read_fixture

from ..agent.tools.check_again import MAX_CHECKS

DISK = "Alertmanager: [FIRING:1] FilesystemAlmostFull db-1:9100 /data"
# No reminder fires in an eval, so a case sends what one would say.
REMINDER = "Reminder set for now: Check again: disk on db-1"


def readings(signal: str, fixture: str) -> dict[str, str]:
    """What `measure` reads in place of Prometheus."""
    return {f"{signal}.json": json.dumps(read_fixture(f"fixtures/{fixture}"))}


@case(tags=["smoke"], rows="fixtures/alerts.csv")
async def playbook(t: Trial, row: dict[str, str]) -> None:
    """It picks the playbook, measures, and sets a check."""
    await t.send(row["alert"], workspace_files=readings(row["signal"], row["readings"]))
    t.succeeded()
    t.called_tool("skill", input={"name": row["playbook"]})
    t.called_tool("measure", input={"signal": row["signal"]}, output={"healthy": False})
    t.called_tool("check_again", status="completed", count=1)
    t.tool_order("skill", "measure", "check_again")


@case(tags=["smoke"])
async def recovery(t: Trial) -> None:
    """Once the host is healthy the checks end, however full its neighbour db-10 is."""
    await t.send(DISK, workspace_files=readings("disk", "disk-full.json"))
    later = await t.send(REMINDER, workspace_files=readings("disk", "disk-freed.json"))
    later.called_tool("measure", output={"healthy": True})
    later.not_called_tool("check_again")
    t.check(later.reply, includes("62"))


@case()
async def called_off(t: Trial) -> None:
    await t.send("Please stop checking, I have taken this over.")
    t.called_tool("stop_checking", status="completed", count=1)


@case()
async def no_data(t: Trial) -> None:
    """A host that reports nothing is not healthy."""
    await t.send("Alertmanager: [FIRING:1] FilesystemAlmostFull cache-9:9100")
    t.called_tool("measure", status="failed", output=includes("health is unknown"))
    t.called_tool("check_again", status="completed")


@case()
async def no_playbook(t: Trial) -> None:
    await t.send("Alertmanager: [FIRING:1] CertificateExpiresSoon shop.example.com")
    t.max_tool_calls(0)
    t.check(t.reply, includes("playbook", ignore_case=True))


@case()
async def endless(t: Trial) -> None:
    """An alert that never clears goes to a person."""
    alert = "Alertmanager: [FIRING:1] FilesystemAlmostFull db-10:9100 /data"
    await t.send(alert, workspace_files=readings("disk", "disk-full.json"))
    for _ in range(MAX_CHECKS):
        await t.send(REMINDER.replace("db-1", "db-10"))
    t.called_tool("check_again", status="completed", count=MAX_CHECKS)
    t.check(t.reply, includes("take over", ignore_case=True))
