import base64
import io
import json
from urllib.parse import quote, urlencode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentserve.masking import maskers
from agentserve.masking.maskers import MaskedStream, Masker, register
from agentserve.masking.secret_forms import SUBSTRING_CHARS

AWKWARD = "Zq7'k\"/é +\\?>~~~9wX"


def knowing(**values):
    masker = Masker()
    for name, value in values.items():
        masker.register(name, value)
    return masker.mask


def test_a_value_is_masked_anywhere_in_json_and_the_original_is_untouched():
    value = {"hunter2-hunter2": ["a hunter2-hunter2 b", {"n": 1, "ok": True, "none": None}]}
    assert knowing(KEY="hunter2-hunter2")(value) == {
        "[secret KEY]": ["a [secret KEY] b", {"n": 1, "ok": True, "none": None}]
    }
    assert "hunter2-hunter2" in value


def test_a_value_with_no_secret_comes_back_as_it_is():
    value = {"hunter2-": ["hunter2", 12]}
    assert knowing()(value) is value
    assert knowing(KEY="hunter2-hunter2", PIN="12345678")(value) is value


@pytest.mark.parametrize(
    "encode",
    [
        json.dumps,
        lambda text: json.dumps(text, ensure_ascii=False),
        lambda text: json.dumps(json.dumps(text)),
        lambda text: json.dumps(text).replace("/", "\\/"),
        repr,
        lambda text: repr(text.encode()),
        quote,
        lambda text: urlencode({"key": text}),
        lambda text: base64.b64encode(text.encode()).decode(),
        lambda text: base64.urlsafe_b64encode(text.encode()).decode().rstrip("="),
    ],
)
def test_an_encoded_value_is_masked_whole(encode):
    masked = knowing(KEY=AWKWARD)(encode(AWKWARD))
    assert masked.removeprefix("key=").strip("b'\"\\") == "[secret KEY]"


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_value_inside_longer_base64_is_masked(user):
    header = base64.b64encode(f"{user}:{AWKWARD}!".encode()).decode()
    before, after = knowing(KEY=AWKWARD)(header).split("[secret KEY]")
    assert len(before) <= 6 and len(after) <= 5


def test_a_number_that_equals_a_value_is_masked():
    mask = knowing(PIN="90210417")
    assert mask([90210417, 90210417.0, 90210418]) == ["[secret PIN]", "[secret PIN]", 90210418]


@pytest.mark.parametrize(
    "text", ["#", "It is #.", "pin=#&x", "PIN_#", "a\\n#", "q%3D#", "口令是#。", "'#'", "1483920 #"]
)
def test_a_short_value_is_masked_as_a_whole_word(text):
    assert knowing(X="483920")(text.replace("#", "483920")) == text.replace("#", "[secret X]")


def test_a_short_value_is_left_alone_inside_a_word_or_a_number():
    text = "14839201 a483920 483920b 0.483920 483920.5 hunters"
    assert knowing(X="483920", Y="hunter")(text) == text


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("DOOR_PIN", "4839", "4839"),
        ("PGPASSWORD", "5432", "5432"),
        ("ADMIN", "hunter2", "hunter2"),
        ("DB_URL", "postgresql://app:s3cr@db/app", "s3cr"),
    ],
)
def test_a_short_credential_is_masked(name, value, secret):
    assert knowing(**{name: value})([f"is {secret}"]) == [f"is [secret {name}]"]


@pytest.mark.parametrize(
    "setting",
    [
        "DEBUG=true",
        "A=False",
        "RETRIES=1",
        "A=no",
        "DB_PORT=5432",
        "A=8080",
        "TOKEN_LIMIT=4096",
        "A=0.25",
        "A=v1.2",
        "APP=prod",
        "AWS_REGION=eu-west",
        "OPENAI_API_KEY=ollama",
        "API_KEY=none",
    ],
)
def test_a_short_setting_is_not_masked(setting):
    name, value = setting.split("=")
    shown = [f"It is {value}", True, 1, 5432]
    assert knowing(**{name: value})(shown) == shown


def test_an_agent_masks_its_own_secrets_and_the_servers_keys_and_the_log_masks_all():
    maskers.for_agent("bank").register("DB_URL", "postgresql://app:postgres@db/app")
    register("AGENTSERVE_BEARER_TOKEN", "the-bearer")
    text, key = "postgres the-bearer", "[secret AGENTSERVE_BEARER_TOKEN]"
    assert maskers.for_agent("bank").mask(text) == f"[secret DB_URL] {key}"
    with maskers.using(maskers.for_agent("shop")):
        assert maskers.mask(text) == f"postgres {key}"
        print(text, end="", file=MaskedStream(printed := io.StringIO()))
    assert printed.getvalue() == f"[secret DB_URL] {key}"


def test_a_shared_secret_is_masked_for_others_only_where_nobody_could_guess_it():
    url = "postgresql://app:postgres@db/app"
    maskers.for_agent("early").register_env({}, ["DB_URL"])
    maskers.register_shared("DB_URL", url)
    maskers.for_agent("late").register_env({}, ["DB_URL"])
    for slug in ("early", "late"):
        assert maskers.for_agent(slug).mask("postgres") == "[secret DB_URL]"
    assert maskers.for_agent("other").mask(["postgres", url]) == ["postgres", "[secret DB_URL]"]


def test_values_that_overlap_or_nest_leave_nothing_showing():
    mask = knowing(A="aaaa1111bbbb", B="1111bbbbcccc", C="aaaa1111bbbb-and-more")
    assert mask("aaaa1111bbbbcccc") == "[secret A][secret B]"
    assert mask("aaaa1111bbbb-and-more") == "[secret C]"


def test_masking_twice_changes_nothing_even_if_a_name_spells_a_value():
    mask = knowing(PASSWORD="PASSWORD")
    assert mask(mask("is PASSWORD")) == "is [secret PASSWORD]"


def test_a_key_file_is_masked_line_by_line_and_without_its_last_newline():
    mask = knowing(PEM=f"BEGIN\n{'A1' * 32}\n{'B2' * 32}\nEND\n", KEY="with-newline\n")
    assert mask(f"2: {'A1' * 32}\r\nEND with-newline") == "2: [secret PEM]\r\nEND [secret KEY]"


def test_settings_are_not_masked_but_a_password_in_a_url_is():
    mask = knowing(
        AGENTSERVE_MODEL="chat:some-model",
        OPENAI_BASE_URL="http://me:open%20sesame@localhost/v1",
        DSN="postgresql://me:swordfish@localhost/shop",
    )
    assert mask("chat:some-model localhost/v1 open sesame swordfish") == (
        "chat:some-model localhost/v1 [secret OPENAI_BASE_URL] [secret DSN]"
    )


def test_what_is_printed_is_masked():
    register("PRINTED", "printed-by-a-tool")
    real = io.StringIO()
    print("It is", "printed-by-a-tool", file=MaskedStream(real), flush=True)
    assert real.getvalue() == "It is [secret PRINTED]\n"


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.text("xyz'\"\\/é\n", min_size=SUBSTRING_CHARS), st.text("xyz'\"\\"), st.text("xyz'\"\\"))
def test_no_surrounding_text_hides_a_value_from_masking(value, before, after):
    mask = knowing(KEY=value)
    for encode in (str, repr, json.dumps, quote):
        masked = mask(encode(before + value + after))
        assert "[secret KEY]" in masked and value not in masked


def test_a_password_that_is_a_plain_word_is_left_inside_a_longer_word():
    mask = knowing(DB="postgresql://app:postgres@db/app", KEY="postgre5")
    assert mask("postgresql, pw=postgres, xpostgre5x") == (
        "postgresql, pw=[secret DB], x[secret KEY]x"
    )
