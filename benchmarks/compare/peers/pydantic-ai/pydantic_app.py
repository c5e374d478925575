# Its imports exist only in the peer's own environment.
# mypy: ignore-errors
"""The standard agent on Pydantic AI, which has no server or storage of its own.

As in its chat example, a run's new messages go into SQLite when the run ends. The request says
how long deltas are merged for.
"""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiosqlite
from peer_tools import TOOLS
from pydantic_ai import Agent, ModelMessagesTypeAdapter
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

agent = Agent("openai-chat:mock", instructions="Answer questions about the weather.", tools=TOOLS)


@asynccontextmanager
async def open_database(app: Starlette) -> AsyncIterator[None]:
    async with aiosqlite.connect("runs.db", isolation_level=None) as app.state.database:
        for statement in (
            "PRAGMA journal_mode = WAL",
            "PRAGMA synchronous = NORMAL",
            "CREATE TABLE IF NOT EXISTS runs (session TEXT, messages BLOB)",
            "CREATE INDEX IF NOT EXISTS by_session ON runs (session)",
        ):
            await app.state.database.execute_fetchall(statement)
        yield


async def chat(request: Request) -> Response:
    database, session = request.app.state.database, request.path_params["session"]
    body, history = await request.json(), []
    query = "SELECT messages FROM runs WHERE session = ? ORDER BY rowid"
    for row in await database.execute_fetchall(query, [session]):
        history += ModelMessagesTypeAdapter.validate_json(row[0])

    async def events() -> AsyncIterator[str]:
        async with agent.run_stream(body["message"], message_history=history) as run:
            async for delta in run.stream_text(delta=True, debounce_by=body["debounce"]):
                yield f"data: {json.dumps(delta)}\n\n"
        await database.execute("INSERT INTO runs VALUES (?, ?)", [session, run.new_messages_json()])

    return StreamingResponse(events(), media_type="text/event-stream")


app = Starlette(
    routes=[Route("/chat/{session}", chat, methods=["POST"]), Route("/health", Response())],
    lifespan=open_database,
)
