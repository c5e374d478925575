from agentserve import Experiment, Variant, by_session

experiment = Experiment(
    variants={"old": Variant(), "new": Variant(instructions="Guess.", replace_instructions=True)},
    split=by_session(weights={"old": 0, "new": 1}),
    when=lambda session: session.channel == "peer",
)
