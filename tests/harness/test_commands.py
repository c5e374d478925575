"""`shell` and script tools, on real processes. Every file, secret and server is the test's own."""

import asyncio
import os
import socket
import sys
import uuid

import psutil
import pytest

from agentserve.harness.sandbox import bubblewrap, mounts
from agentserve.harness.workspace.writes import write_files
from agentserve.loader import LoadError, load
from agentserve.sdk.tools.decorator import InvalidInput
from tests.harness.command_runner import SCRIPT, CommandRunner
from tests.processes import sleeper, sleeping
from tests.servers import eventually

sandboxed = pytest.mark.sandbox
BOTH = [pytest.param("True", marks=sandboxed), "False"]


@pytest.fixture
def command_runner(tmp_path):
    return CommandRunner(tmp_path.resolve())


@pytest.mark.parametrize("sandbox", BOTH)
def test_a_command_works_in_the_workspace_and_reports_its_status(command_runner, sandbox):
    command_runner.load(sandbox)
    assert command_runner.shell("echo é > made; cat; true") == "[No output]"
    assert (command_runner.workspace / "made").read_text() == "é\n"
    said = command_runner.shell("cat made; echo two >&2; printf '\\377\\0'; exit 3")
    assert said == "[Exit status 3]\né\ntwo\n\ufffd\ufffd"
    assert command_runner.shell("kill -9 $$").startswith("[Exit status 137]")
    assert "over 120,000 bytes" in command_runner.shell("é" * 70_000, "failed")


@sandboxed
def test_a_command_cannot_read_or_write_outside_its_workspace(command_runner):
    outside = command_runner.root / "outside"
    outside.write_text("needle")
    (command_runner.workspace / "link").symlink_to(outside)
    said = command_runner.load().shell(f"cat {outside} ../outside link; echo changed > {outside}")
    assert said.count("No such file") == 4 and "needle" not in said
    assert outside.read_text() == "needle"
    assert command_runner.shell(
        "for d in / /usr/bin /etc /dev; do [ -w $d ] && echo $d; done; :"
    ) == ("[No output]")


@sandboxed
def test_a_command_is_handed_no_open_folder_of_the_host(command_runner):
    write_files(command_runner.workspace, {"sub/.env": ""})
    command = 'for f in /proc/[0-9]*/fd/*; do [ -d "$f" ] && echo "$f"; done; echo checked'
    assert command_runner.load().shell(command) == "checked\n"


@pytest.mark.parametrize("sandbox", BOTH)
def test_a_command_gets_none_of_the_servers_variables(command_runner, monkeypatch, sandbox):
    secret = uuid.uuid4().hex
    monkeypatch.setenv("HOST_SECRET", secret)
    everyones = "; cat /proc/[0-9]*/environ" if sandbox == "True" else ""
    said = command_runner.load(sandbox).shell(f"env{everyones}")
    assert "PATH=" in said and secret not in said


@sandboxed
@pytest.mark.parametrize("network", [False, True])
def test_a_loopback_server_is_reached_only_when_network_is_allowed(command_runner, network):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        command = f"echo hello > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        said = command_runner.load(f"Sandbox(network={network})").shell(command)
        if network:
            with server.accept()[0] as caller:
                assert caller.recv(10) == b"hello\n"
        else:
            assert "Connection refused" in said
            with pytest.raises(BlockingIOError):
                server.accept()


@sandboxed
def test_env_files_and_the_state_root_stay_hidden_inside_the_workspace(command_runner):
    private = [".env", "a/.ENV.local", ".envs/prod", "deep/state/db", "keys"]
    write_files(command_runner.workspace, dict.fromkeys(private, "needle") | {"deep/open": "plain"})
    (command_runner.workspace / ".env.linked").symlink_to("keys")
    command_runner.load()

    said = command_runner.shell(
        "grep -Rs . .; mv deep moved; mv .env shown; rm -rf .envs a; echo x > .env"
    )
    said += command_runner.shell("grep -Rs . .")

    assert said.count("plain") == 2 and "needle" not in said
    assert all((command_runner.workspace / name).read_text() == "needle" for name in private)


@sandboxed
def test_a_project_among_the_systems_folders_is_not_shown(command_runner, monkeypatch):
    write_files(command_runner.root, {"system/tool": "plain", "system/state/db": "needle"})
    monkeypatch.setattr(mounts, "SYSTEM", [*mounts.SYSTEM, command_runner.root])
    command_runner.hidden = [command_runner.root / "system/state"]
    assert command_runner.load().shell(f"grep -rh . {command_runner.root}") == "plain\n"


@pytest.mark.parametrize("sandbox", BOTH)
@pytest.mark.parametrize("ending", ["exit", "timeout", "stop"])
def test_the_whole_tree_dies_with_the_call(command_runner, sandbox, ending):
    sleep = sleeper()
    # With no sandbox, nothing can follow a process that leaves its group.
    detached = f"setsid {sleep}" if sandbox == "True" else sleep
    command = f"trap '' TERM HUP; ({detached} &); {sleep} & until [ -e go ]; do sleep 0.02; done"

    async def run():
        limit = {"seconds": 1} if ending == "timeout" else {}
        task = asyncio.create_task(
            command_runner.start("shell", command=f"echo began; {command}", **limit)
        )
        if ending != "timeout":
            await asyncio.to_thread(eventually, lambda: sleeping(sleep) == 2)
            task.cancel() if ending == "stop" else (command_runner.workspace / "go").touch()
        await asyncio.wait([task])
        return "" if task.cancelled() else task.result().output

    command_runner.load(sandbox)
    before = psutil.Process().num_fds()
    said = asyncio.run(run())
    eventually(lambda: not sleeping(sleep))
    assert ("limit of 1 s" in said) == (ending == "timeout")
    assert psutil.Process().num_fds() <= before


@sandboxed
def test_time_output_and_memory_are_capped(command_runner):
    command_runner.load("Sandbox(seconds=0.2)")
    assert "limit of 0.2 s" in command_runner.shell("sleep 60", "failed", seconds=500)

    command_runner.load("Sandbox(memory_mb=32, output_mb=1)")
    said = command_runner.shell("yes", "failed")
    assert "limit of 1 MB of output" in said and len(said) < 5000
    assert "No space left" in command_runner.shell("head -c 40M /dev/zero > /tmp/big")
    assert "memory exhausted" in command_runner.shell("dd if=/dev/zero of=/dev/null bs=40M count=1")
    each = "dd if=/dev/zero bs=20M count=1 | sleep 60"
    assert "limit of 32 MB of memory" in command_runner.shell(f"{each} & {each}", "failed")


@sandboxed
def test_a_command_may_have_exactly_its_number_of_processes(command_runner):
    command_runner.load("Sandbox(processes=4)")
    assert command_runner.shell("for n in 1 2 3; do sleep 1 & done; wait") == "[No output]"
    orphans = "for n in 1 2 3; do (setsid sleep 60 &); done; sleep 60; true"
    assert "limit of 4 processes" in command_runner.shell(orphans, "failed")


@sandboxed
@pytest.mark.parametrize(
    "command",
    [
        "while :; do :; done",
        "while :; do bash -c 'for n in {1..9999}; do :; done'; done",
        "while sleep 0.05; do (setsid bash -c 'for n in {1..9999}; do :; done' &); done",
    ],
    ids=["one process", "short children", "short orphans"],
)
def test_cpu_time_is_capped_over_all_processes(command_runner, command):
    command_runner.load("Sandbox(cpu_seconds=0.5)")
    assert "limit of 0.5 s of CPU time" in command_runner.shell(command, "failed")


@sandboxed
def test_waiting_takes_no_cpu_time(command_runner):
    assert command_runner.load("Sandbox(cpu_seconds=0.5)").shell("sleep 1") == "[No output]"


@sandboxed
@pytest.mark.parametrize(
    "command",
    [
        "head -c 50M /dev/zero > huge; true",
        "fallocate -l 50M huge",
        "for n in 1 2 3; do head -c 900K /dev/urandom > $n; done",
        "mkdir -p a/b; for n in {1..600}; do echo > a/b/$n; done; sleep 60",
        "touch {1..600}",
        "exec 3>a 4>b; rm a b; for n in 3 4; do head -c 1500K /dev/urandom >&$n; done; sleep 60",
    ],
    ids=["huge", "allocated", "several", "small", "empty", "deleted and open"],
)
def test_what_a_command_adds_to_the_workspace_is_capped(command_runner, command):
    said = command_runner.load("Sandbox(disk_mb=2)").shell(command, "failed")
    assert "limit of 2 MB of added disk space" in said
    assert sum(path.stat().st_size for path in command_runner.workspace.rglob("*")) < 3 * 2**20


@sandboxed
def test_what_the_workspace_held_before_does_not_count_as_added(command_runner):
    (command_runner.workspace / "old").write_bytes(os.urandom(5 * 2**20))
    command_runner.load("Sandbox(disk_mb=2)")
    for command in ("head -c 1M /dev/urandom >> old", "ln old linked", "mv old new"):
        assert command_runner.shell(command) == "[No output]"


@sandboxed
def test_limits_are_set_in_agent_toml_and_hold_for_scripts_too(command_runner):
    settings = "[sandbox]\ncpu_seconds = 7\nprocesses = 9\ndisk_mb = 1"
    script = SCRIPT.format(script="head -c 2M /dev/urandom > big", options="")
    folder = command_runner.root / "demo"
    files = {"instructions.md": "Work.", "agent.toml": settings, "tools/run.py": script}
    write_files(folder / "agent", files)
    project = load(folder)
    command_runner.tools = project.tools

    shown = project.describe()["sandbox"]
    assert (shown["cpuSeconds"], shown["processes"], shown["diskMb"]) == (7, 9, 1)
    assert "limit of 1 MB of added disk space" in command_runner.call("run", "failed")


@pytest.mark.parametrize("name", ["cpu_seconds", "processes", "disk_mb"])
def test_a_limit_of_zero_is_refused(command_runner, name):
    with pytest.raises(LoadError, match=name):
        command_runner.load(f"Sandbox({name}=0)")


@sandboxed
def test_a_long_output_is_kept_in_a_file_that_commands_can_read(command_runner):
    said = command_runner.load().shell("seq 50000; false")
    assert said.startswith("[Exit status 1]\n1\n") and "tool-output/" in said
    assert command_runner.shell("tail -1 tool-output/*") == "50000\n"


@pytest.mark.parametrize("sandbox", BOTH)
def test_a_script_gets_its_checked_input_as_json_and_gives_json(command_runner, sandbox):
    command_runner.script("cat; echo noise >&2", sandbox=sandbox)
    text = "$(touch made) ' \" é"
    assert command_runner.call("run", ctx=text, day="2026-01-31") == {
        "ctx": text,
        "day": "2026-01-31",
    }
    assert not list(command_runner.workspace.iterdir())
    assert list(command_runner.tools["run"].schema["properties"]) == ["ctx", "day"]
    with pytest.raises(InvalidInput, match="day"):
        command_runner.call("run", day="soon")


@sandboxed
def test_a_script_may_name_its_interpreter_fail_or_time_out(command_runner):
    assert command_runner.script("\r\n  #!/bin/cat\r\n  text\r\n").call("run") == "#!/bin/cat\ntext"
    said = command_runner.script("echo out; echo why >&2; exit 4").call("run", "failed")
    assert said == "run ended with exit status 4.\nwhy"
    sleep = sleeper()
    assert "timed out after 0.3 s" in command_runner.script(sleep, "timeout=0.3").call(
        "run", "failed"
    )
    eventually(lambda: not sleeping(sleep))


@sandboxed
def test_a_script_that_only_reads_cannot_write(command_runner):
    assert "Read-only" in command_runner.script("touch made", "effect='read'").call("run", "failed")
    command_runner.script("touch made").call("run")
    assert (command_runner.workspace / "made").exists()


@sandboxed
def test_a_skills_files_can_be_run_and_not_changed(command_runner):
    skill = {"SKILL.md": "---\ndescription: Greets.\n---\nRun it.", "go.sh": "echo hi", ".env": "x"}
    command_runner.load(files={f"skills/greet/{name}": text for name, text in skill.items()})
    assert "under /skills/greet/" in command_runner.call("skill", name="greet")
    said = command_runner.shell("cd /skills/greet; bash go.sh; touch go.sh; cat .env")
    assert "hi\n" in said and "Read-only" in said and "Permission denied" in said


@pytest.mark.parametrize(
    ("platform", "cure"),
    [("linux", "apt install bubblewrap"), ("darwin", "Linux container"), ("win32", "WSL 2")],
)
def test_without_bubblewrap_an_agent_that_needs_it_fails_with_the_cure(
    command_runner, monkeypatch, platform, cure
):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(bubblewrap, "sys", type(sys)("sys"))
    bubblewrap.sys.platform = platform
    with pytest.raises(LoadError, match=f"agent.py: shell cannot run: .*{cure}"):
        command_runner.load()
    plain = {"agent.py": "from agentserve import Agent\nagent = Agent()"}
    assert "shell" not in command_runner.load(files=plain).tools
    with pytest.raises(LoadError, match=f"tools/run.py: run cannot run: .*{cure}"):
        command_runner.load(
            files=plain | {"tools/run.py": SCRIPT.format(script="true", options="")}
        )


@sandboxed
def test_a_bubblewrap_that_stops_working_never_leaves_a_command_unsandboxed(
    command_runner, monkeypatch
):
    command_runner.load()
    write_files(
        command_runner.root, {"bin/bwrap": "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1"}
    )
    (command_runner.root / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{command_runner.root}/bin:{os.environ['PATH']}")

    assert "No permissions" in command_runner.shell("touch made")
    assert not (command_runner.workspace / "made").exists()
    with pytest.raises(LoadError, match=r"No permissions.*user namespaces.*sandbox=False"):
        command_runner.load()
