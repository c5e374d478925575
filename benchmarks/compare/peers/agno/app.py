# Its imports exist only in the peer's own environment.
# mypy: ignore-errors
"""The standard agent on AgentOS and SQLite, which is faster than Agno's durable queue."""

from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.models.openai import OpenAIChat
from agno.os import AgentOS
from peer_tools import TOOLS

db = SqliteDb(db_file="agno.db")
agent = Agent(
    id="weather",
    model=OpenAIChat(id="mock"),
    instructions="Answer questions about the weather.",
    tools=TOOLS,
    db=db,
    add_history_to_context=True,
    num_history_runs=1000,  # The default is 3, and the other servers send the whole history.
    telemetry=False,
)
app = AgentOS(agents=[agent], db=db, telemetry=False).get_app()
