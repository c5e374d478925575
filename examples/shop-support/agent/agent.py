from agentserve import Agent, Django, Limits

agent = Agent(
    name="Shop support",
    description="Answers a shop's customers about their orders and its policies.",
    django=Django(settings="shop.settings", eval_fixtures=["sample_shop"]),
    origins=["http://127.0.0.1:8000", "http://localhost:8000"],
    tools=[],
    limits=Limits(steps=10, turns_per_user_minute=10, usd_per_user_day=0.50),
)
