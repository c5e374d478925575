"""Names a handler in a row, which finds it again after a restart or a deploy."""

from collections import Counter

from agentserve.sdk.channels.channel import Channel, Hook

OWN = "(built in)"
# The agent did not load when the event was logged, so its handlers and hooks were not known.
ALL = "(all)"


def named_handlers(channel: Channel) -> dict[str, Hook]:
    """Several handlers may be called `_`, so the later ones of a name get a number."""
    seen: Counter[str] = Counter()
    named = {}
    for each in channel.handlers:
        name = getattr(each.function, "__name__", "handler")[:200]
        seen[name] += 1
        named[name if seen[name] == 1 else f"{name} #{seen[name]}"] = each
    return named
