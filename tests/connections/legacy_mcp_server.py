"""An MCP server of the 2025 generation, with sessions. Run as a script, it speaks stdio."""

import json
import os
import sys
import time

LONG_NAME = "fetch_the_complete_history_of_every_ticket_that_was_ever_opened_here"
TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}


class Hangup(Exception):
    """The server dies with the call done and no answer sent."""


def listed(name, read_only=False, schema=None, description="", **hints):
    return {
        "name": name,
        "description": description or f"The tool {name}.",
        "inputSchema": schema or {"type": "object"},
        "annotations": {"readOnlyHint": read_only, **hints},
    }


class LegacyMcpServer:
    def __init__(self):
        self.calls, self.results, self.lost_page = [], {}, None
        self.tools = [
            listed("echo", True, TEXT, "Say a text back."),
            listed("close_ticket", False, TEXT, "Close a support ticket."),
            listed("note"),
            listed("tickets.list", True),
            listed("tickets_list", True),
            listed(LONG_NAME, True),
            listed("whoami", True),
            listed("refuse"),
            listed("die"),
            listed("die_once", True),
            listed("picture", True),
        ]

    def answer(self, message, caller=None):
        method, params = message["method"], message.get("params") or {}
        if method == "initialize":
            info = {"name": "desk", "version": "1"}
            capabilities = {"tools": {"listChanged": True}}
            result = {"protocolVersion": "2025-06-18", "capabilities": capabilities}
            result["serverInfo"] = info
        elif self.lost_page and params.get("cursor") == self.lost_page:
            error = {"code": -32603, "message": "The index is down"}
            return {"jsonrpc": "2.0", "id": message["id"], "error": error}
        elif method == "tools/list":
            result = self.page(params.get("cursor"))
        elif method == "tools/call":
            result = self.call(params["name"], params.get("arguments"), caller)
        else:
            error = {"code": -32601, "message": "Method not found"}
            return {"jsonrpc": "2.0", "id": message["id"], "error": error}
        return {"jsonrpc": "2.0", "id": message["id"], "result": result}

    def page(self, cursor):
        """Four tools a page. The second page's cursor is the empty string."""
        start = 0 if cursor is None else int(cursor or 4)
        more = {"nextCursor": str(start + 4) if start else ""}
        return {"tools": self.tools[start : start + 4]} | (
            more if start + 4 < len(self.tools) else {}
        )

    def call(self, name, arguments, caller):
        self.calls.append((name, arguments))
        if name == "die" or (name == "die_once" and self.calls.count((name, arguments)) == 1):
            raise Hangup
        if name in self.results:
            return self.results[name]
        if name == "picture":
            return {"content": [{"type": "image", "mimeType": "image/png", "data": "aGk="}]}
        text = caller if name == "whoami" else (arguments or {}).get("text", f"ran {name}")
        return {"content": [{"type": "text", "text": text}], "isError": name == "refuse"}


def main():
    desk, me = LegacyMcpServer(), json.dumps({"pid": os.getpid(), "env": dict(os.environ)})
    print(f"desk is up with {os.environ.get('DESK_KEY')}", file=sys.stderr, flush=True)
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            try:
                print(json.dumps(desk.answer(message, me)), flush=True)
            except Hangup:
                sys.exit("desk is out of paper")
            if (message.get("params") or {}).get("name") == "note":
                desk.tools.append(listed("read_note", True))
                changed = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}
                print(json.dumps(changed), flush=True)
    if "--stubborn" in sys.argv:
        time.sleep(100)


if __name__ == "__main__":
    main()
