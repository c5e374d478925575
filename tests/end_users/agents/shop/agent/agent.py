from agentserve import Agent, Users

agent = Agent(
    name="Shop",
    tools=["read", "edit", "ask", "task", "memory", "reminders"],
    users=Users(secret="SHOP_SIGNING_KEY", visitors=True),
    origins=["https://shop.example"],
)
