"""Uploads, and what every source goes through after it is fetched."""

import gzip
import tarfile

import psutil
import pytest

from tests.deployments.operator import INSTRUCTIONS, entry, failure, live, packed, tool
from tests.servers import eventually

HANGS = """\
import os, subprocess, time
child = subprocess.Popen(["sleep", "600"])
with open({pids!r}, "w") as file:
    file.write(f"{{os.getpid()}} {{child.pid}}")
print("about to hang")
time.sleep(600)
"""


def with_entries(*entries):
    return packed(INSTRUCTIONS, *entries)


def huge_header():
    member = tarfile.TarInfo("agent/a")
    member.pax_headers = {"comment": "x" * 2**23}
    return with_entries(member)


BAD_UPLOADS = {
    "no archive": (b"PK\x03\x04 a zip", "not a whole gzipped tar"),
    "no tar": (gzip.compress(b"text" * 500), "not a whole gzipped tar"),
    "cut short": (with_entries()[:-6], "not a whole gzipped tar"),
    "no agent": (packed({"bot/agent/instructions.md": "Hi."}), "These subfolders have one: bot."),
    "no instructions": (packed({"agent/README.md": "Hi."}), "agent/instructions.md: is missing"),
    "parent path": (packed({"agent/../../x": ""}), "'agent/../../x' leads out"),
    "absolute path": (packed({"/agent/x": ""}), "'/agent/x' leads out"),
    "link": (with_entries(entry("agent/x", tarfile.SYMTYPE, "../../x")), "'agent/x' leads out"),
    "link by a link": (
        with_entries(entry("a", tarfile.SYMTYPE, "."), entry("b", tarfile.SYMTYPE, "a/..")),
        "'b' leads out",
    ),
    "hard link": (with_entries(entry("x", tarfile.LNKTYPE, "../pins.txt")), "leads out"),
    "pipe": (with_entries(entry("agent/x", tarfile.FIFOTYPE)), "a device or a pipe"),
    "too large": (packed({"big": bytes(2**21 + 1)}), "more than 2,097,152 bytes"),
    "huge header": (huge_header(), "more than 2,097,152 bytes"),
    "too many": (packed({str(n): "" for n in range(101)}), "more than 100 files"),
    "raises": (
        packed(INSTRUCTIONS | {"agent/agent.py": "\nraise ValueError('no\\x1b[2J luck')"}),
        "agent/agent.py:2: ValueError: no[2J luck",
    ),
    "exits": (packed(INSTRUCTIONS | {"agent/agent.py": "import os; os._exit(3)"}), "status 3"),
    "undeclared package": (
        packed(INSTRUCTIONS | {"agent/agent.py": "import nowhere_to_be_had"}),
        "'nowhere_to_be_had'; declare its package in pyproject.toml",
    ),
}


@pytest.fixture(scope="module")
def bad_builds(operator, tmp_path_factory):
    """Every bad upload, queued at once on top of a live agent."""
    live(operator.upload("steady", tool("edition", "1")))
    pids = tmp_path_factory.mktemp("hang") / "pids"
    hangs = packed(INSTRUCTIONS | {"agent/agent.py": HANGS.format(pids=str(pids))})
    uploads = {"hangs": hangs} | {name: upload for name, (upload, _) in BAD_UPLOADS.items()}
    operator.unconfined.add("steady")
    numbers = {n: operator.send("steady", "upload", content=body) for n, body in uploads.items()}

    def outcome(name):
        eventually(lambda: operator.generation("steady", numbers[name])["error"], 90)
        return operator.generation("steady", numbers[name])

    return outcome, pids


@pytest.mark.parametrize("name", BAD_UPLOADS)
def test_a_bad_upload_fails_with_its_cause_and_leaves_the_live_agent(operator, bad_builds, name):
    assert BAD_UPLOADS[name][1] in failure(bad_builds[0](name))
    assert operator.call("steady", "edition") == 1


def test_an_import_that_hangs_is_named_and_killed_with_what_it_started(operator, bad_builds):
    outcome, pids = bad_builds
    generation = outcome("hangs")

    assert "did not finish in 8 s, and was stopped at agent/agent.py:6" in failure(generation)
    assert "  about to hang\n" in generation["log"]
    eventually(lambda: not any(map(is_running, pids.read_text().split())))
    assert operator.settled("steady")["status"] == "live"


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_private_files_are_left_out_and_harmless_links_stay(operator):
    private = [".env", "agent/.env.local", ".git/config", "deep/.agentserve/secret.key"]
    files = dict.fromkeys(private, "KEY=from-a-laptop") | {"notes/a.md": "A note."}
    files |= tool("note", "open(__file__.replace('tools/note.py', 'lib/a.md')).read()")
    links = [
        entry("agent/lib", tarfile.SYMTYPE, "../notes"),
        entry("settings", tarfile.SYMTYPE, ".env"),
        entry("copy", tarfile.LNKTYPE, ".env"),
    ]

    live(operator.upload("tidy", files, *links))
    live(operator.deploy("tidy", "redeploy"))

    assert operator.call("tidy", "note") == "A note."
    assert {name.removeprefix("tidy/") for name in operator.export("tidy", 2).namelist()} == {
        *(".gitignore", "notes/a.md"),
        *("agent/instructions.md", "agent/lib", "agent/tools/note.py"),
    }
    stored = (operator.site.state_root / "archives").iterdir()
    assert packed(INSTRUCTIONS | files, *links)[10:] not in [p.read_bytes()[10:] for p in stored]


def test_a_declared_secret_from_the_servers_environment_stays_out_of_the_log(operator):
    files = {
        "agent/agent.toml": "secrets = ['SHOP_DIR', 'UNSET']",
        "agent/tools/loud.py": "import os\nprint(os.environ['SHOP_DIR'])",
    }
    operator.unconfined.add("loud")
    log = operator.upload("loud", files)["log"]
    assert "[secret SHOP_DIR]" in log and f"{operator.site.folder}\n" not in log


def test_a_missing_secret_is_named_and_a_stored_one_stays_out_of_the_log(operator):
    value = "first line of the key\nsecond line of the key"
    declares = "from agentserve import Agent\nagent = Agent(secrets=['PEM', 'OTHER'])\n"
    operator.set_secret("keyed", "PEM", value)

    first = operator.upload("keyed", {"agent/agent.py": f"{declares}print({value!r})"})

    assert "no value: OTHER." in failure(first)
    assert "[secret PEM]" in first["log"] and "line of the key" not in first["log"]
    assert operator.state("keyed")["status"] == "failed"
    operator.set_secret("keyed", "OTHER", "now it has one")
    live(operator.deploy("keyed", "redeploy"))
