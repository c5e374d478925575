"""What the model is told and what is posted, for either tracker."""

from agentserve import Event, Skip, events

MAX_CHARS = 20_000


def new_issue(name: str, title: str, priority: str, labels: list[str], description: str) -> str:
    return (
        f"New issue {name}: {title}\n"
        f"Priority: {priority}\nLabels: {', '.join(labels) or 'none'}\n\n"
        f"{_shortened(description or '[No description]')}"
    )


def new_reply(author: str, text: str) -> str:
    return f"{author} replies: {_shortened(text)}"


def comment_after(event: Event) -> str:
    match event.data:
        case events.TurnCompleted(result=text) if text.strip():
            return text
        case events.TurnFailed(code=code) if code != "interrupted":
            return f"I could not finish this (`{code}`). Reply here and I will try again."
    raise Skip("There is nothing to say.")


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_CHARS else f"{text[:MAX_CHARS]}\n[The rest is left out]"
