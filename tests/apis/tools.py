"""Makes an API's tools, and calls one as a turn does."""

import asyncio
import json

from agentserve import Api, Context
from agentserve.harness.apis.addresses import AddressRules
from agentserve.harness.apis.catalogue import catalogue_of
from agentserve.harness.apis.tools import ApiTools
from agentserve.harness.calls.execution import run_tool
from tests.apis.shop_api import DOCUMENT

SECRETS = {"KEY": "sk-shop-4417-secret"}


def tools_for(url="http://127.0.0.1:1", document=DOCUMENT, egress_domains=None, **settings):
    api = Api(openapi="shop.json", base_url=url, **settings)
    catalogue = catalogue_of(api, json.dumps(document).encode())
    made = ApiTools(
        "shop", api, catalogue, SECRETS, AddressRules(api.private_hosts, egress_domains)
    )
    return {tool.name.removeprefix("shop__"): tool for tool in made.tools(())}


def call(tool, input, **context):
    tool = tool.resolve(input)
    return asyncio.run(run_tool(tool, tool.validate(input), Context(**context), max_output=10_000))
