"""A scripted model with a small window, and ways to fill it."""

from collections import deque

from agentserve.testing import say
from tests.servers import data, eventually
from tests.sessions.scripted_agents import settled

WINDOW = 2000


class SmallWindowModel:
    """Answers from `steps` and `summaries`, and once those run out with something plain."""

    def __init__(self, model):
        self.model, self.steps, self.summaries = model, deque(), deque()
        model.respond, model.context_window = self._respond, WINDOW

    def _respond(self, request):
        if request.wants_summary:
            return self.summaries.popleft() if self.summaries else say("The gist.", chunks=1)
        return self.steps.popleft() if self.steps else say("Noted.", chunks=1)

    @property
    def answered(self):
        refused = set(map(id, self.model.overflows))
        return [request for request in self.model.requests if id(request) not in refused]

    @property
    def last_texts(self):
        return [message["text"] for message in self.model.requests[-1].messages]


def note(number):
    return f"Note {number}. " + "ipsum " * 200


def send(chat, message):
    return settled(chat.send(message))


def talk_until_compacted(agent, times=1):
    chat = agent.start(note(0))
    events, numbers = settled(chat), iter(range(1, 40))
    while len(compactions(events)) < times:
        events = send(chat, note(next(numbers)))
    return chat, events


def talk_until_asked_to_summarise(agent, reader):
    """Leave the session in the turn that asked for the first summary."""
    chat, requests = agent.start(note(0)), reader.model.requests
    for number in range(1, 40):
        eventually(lambda number=number: len(requests) >= number)
        if any(request.wants_summary for request in requests):
            return chat
        chat.settle()
        chat.send(note(number))
    raise AssertionError("no summary was asked for")


def compactions(events):
    return data(events, "compaction.completed")
