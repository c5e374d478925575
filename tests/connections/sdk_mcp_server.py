"""A server made with the official SDK, and so of the newest generation. As a script: stdio."""

import socket
import threading
from contextlib import contextmanager

from mcp.server.mcpserver import Context, MCPServer
from mcp_types import ToolAnnotations

READS = ToolAnnotations(read_only_hint=True)


def make():
    server = MCPServer("library", log_level="WARNING")

    @server.tool(annotations=READS)
    async def find(title: str, ctx: Context) -> dict[str, str | int]:
        """Find a book."""
        await ctx.report_progress(1, 2, "Searching the shelves")
        return {"title": title, "shelf": 7}

    @server.tool()
    def lend(title: str) -> str:
        """Lend a book."""
        return f"Lent {title}."

    @server.resource("library://hours")
    def hours() -> str:
        return "9 to 5"

    return server


@contextmanager
def over_http():
    import uvicorn

    server = uvicorn.Server(
        uvicorn.Config(make().streamable_http_app(), log_config=None, ws="none")
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


if __name__ == "__main__":
    make().run()
