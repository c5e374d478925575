import pytest

from agentserve.loader import LoadError, load

CHANNEL = "from agentserve import *\nchannel = Channel()\n"


@pytest.mark.parametrize("name", ["http", "mcp", "peer", "subagent", "Schedule"])
def test_the_servers_own_channel_ids_are_reserved(folder, name):
    with pytest.raises(LoadError, match="is reserved"):
        load(folder({f"channels/{name}.py": CHANNEL}))


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("channel = None", "must define `channel"),
        ("@channel.post\ndef take(): ...", "a path that starts with /"),
        ('@channel.post("/a")\ndef take(ticket): ...', "parameter 'ticket'"),
        ('@channel.get("/a")\ndef take(query: str): ...', "pydantic model"),
        ('@channel.get("/a")\n@channel.get("/a/")\ndef take(): ...', "already has the route"),
        ('@channel.on("turn.complete")\ndef post(ctx, event): ...', "mean 'turn.completed'"),
        ('@channel.on("turn.failed")\ndef post(ctx): ...', r"must take \(ctx, event\)"),
        ('Channel(auth=hmac_auth("s3cret-value"))', "not its value"),
    ],
)
def test_a_mistake_in_a_channel_is_named(folder, source, said):
    with pytest.raises(LoadError, match=said):
        load(folder({"channels/desk.py": CHANNEL + source}))


def test_a_file_may_hold_several_hooks_and_a_star_leaves_out_deltas(folder):
    source = (
        "\ufefffrom agentserve import hook\r\n"
        '@hook("*")\r\ndef every(ctx, event): ...\r\n'
        '@hook("turn.failed")\r\ndef failed(ctx, event): ...\r\n'
    )
    hooks = load(folder({"hooks/watch.py": source})).hooks

    assert list(hooks) == ["watch.every", "watch.failed"]
    assert {"turn.failed", "message.appended"} & hooks["watch.every"].types == {"turn.failed"}
