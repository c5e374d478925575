from agentserve import Agent, Cloud, Limits, Repo, Sandbox

from .lib.apps import APPS, checkout_name

agent = Agent(
    name="Demo",
    description="Records a browser walkthrough of a pull request, and comments with it.",
    runtime="cloud",
    cloud=Cloud(repos=[Repo(app.url, name=checkout_name(name)) for name, app in APPS.items()]),
    tools=["read", "grep"],
    # A pull request's code and the browser run in here. With no network, the browser can reach
    # only the app, and the app nothing at all.
    sandbox=Sandbox(network=False, seconds=240, memory_mb=4096, output_mb=50),
    limits=Limits(steps=20, seconds=900),
)
