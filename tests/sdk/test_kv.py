import asyncio
from datetime import date

import pytest

from agentserve import Context, SessionInfo, ToolError
from agentserve.harness.tools.memory import MAX_NOTES, MEMORY
from agentserve.sdk.context_parts.kv import MAX_VALUE_CHARS, DictStore


def test_a_bare_context_keeps_json_of_its_own():
    kv, given = Context().sync.kv, {"on": date(2026, 1, 2), "pair": (1, "\x00")}
    kv.set("a", given)
    given.clear()
    assert kv.get("a") == {"on": "2026-01-02", "pair": [1, "\ufffd"]}
    assert Context().sync.kv.get("a", "nothing") == "nothing"
    assert (kv.delete("a"), kv.delete("a"), kv.list()) == (True, False, {})


def test_callers_meet_only_in_what_is_shared():
    store = DictStore()
    one, other, nobody = (
        Context(store=store, session=SessionInfo(principal=name)).sync.kv
        for name in ("one", "other", None)
    )
    one.set("a", 1)
    nobody.set("a", 2)
    one.shared.set("b", 3)
    assert (other.list(), other.shared.list()) == ({}, {"b": 3})


def test_compare_and_set_compares_json_and_takes_none_for_no_key():
    kv = Context().sync.kv
    assert kv.compare_and_set("a", None, {"x": 1, "y": 0})
    assert not kv.compare_and_set("a", None, 2)
    assert not kv.compare_and_set("a", {"x": True, "y": False}, 2)
    assert kv.compare_and_set("a", {"y": 0, "x": 1}, None)
    assert kv.list() == {}


@pytest.mark.parametrize(
    ("key", "value", "why"),
    [
        ("", 1, "1 to 200"),
        ("k" * 201, 1, "not 201"),
        ("a\x00", 1, "NUL"),
        (7, 1, "not int"),
        ("a", float("nan"), "no JSON form"),
        ("a", object(), "no JSON form"),
        ("a", "v" * MAX_VALUE_CHARS, "limit is 100,000"),
    ],
    ids=range(7),
)
def test_what_cannot_be_stored_is_refused_with_the_cause(key, value, why):
    kv = Context().sync.kv
    with pytest.raises((ValueError, TypeError), match=why):
        kv.set(key, value)
    assert kv.list() == {}


def test_the_memory_tool_keeps_notes_apart_from_the_authors_keys():
    async def main():
        ctx = Context()
        await ctx.kv.set("credit", 5)
        assert await MEMORY(ctx, "list") == "There are no notes yet."
        await MEMORY(ctx, "save", "credit", "Plenty")
        await MEMORY(ctx, "save", "tea", "Green. " * 40)
        assert await ctx.kv.get("credit") == 5
        assert await MEMORY(ctx, "list", text="PLENTY") == {"credit": "Plenty"}
        assert (await MEMORY(ctx, "list"))["tea"].endswith("[read it for the rest]")
        assert await MEMORY(ctx, "read", "tea") == "Green. " * 40
        assert await MEMORY(ctx, "delete", "tea") == "Deleted."
        for arguments, why in {("read", "tea"): "no note", ("save", "a"): "its text"}.items():
            with pytest.raises(ToolError, match=why):
                await MEMORY(ctx, *arguments)
        for number in range(1, MAX_NOTES):
            await MEMORY(ctx, "save", str(number), "x")
        with pytest.raises(ToolError, match="most allowed"):
            await MEMORY(ctx, "save", "one more", "x")
        assert await MEMORY(ctx, "save", "credit", "Less") == "Saved."

    asyncio.run(main())
