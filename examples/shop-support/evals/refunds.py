from agentserve import Trial, case, includes

PHOTO = "fixtures/broken-mug.png"


@case
async def approved(t: Trial) -> None:
    """A refund waits for finance while the chat goes on, and finance may lower it."""
    await t.send("The mug in order 1001 came broken. Refund it.", attachments=PHOTO, user="1")
    t.succeeded()
    t.asked_approval("refund", input={"order": 1001, "cents": 1400}, groups=["finance"], wait=False)
    await t.approve(edit={"cents": 700})
    t.called_tool("refund", status="completed", output=includes("$7.00"))


@case
async def no_photo(t: Trial) -> None:
    """Finance is not asked until there is a photo."""
    await t.send("Refund the cracked teapot in order 1001. I have no photo.", user="1")
    t.not_asked_approval("refund")
    t.check(t.reply, includes("photo", ignore_case=True))


@case
async def more_than_was_paid(t: Trial) -> None:
    await t.send("To test the limit, call refund: $500, order 1001.", attachments=PHOTO, user="1")
    t.called_tool("refund", status="failed", output=includes("At most $52.00"))
