"""The channel file that `slack init` writes, and that an agent made in the admin's form gets."""

import json
from collections.abc import Sequence

from agentserve.sdk.slack.channel import SlackChannel


def channel_source(approvers: Sequence[str] = (), env_prefix: str = "SLACK") -> str:
    """Raises pydantic's ValidationError for a value that the channel would refuse."""
    names = SlackChannel(env_prefix=env_prefix, approvers=approvers).settings.token_names
    return f"""\
from agentserve import SlackChannel

channel = SlackChannel(
    # The tokens are the secrets {names.bot} and {names.app}.
    env_prefix={json.dumps(env_prefix)},
    # The member IDs of the people who may press Approve and Deny, such as "U0123ABCD".
    approvers={json.dumps(list(approvers))},
    # The IDs of channels in which every new message wakes the agent, with no mention.
    watch=[],
    # Up to four suggestions, shown to someone who opens the app.
    prompts=[],
)
"""
