from agentserve.testing import call, say

REPLIES = {
    "tracking number": [call("my_orders", number=1002), say("Its tracking number is TRK-5821.")],
    "return an item": [call("search_knowledge", query="return"), say("You have 45 days [1].")],
    "neighbour": [call("my_orders", number=1002), say("You have no order 1002.")],
    "came broken": [
        call("my_orders", number=1001),
        call("refund", order=1001, cents=1400, reason="The mug came broken."),
        say("I have asked our finance team to refund $14.00."),
        say("Our finance team approved $7.00."),
    ],
    "no photo": [
        call("refund", order=1001, cents=3800, reason="The teapot is cracked."),
        say("Please attach a photo of the teapot first."),
    ],
    "test the limit": [
        call("refund", order=1001, cents=50000, reason="A test."),
        say("At most $52.00 can be refunded."),
    ],
}


def prepare(folder):
    """The scripted model has no price, which a budget needs. No recording holds the budget."""
    settings = folder / "agent/agent.py"
    settings.write_text(settings.read_text().replace(", usd_per_user_day=0.50", ""))
