"""Events as every transport serves them: one JSON object each, with what the caller may see."""

from agentserve.access.callers import Caller
from agentserve.access.end_users.visibility import shown_event
from sessions.log.records import Record


def line_for(caller: Caller, agent: str, record: Record) -> str:
    if not caller.is_end_user:
        return record.line()
    if (data := shown_event(agent, record.type, record.data)) is None:
        return f'{{"index":{record.index},"type":"hidden"}}'
    return (record if data is record.data else record._replace(data=data)).line()
