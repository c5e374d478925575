import json

from agentserve.testing import call, say

OLD, NEW = (f"The billing service runs on PostgreSQL {version}." for version in (15, 17))
SEARCH = call("search_pages", query="billing database")
CORRECT = call("correct", source="systems/billing-service.md", old=OLD, new=NEW)

TURNS = {
    OLD: [
        SEARCH,
        call("remember", kind="systems", title="Billing service", fact=OLD),
        say("I saved that on the page Billing service."),
    ],
    "That is wrong": [SEARCH, CORRECT, say("I corrected the page.")],
    "Check the pages": [SEARCH, None],
    "lighthouse": [call("search_pages", query="lighthouse"), say("No page says who does.")],
}


def respond(request):
    """Two cases open alike, so the steps go by the latest message."""
    last = max(at for at, each in enumerate(request.messages) if each["role"] == "user")
    [steps] = [steps for key, steps in TURNS.items() if key in request.messages[last]["text"]]
    step = steps[sum(each["role"] == "assistant" for each in request.messages[last:])]
    if step is None:
        [page] = json.loads(request.messages[-1]["text"])["passages"]
        return say(f"{page['text'].removeprefix('- ')} {page['cite']}")
    return step
