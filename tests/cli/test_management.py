import io
import json
import os
import pty
import signal
import stat
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import pytest

from agentserve.cli import main
from agentserve.testing import call, say
from tests.cli.shell import COMMAND, environment, printed, read_until, started
from tests.cli.test_upload import write
from tests.deployments.operator import INSTRUCTIONS, Operator, Repository, make_wheel, tool
from tests.servers import error_of, ok

KEY = "-----BEGIN KEY-----\nbWFueSBsaW5lcw\n-----END KEY-----"


def edition(name):
    return {
        **INSTRUCTIONS,
        **tool("edition", f"ctx.log.info('asked\\x1b[2J') or {name!r}"),
        **tool("spell", "list(ctx.secrets['SIGNING_KEY'])"),
        **tool("refund", "'refunded'", options="needs_approval=True"),
        "agent/agent.toml": 'secrets = ["SIGNING_KEY"]\n',
    }


@pytest.fixture(scope="module")
def operator(make_site, tmp_path_factory):
    operator = Operator(make_site, tmp_path_factory.mktemp("host"), max_body_bytes=100_000)
    operator.token = operator.site.create_token("lead", "deploy", "chat", "tools", "approve")
    yield operator
    operator.site.close()


@pytest.fixture(scope="module")
def news(operator):
    """A client of an agent with two generations, of which the second is live."""
    operator.set_secret("news", "SIGNING_KEY", "the-first-key")
    operator.upload("news", edition("first"))
    assert operator.upload("news", edition("second"))["active"]
    return operator.site.agent("news", operator.own_token)


@pytest.fixture
def cli(operator, monkeypatch, capsys, tmp_path):
    """The command, logged in. It runs in this process, since starting one takes far longer."""
    monkeypatch.setenv("AGENTSERVE_CONFIG_DIR", str(tmp_path / "config"))
    monkeypatch.chdir(tmp_path)

    def run(*words, code=0, input=""):
        monkeypatch.setattr(sys, "argv", ["agentserve", *map(str, words)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(input.encode())))
        with pytest.raises(SystemExit) as ended:
            main()
        stdout, stderr = capsys.readouterr()
        assert ended.value.code == code, stdout + stderr
        return SimpleNamespace(stdout=stdout, stderr=stderr, all=stdout + stderr)

    assert (
        operator.token
        not in run("login", operator.site.url + "/", input=f"{operator.token}\r\n").all
    )
    return run


def on_terminal(*words, prompt, typed):
    """Return the exit code, and all that the command and its terminal showed."""
    ours, theirs = pty.openpty()
    env = environment({"AGENTSERVE_CONFIG_DIR": os.environ["AGENTSERVE_CONFIG_DIR"]})
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([*COMMAND, *words], stdin=theirs, env=env, text=True, **output) as child:
        shown = read_until(child.stdout, prompt)
        os.write(ours, typed.encode())
        shown += child.stdout.read()
    os.write(theirs, b".")
    shown += os.read(ours, 2**16).decode()
    os.close(ours)
    os.close(theirs)
    return child.returncode, shown


def test_a_login_is_checked_kept_private_and_forgotten(cli, operator, tmp_path):
    saved = tmp_path / "config/login.json"
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert "not known" in cli("login", operator.site.url, input="ast_wrong", code=1).stderr
    assert "root" in cli("login", f"{operator.site.url}/news", input=operator.token, code=1).stderr
    assert printed(cli("whoami", "--json"))["principal"].startswith("token:lead")

    saved.write_text("[]")
    assert "damaged" in cli("whoami", code=1).stderr
    cli("logout")
    assert not saved.exists()
    assert "not logged in" in cli("deployments", code=1).stderr
    assert "not logged in" in cli("sessions", "--prod", code=1).stderr
    cli("deployments", "--url", operator.site.url, "--bearer-token", operator.token)


def test_the_saved_token_goes_only_to_its_own_server(cli, operator):
    assert "token:lead" in cli("whoami", "--url", operator.site.url).stdout
    another_name = operator.site.url.replace("127.0.0.1", "localhost")
    assert "needs a credential" in cli("whoami", "--url", another_name, code=1).stderr
    as_local = ["--url", another_name, "--bearer-token", operator.site.local_token]
    assert "right to deploy" in cli("deployments", *as_local, code=1).stderr
    assert "only one" in cli("sessions", "--prod", "--url", another_name, code=2).stderr


def test_plain_http_gets_a_warning_before_the_token_is_asked_for(cli):
    # With no token, nothing is sent.
    assert "plain http" in cli("login", "http://agents.invalid", code=2).stderr
    assert "plain http" not in cli("login", "http://localhost:3000", code=2).stderr


def test_a_folder_is_deployed_stopped_started_and_deleted(cli, operator, tmp_path):
    folder = write(tmp_path / "desk", edition("desk") | {".env": "SIGNING_KEY=local"})
    failed = cli("deploy", "--dir", folder, code=1)
    assert "Unpacking" in failed.stderr and "SIGNING_KEY" in failed.stderr.partition("Error:")[2]
    desk = operator.site.agent("desk", failed.stdout.removeprefix("Token: ").strip())

    cli("secrets", "set", "desk", "SIGNING_KEY", input="a-real-key\n")
    deployed = cli("deploy", "--dir", folder)
    assert deployed.stdout == f"Generation 2 of desk is live.\nURL: {operator.site.url}/desk\n"
    assert operator.call("desk", "edition") == "desk"
    ok(desk.get("/sessions"))

    cli("stop", "desk")
    assert ["desk", "stopped", "2"] in [
        r.split()[:3] for r in cli("deployments").stdout.split("\n")
    ]
    assert printed(cli("start", "desk", "--json"))["status"] == "live"

    token = cli("rotate-token", "desk").stdout.strip()
    assert error_of(desk.get("/sessions")) == (401, "unauthenticated")
    ok(operator.site.agent("desk", token).get("/sessions"))

    assert "--yes" in cli("delete", "desk", input="y\n", code=1).stderr
    assert on_terminal("delete", "desk", prompt="[y/N] ", typed="y\n")[0] == 0
    assert "No agent" in cli("delete", "desk", "--yes", code=1).stderr


def test_a_repository_is_deployed_under_its_name_and_a_wrong_ref_fails(cli, operator, tmp_path):
    repository = Repository(tmp_path / "wire.git")
    commit = repository.commit(INSTRUCTIONS)
    git = ["deploy", "--git", repository.path, "--json"]
    first = cli(*git, "--ref", "main", "--credential", input="open-sesame\n")
    assert printed(first)["url"] == f"{operator.site.url}/wire" and printed(first)["token"]
    assert "credential is not used" in first.stderr and "open-sesame" not in first.all
    assert commit[:12] in cli("deployment", "wire").stdout

    failed = printed(cli(*git, "--ref", "nowhere", code=1))
    assert (failed["ok"], failed["active"]) == (False, 1) and "nowhere" in failed["error"]
    assert "Failed" in cli("deployment", "wire", "--log", 2).stdout

    queued = printed(cli("deploy", "--redeploy", "--slug", "wire", "--no-wait", "--json"))
    assert (queued["generation"], queued["status"]) == (3, "deploying")


def test_confinement_is_turned_off_only_with_its_scope(cli, operator, tmp_path):
    deploy = "deploy", "--dir", write(tmp_path / "open", INSTRUCTIONS), "--no-confine"
    assert "needs the scope unconfine" in cli(*deploy, code=1).stderr

    token = operator.site.create_token("trusted", "deploy", "unconfine")
    built = cli(*deploy, "--url", operator.site.url, "--bearer-token", token)

    assert "Not confined: it was deployed with confinement off" in built.stderr
    assert "Confinement is off" in cli("deployment", "open").stdout
    cli("deployment", "open", "--confine")
    assert operator.state("open")["confined"]


def test_an_oversized_folder_is_refused_before_it_is_sent(cli, tmp_path):
    folder = write(tmp_path / "heavy", INSTRUCTIONS)
    (folder / "noise.bin").write_bytes(os.urandom(200_000))
    assert "200,000  noise.bin" in cli("deploy", "--dir", folder, code=1).stderr
    assert "No agent" in cli("deployment", "heavy", code=1).stderr


def test_the_history_is_compared_exported_and_rolled_back(cli, news, tmp_path):
    history = printed(cli("deployment", "news", "--json"))["generations"]
    assert [(g["number"], g["active"]) for g in history] == [(2, True), (1, False)]
    assert "+++ b/agent/tools/edition.py" in cli("deployment", "news", "--diff", 1, 2).stdout

    cli("deployment", "news", "--export", "copy")
    assert "second" in (tmp_path / "copy/agent/tools/edition.py").read_text()
    assert "taken" in cli("deployment", "news", "--export", "copy", code=1).stderr
    cli("deployment", "news", "--export", "copy.zip")
    assert zipfile.is_zipfile(tmp_path / "copy.zip")

    assert "Generation 1 of news is live." in cli("rollback", "news").stdout
    assert ok(news.call("edition"))["result"] == "first"
    assert "no earlier generation" in cli("rollback", "news", code=1).stderr
    cli("rollback", "news", "--to", 2)
    assert ok(news.call("edition"))["result"] == "second"


def test_a_secret_of_several_lines_arrives_whole_from_a_pipe_or_a_paste(cli, news):
    cli("secrets", "set", "news", "SIGNING_KEY", input=f"\ufeff{KEY}\n".replace("\n", "\r\n"))
    assert "".join(ok(news.call("spell"))["result"]) == KEY

    pasted = KEY.replace("KEY", "PASTE")
    code, shown = on_terminal("secrets", "set", "news", "SIGNING_KEY", prompt=": ", typed=pasted)
    assert code == 0 and "PASTE" not in shown
    assert "".join(ok(news.call("spell"))["result"]) == pasted


def test_a_secret_for_a_mistyped_agent_is_stored_with_a_warning(cli, news):
    said = cli("secrets", "set", "newz", "TYPO", input="hunter1").stderr
    assert "There is no agent 'newz'" in said and "Did you mean 'news'?" in said
    assert "no agent" not in cli("secrets", "list", "news").all
    cli("secrets", "unset", "newz", "TYPO")


@pytest.mark.parametrize("owner", ["later", "--shared"])
def test_secrets_are_set_listed_and_unset(cli, owner):
    def names():
        listed = cli("secrets", "list", owner, "--json")
        assert "hunter" not in listed.all
        return [secret["name"] for secret in printed(listed)["secrets"]]

    assert "2 lines" in cli("secrets", "set", owner, "A", "B", input="hunter1", code=2).stderr
    assert "empty" in cli("secrets", "set", owner, "A", "B", input="hunter1\n\n", code=1).stderr
    assert names() == []
    cli("secrets", "set", owner, "A", "B", input="hunter1\r\nhunter2\r\n")
    cli("secrets", "set", owner, "C=hunter=3", "--from-argv")
    assert names() == ["A", "B", "C"]
    cli("secrets", "unset", owner, "A", "C")
    assert names() == ["B"]


@pytest.mark.parametrize(
    "words",
    [
        ["set", "news", "KEY=hunter2"],
        ["set", "KEY=hunter2"],
        ["set", "KEY=hunter2", "B=hunter2", "--from-argv"],
        ["set", "news", "KEY", "hunter2!"],
        ["unset", "news", "KEY=hunter2"],
    ],
)
def test_a_value_on_the_command_line_is_refused_and_not_repeated(cli, words):
    assert "hunter2" not in cli("secrets", *words, code=2).all


@pytest.mark.parametrize(
    "words",
    [
        ["deploy", "--dir", ".", "--git", "/x"],
        ["deploy", "--ref", "main"],
        ["delete", "news/", "--yes"],
        ["deployment", "news", "--log", "1", "--gate"],
        ["secrets", "list"],
    ],
)
def test_wrong_usage_exits_with_2(cli, words):
    assert cli(*words, code=2).stderr.startswith("Error: ")


def test_prod_takes_the_client_commands_to_the_saved_server(cli, news, scripted):
    prod = ["--prod", "--slug", "news"]
    assert printed(cli("call", "edition", *prod))["result"] == "second"
    scripted.add(call("refund"), say("Refunded."))
    parked = cli("run", "-m", "Refund me", *prod, code=1)
    session, [approval] = printed(parked)["sessionId"], printed(parked)["approvals"]
    assert f"approve {approval['callId']} --prod --slug news" in parked.stderr
    assert cli("approvals", "approve", approval["callId"], *prod).stdout == "Refunded.\n"
    scripted.verify()
    scripted.reset()
    assert session in cli("sessions", *prod).stdout and session in cli("cost", *prod).stdout
    assert "Refunded." in cli("chat", "--session", session, *prod).all


def test_logs_are_followed_as_text(cli, news, tmp_path):
    env = {"AGENTSERVE_CONFIG_DIR": str(tmp_path / "config")}
    with started("logs", "news", "--follow", "--json", "--limit", 1, env=env) as follower:
        latest = json.loads(follower.stdout.readline())
        ok(news.call("edition"))
        assert json.loads(follower.stdout.readline())["id"] > latest["id"]
        follower.send_signal(signal.SIGINT)
        assert follower.wait(30) == 0
    assert "asked\\x1b[2J" in cli("logs", "--prod", "--slug", "news").stdout


def test_a_changed_package_goes_live_like_any_other_change(cli, operator, tmp_path):
    def deploy(version):
        make_wheel(operator.wheels, "gadget", version)
        files = INSTRUCTIONS | tool("version", "gadget.VERSION", "import gadget")
        folder = write(tmp_path / "lab", files | {"requirements.txt": f"gadget=={version}\n"})
        return cli("deploy", "--dir", folder)

    def serving():
        return printed(cli("call", "version", "--prod", "--slug", "lab"))["result"]

    deploy("1.0")
    assert serving() == "1.0"
    assert "Generation 2 of lab is live." in deploy("2.0").stdout
    assert serving() == "2.0"
