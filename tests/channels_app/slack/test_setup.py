"""From a bare agent to a connected one: the commands, and the guided page in the admin."""

import html
import json
import re
from urllib.parse import parse_qs, urlsplit

import pytest
from pydantic import ValidationError

from agentserve import SlackChannel
from agentserve.cli.commands.slack import init
from agentserve.cli.terminal import CliError
from agentserve.deployments.form import AgentForm
from agentserve.loader import load
from agentserve.testing import say
from tests.channels_app.slack.agents import health, write_desk
from tests.channels_app.slack.payloads import SCOPES
from tests.channels_app.slack.web_api import ANN, CYD, FOREIGN
from tests.cli.shell import agentserve, printed
from tests.console.admin.staff import ADD_USERS, AdminClient, words
from tests.servers import eventually

PAGE = "/admin/agents/front/slack/"


def in_link(link):
    return json.loads(parse_qs(urlsplit(link).query)["manifest_json"][0])


def test_init_manifest_and_doctor_lead_to_a_working_app(workspace, tmp_path):
    folder, app = write_desk(tmp_path / "desk", without="channels/"), workspace.neighbour()

    def slack(*args, **options):
        return agentserve("slack", *args, cwd=folder, env=workspace.env, **options)

    told = slack("init", "--approver", CYD, "--env-prefix", "DESK").stderr
    dev = in_link(re.search(r"https://\S+", told)[0])
    assert dev["display_information"]["name"] == "desk (dev)" and "DESK_APP_TOKEN" in told
    for wrong, cause in (
        ({}, "slack.py already exists"),
        ({"approvers": ["@cyd"]}, "--approver: '@cyd' is not a member ID"),
        ({"channel": "../out"}, "--channel: use up to 64"),
    ):
        with pytest.raises(CliError, match=cause):
            init(folder=folder, **wrong)

    prod = printed(slack("manifest"))
    assert prod["display_information"]["name"] == "desk" and prod["settings"]["socket_mode_enabled"]
    assert "channels:read" not in prod["oauth_config"]["scopes"]["bot"]

    app.scopes = set(prod["oauth_config"]["scopes"]["bot"])
    (folder / ".env").write_text("".join(f"{k}={v}\n" for k, v in app.tokens("DESK").items()))
    checks = printed(slack("doctor", "--json"))["checks"]
    assert {check["outcome"] for check in checks} == {"ok"}
    assert checks[-1]["message"] == "It is Cyd."
    assert app.connections == 0 and app.api.messages == []


def test_the_admins_page_connects_an_idle_channel(slack_site, workspace, model):
    idle = eventually(lambda: health(slack_site, "front"))
    assert idle["state"] == "idle" and "SLACK_BOT_TOKEN is not set" in idle["text"]
    assert idle["text"] in slack_site.server.log
    slack_site.run_python(ADD_USERS)
    app, deployer, viewer = (
        workspace.neighbour(),
        AdminClient(slack_site.url),
        AdminClient(slack_site.url),
    )
    slack_site.clients += [deployer, viewer]
    deployer.sign_in("deployer")
    viewer.sign_in("viewer")

    assert idle["text"] in viewer.read(PAGE) and "Save the tokens" not in viewer.read(PAGE)
    assert "SLACK_APP_TOKEN is not set" in words(deployer.submit(f"{PAGE}check/"))
    assert viewer.submit(PAGE, **app.tokens()).status_code == 403
    assert viewer.submit(f"{PAGE}check/").status_code == 403
    assert deployer.get(PAGE, params={"channel": "none"}).status_code == 404
    page = deployer.get(PAGE, params={"env": "dev"}).text
    made = json.loads(html.unescape(re.search('id="manifest"[^>]*>(.*?)</pre>', page, re.S)[1]))
    assert made == in_link(html.unescape(re.search('href="(https:[^"]*new_app[^"]*)', page)[1]))
    assert made["oauth_config"]["scopes"]["bot"] == SCOPES.split()
    assert made["features"]["bot_user"]["display_name"] == "front-dev"

    swapped = deployer.submit(PAGE, SLACK_BOT_TOKEN=app.app_token, SLACK_APP_TOKEN=app.bot_token)
    assert swapped.status_code == 400 and "must start with xoxb-" in words(swapped)
    deployer.submit(PAGE, **workspace.tokens())
    eventually(lambda: "desk/slack has the same app" in health(slack_site, "front")["text"])
    deployer.submit(PAGE, SLACK_BOT_TOKEN="xoxb-mistyped", SLACK_APP_TOKEN=f" {app.app_token}\n")
    eventually(lambda: "invalid_auth" in health(slack_site, "front")["text"])
    assert "Bot token failed" in words(deployer.submit(f"{PAGE}check/"))

    saved = deployer.submit(PAGE, SLACK_BOT_TOKEN=app.bot_token)
    eventually(lambda: "Connected to Slack as @desk" in viewer.read(f"{PAGE}status/"))
    checks = words(deployer.submit(f"{PAGE}check/"))
    assert "Same app ok" in checks and "The app is in #alerts1" in checks and "failed" not in checks
    model.add(say('{"urgent": true}'))
    assert len(app.await_reply(app.mention("Fire!"), '```json\n{\n  "urgent": true\n}\n```')) == 1

    app.app_id = "A0000002"
    assert "the app token to A0000002" in words(deployer.submit(f"{PAGE}check/"))
    app.scopes.remove("im:history")
    where = "--dir", slack_site.path / "front", "--state-root", slack_site.state_root
    env = {name: value for name, value in slack_site.env.items() if value is not None}
    doctor = agentserve("slack", "doctor", *where, env=env, code=1)
    assert "The app lacks im:history" in doctor.stdout
    seen = swapped.text + saved.text + slack_site.server.log + deployer.get(PAGE).text
    assert app.bot_token not in seen and app.app_token not in seen


def test_an_agent_made_in_the_form_can_be_in_slack(tmp_path):
    form = AgentForm(instructions="Help.", model="chat:any", slack=True, slack_approvers=[ANN])
    for name, text in form.files().items():
        (tmp_path / "help" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "help" / name).write_text(text)
    assert load(tmp_path / "help").channels["slack"].settings.approvers == (ANN,)
    with pytest.raises(ValidationError, match="not a member ID"):
        AgentForm(instructions="Help.", slack=True, slack_approvers=['U1"]); exit(["'])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"watch": ["#alerts"]}, "not a channel ID"),
        ({"approvers": [FOREIGN]}, "not a member ID"),
        ({"approvers": ANN}, "write a list"),
        ({"env_prefix": "MY-APP"}, "letters, digits and _"),
        ({"prompts": ["a"] * 5}, "at most 4"),
        ({"debounce": -1}, "greater than or equal to 0"),
    ],
)
def test_a_bad_option_is_refused_with_its_cause(options, message):
    with pytest.raises(ValidationError, match=message):
        SlackChannel(**options)
