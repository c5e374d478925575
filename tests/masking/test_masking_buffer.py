import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentserve.masking.maskers import Masker
from agentserve.masking.masking_buffer import MaskingBuffer

SECRETS = {"KEY": "abcabc-key-123", "OVERLAP": "key-123-and-more", "PEM": "BEGIN\nshort\nEND"}


def masker():
    masker = Masker()
    for name, value in SECRETS.items():
        masker.register(name, value)
    return masker


@pytest.mark.parametrize("whole_lines", [False, True])
@given(
    words=st.lists(st.sampled_from([*SECRETS.values(), "abc", "-and-more", "BEGIN\n", " ", "\n"])),
    size=st.integers(1, 20),
)
def test_text_is_masked_alike_however_it_is_split(whole_lines, words, size):
    text, buffer = "".join(words), MaskingBuffer(masker())
    pieces = (text[start : start + size] for start in range(0, len(text), size))

    shown = "".join(buffer.feed(piece, whole_lines=whole_lines) for piece in pieces)
    assert shown + buffer.close() == masker().mask(text)


def test_only_what_may_begin_a_secret_is_held_back():
    buffer = MaskingBuffer(masker())

    assert buffer.feed("Working... abca", whole_lines=False) == "Working... "
    assert buffer.feed("!", whole_lines=False) == "abca!"
