"""Adds an agent's channel routes to its OpenAPI document."""

import re
from typing import Any

from agentserve.loader import Project
from agentserve.sdk.channels.channel import Channel
from sessions.api.info import add_schema
from sessions.eval_header import HEADER

_ACCEPTED = {
    "type": "object",
    "properties": {
        "ok": {"const": True},
        "deliveryId": {"type": ["string", "null"]},
        "duplicate": {"type": "boolean"},
        "status": {"type": "string"},
        "reason": {"type": "string"},
        "sessionIds": {"type": "array", "items": {"type": "string"}},
    },
}


def add_channels(document: dict[str, Any], project: Project) -> None:
    for name, channel in project.channels.items():
        described = channel.describe()
        for number, route in enumerate(described["routes"], 1):
            operation = _operation(document, f"channel_{name}_{number}", channel, route)
            operation["tags"] = [f"channel {name}"]
            if described["auth"] != "server":
                operation["security"] = _security(document, name, described)
            path = f"/v1/channels/{name}{re.sub(':path}', '}', route['path'])}".rstrip("/")
            document["paths"].setdefault(path, {})[route["method"].lower()] = operation


def _operation(
    document: dict[str, Any], name: str, channel: Channel, route: dict[str, Any]
) -> dict[str, Any]:
    parameters = [
        _parameter(part, "path", add_schema(document, f"{name}.path.{part}", schema), True)
        for part, schema in route["paramSchemas"].items()
    ]
    if query := route["querySchema"]:
        whole = add_schema(document, f"{name}.query", query)["$ref"]
        for part in query.get("properties", {}):
            schema = {"$ref": f"{whole}/properties/{part.replace('~', '~0').replace('/', '~1')}"}
            parameters.append(_parameter(part, "query", schema, part in query.get("required", ())))
    parameters.append(_parameter(HEADER, "header", {"type": "string", "enum": ["dry", "live"]}))
    if route["method"] not in ("GET", "HEAD", "OPTIONS") and isinstance(channel.delivery_id, str):
        parameters.append(_parameter(channel.delivery_id, "header", {"type": "string"}))
    failure = document["paths"]["/v1/tools/{name}"]["post"]["responses"]["default"]
    accepted = {"application/json": {"schema": _ACCEPTED}}
    operation = {
        "operationId": name,
        "description": route["description"],
        "parameters": parameters,
        "responses": {
            "200": {"description": "What the route returned."},
            "202": {"description": "The route returned nothing.", "content": accepted},
            "default": failure,
        },
    }
    if route["bodySchema"] is not None:
        body = {"schema": add_schema(document, f"{name}.body", route["bodySchema"])}
        kinds = ("application/json", "application/x-www-form-urlencoded")
        operation["requestBody"] = {"content": dict.fromkeys(kinds, body)}
    return operation


def _parameter(name: str, where: str, schema: Any, required: bool = False) -> dict[str, Any]:
    return {"name": name, "in": where, "required": required, "schema": schema}


def _security(document: dict[str, Any], name: str, described: dict[str, Any]) -> list[Any]:
    if not (header := described["authHeader"]):
        return [{}]
    scheme = {"type": "apiKey", "in": "header", "name": header, "description": described["auth"]}
    document["components"]["securitySchemes"][f"channel_{name}"] = scheme
    return [{f"channel_{name}": []}]
