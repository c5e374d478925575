import io
import os
import tarfile
import zipfile

import pytest

from agentserve.cli.project.export import unzip
from agentserve.cli.project.upload import pack, source_of
from agentserve.cli.terminal import CliError
from tests.deployments.operator import INSTRUCTIONS, Repository

LIMITS = {"bytes": 50_000, "unpackedBytes": 500_000, "files": 50}
NAMES = "a.log keep.log a.py top.txt build/a.py "
NAMES += "lib/top.txt lib/a.log lib/a.py lib/build/a.py lib/x/build"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


def sent(folder, state_root=None):
    with tarfile.open(fileobj=io.BytesIO(pack(source_of(folder), state_root, LIMITS))) as archive:
        return {member.name: member for member in archive}


@pytest.mark.parametrize(
    "rules",
    [
        {".gitignore": "*.log\n!keep.log\n/top.txt\nbuild/\n"},
        {".gitignore": "\ufeff*.log\r\nbuild/\r\n"},
        {".gitignore": "*.log\n", "lib/.gitignore": "!a.log\n/a.py\n"},
        {".gitignore": "build/\n!build/a.py\n"},
        {".gitignore": "build/\n", "lib/.gitignore": "!build/\n"},
        {".gitignore": "*\n!*/\n!*.py\n!*.md\n"},
        {".gitignore": "*.log\n!lib/\n"},
        {".gitignore": "*.log\n", "lib/.gitignore": "!build/\n", "lib/build/b.log": ""},
        {".gitignore": "lib/*\n!lib/a.py\n"},
        {".gitignore": "lib/*\n!lib/build/\n*/top.txt\n"},
        {".gitignore": "/*\n!/agent/\n!/lib\nlib/**/build/\n"},
        {".gitignore": "lib/**\n!lib/a.py\n"},
        {".gitignore": "**/build\nodd\\\n[\n"},
        {".gitignore": "#a\ntop.txt  \n!\n/\n*.{log,py}\n", "#a": ""},
        {".gitignore": "\\#a\n\\!b\nc\\ \n", "#a": "", "!b": "", "c": ""},
        {".gitignore": "[a-c].log\n[!a]op.tx?\n[[:alpha:]].py\nKEEP.log\n"},
        {".gitignore": "*.log\n/**/a.py\nli**\n!l*b/\n", ".b.log": ""},
        {".gitignore": "lib/**/\n./top.txt\n"},
    ],
)
def test_what_is_ignored_is_what_git_ignores_with_or_without_a_repository(tmp_path, rules):
    write(tmp_path, INSTRUCTIONS | dict.fromkeys(NAMES.split(), "") | rules)
    without = set(sent(tmp_path))
    kept = Repository(tmp_path).git("ls-files", "--others", "--exclude-standard").split()
    assert without == set(sent(tmp_path)) == set(kept)


def test_the_rules_of_the_repository_around_the_folder_count(tmp_path):
    Repository(tmp_path)
    write(tmp_path, {".gitignore": "*.key\nscratch/\n", ".git/info/exclude": "notes\n"})
    folder = write(tmp_path / "scratch/bot", INSTRUCTIONS | {"agent/a.key": "", "notes": ""})
    assert set(sent(folder)) == set(INSTRUCTIONS)


def test_private_files_and_environments_stay_behind(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTSERVE_CONFIG_DIR", str(tmp_path / "config"))
    private = [".env", "agent/.env.local", ".git/config", ".agentserve/db", "data/db"]
    private += ["py/pyvenv.cfg", "py/lib/a.py", "agent/__pycache__/a.pyc", "config/login.json"]
    write(tmp_path, INSTRUCTIONS | dict.fromkeys(private, ""))
    os.mkfifo(tmp_path / "pipe")
    assert set(sent(tmp_path, tmp_path / "data")) == set(INSTRUCTIONS)


def test_a_link_may_not_leave_the_folder(tmp_path):
    folder = write(tmp_path / "bot", INSTRUCTIONS)
    (folder / "README.md").symlink_to(folder / "agent/instructions.md")
    assert sent(folder)["README.md"].linkname == "agent/instructions.md"
    (folder / "agent/up").symlink_to("../..")
    with pytest.raises(CliError, match=r"agent/up is a link to .* outside the folder"):
        sent(folder)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"big.txt": "x" * 600_000}, r"(?s)larger than 500,000 bytes.*600,000  big.txt"),
        (dict.fromkeys(map(str, range(50)), ""), "more than 50 files"),
    ],
)
def test_a_folder_past_a_limit_is_refused(tmp_path, files, cause):
    with pytest.raises(CliError, match=cause):
        sent(write(tmp_path, INSTRUCTIONS | files))


def test_a_folder_that_is_no_agent_is_not_sent(tmp_path):
    with pytest.raises(CliError, match=r"no agent/instructions\.md"):
        sent(write(tmp_path, {"diary.txt": ""}))


def test_an_export_keeps_links_and_modes_and_stays_in_its_folder(tmp_path):
    def zipped(target):
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for name, mode, text in (("run", 0o100755, "true"), ("link", 0o120777, target)):
                entry = zipfile.ZipInfo(f"bot/{name}")
                entry.external_attr = mode << 16
                archive.writestr(entry, text)
        return packed.getvalue()

    unzip(zipped("run"), tmp_path / "good")
    assert (tmp_path / "good/link").read_text() == "true"
    assert os.access(tmp_path / "good/run", os.X_OK)
    with pytest.raises(ValueError, match="outside"):
        unzip(zipped("../good"), tmp_path / "bad")
