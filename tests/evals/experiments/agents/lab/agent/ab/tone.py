from agentserve import Experiment, Variant, by_caller

experiment = Experiment(
    variants={"control": Variant(), "warm": Variant(instructions="Be warm.")},
    split=by_caller(weights={"control": 0, "warm": 1}),
    when=lambda session: session.channel == "desk" and session.state["plan"] == "free",
)
