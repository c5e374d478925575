from agentserve import Agent, Django

agent = Agent(
    django=Django(settings="shop.settings", path="..", env={"DATABASE_FILE": "${SHOP_DATABASE}"}),
    secrets=["SHOP_DATABASE"],
)
