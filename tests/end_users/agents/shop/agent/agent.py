from agentserve import Agent, Model, Price, Users

agent = Agent(
    name="Shop",
    model=Model("chat:scripted", price=Price(input=0.01, output=0.01)),  # Visitors need a price.
    tools=["read", "edit", "ask", "task", "memory", "reminders"],
    users=Users(secret="SHOP_SIGNING_KEY", visitors=True),
    origins=["https://shop.example"],
)
