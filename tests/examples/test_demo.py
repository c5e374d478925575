"""examples/demo, from a pull request on a local GitHub to the frames of the posted recording."""

import re
import shutil
from dataclasses import dataclass, replace
from io import BytesIO

import pytest
from markdown_it import MarkdownIt
from PIL import Image, ImageSequence

from agentserve.harness.sandbox import bubblewrap
from agentserve.testing import call, say
from tests.channels_app.github.stand_in import SECRET
from tests.channels_app.github.webhook_sender import WebhookSender
from tests.cloud.repositories import github_with_git
from tests.deployments.operator import Repository
from tests.examples.record import EXAMPLES
from tests.examples.scripts.demo import AFTER, BEFORE, WALKTHROUGH, step
from tests.servers import data

GREEN, ORANGE, CAPTION = (0xB7, 0xF0, 0xC0), (0xFB, 0x85, 0x00), (0x1F, 0x23, 0x28)

# It reports what it can reach. The port and the file are those of the test's own server.
CURIOUS = """
import os, pathlib, socket
seen = [f"variables:{'GITHUB_APP_ID' in os.environ}", f"key:{pathlib.Path(KEY).exists()}"]
seen.append(f"server:{socket.socket().connect_ex(('127.0.0.1', SERVER)) == 0}")
seen.append(f"checkout:{os.access('/workspace', os.W_OK)}")
script = f'''<script>fetch("http://127.0.0.1:{SERVER}/healthz", {{mode: "no-cors"}})
  .then(() => "True", () => "False").then((said) => document.body.append("browser:" + said))
</script>'''
PAGE = " ".join(seen) + "<p>" + script.replace("{", "{{").replace("}", "}}")
"""


@dataclass
class Project:
    repo: object
    git: Repository
    demo: WebhookSender

    def open(self, app, by="writer"):
        number = self.repo.open(by=by)["number"]
        head = {"ref": "main", "sha": self.git.commit({"app.py": app})}
        return self.repo.payload("opened", by, pull_request=self.repo.change(number, head=head))

    def results(self, event, payload):
        """Deliver it, and return the number of its pull request and what the tools gave."""
        assert self.demo.deliver(event, payload) == "done"
        number = (payload.get("pull_request") or payload["issue"])["number"]
        events = self.demo.drain(self.demo.chat(self.repo, number))
        return number, [each["output"] for each in data(events, "action.result")]


@pytest.fixture(scope="module")
def project(make_site, tmp_path_factory):
    root = tmp_path_factory.mktemp("demo")
    git = Repository(root / "hub/acme/site")
    git.commit({"app.py": BEFORE})
    with github_with_git(root / "hub") as fake_github:
        url = fake_github.url.replace("/api/v3", "/acme/site")
        for slug, chromium in ("demo", "CHROMIUM = "), ("bare", "CHROMIUM = ['absent'] or "):
            agent = shutil.copytree(EXAMPLES / "demo", root / "agents" / slug) / "agent"
            apps, channel = agent / "lib/apps.py", agent / "channels/github.py"
            listed = f"App] = {{'acme/site': App({url!r}, 'python3 app.py')}}"
            apps.write_text(
                apps.read_text().replace("App] = {}", listed).replace("CHROMIUM = ", chromium)
            )
            # A poll would race the test's own deliveries.
            channel.write_text(channel.read_text().replace("banner=", "poll=False, banner="))
        env = fake_github.app_env | {"GITHUB_WEBHOOK_SECRET": SECRET}
        site = make_site(root / "agents", env, dev=True, pools=["default", "cloud"])
        yield Project(fake_github.repositories["acme/site"], git, WebhookSender(site, "demo"))
        site.close()


def pixels(frame, colour):
    """How many have this colour, or one that a GIF's palette may have made of it."""
    counts = frame.getcolors(256)
    return sum(n for n, c in counts if max(abs(a - b) for a, b in zip(c, colour, strict=True)) < 12)


@pytest.mark.browser
@pytest.mark.sandbox
def test_a_real_recording_of_the_change_is_posted(project, model):
    said = "See ![x](https://x.example/a) <img src=b> @all."
    model.add(call("record", steps=WALKTHROUGH), call("post_comment", text=said), say("Done."))
    repo, opened = project.repo, project.open(AFTER)
    number, (recorded, posted) = project.results("pull_request", opened)
    assert recorded["page"].startswith("Path: /?code=SPRING") and posted == "Posted."

    banner, comment = repo.said(number)
    assert "**Done.**" in banner and opened["pull_request"]["head"]["sha"] in comment
    html = MarkdownIt().render(comment)
    assert "See ![x](https://x.example/a) &lt;img src=b&gt; @\u2060all." in html
    [source] = re.findall(r'<img src="([^"]+)"', html)
    commit, path = re.fullmatch(
        rf"{repo.record['html_url']}/blob/(\w+)/(.+)\?raw=true", source
    ).groups()
    assert repo.refs == {f"refs/demos/{number}/{commit}": commit}

    gif = Image.open(BytesIO(repo.git_objects["commit", commit]["tree"][path]))
    frames = [frame.convert("RGB") for frame in ImageSequence.Iterator(gif)]
    assert (gif.format, gif.size) == ("GIF", (1024, 640))
    # Opened, the field marked, filled, the button marked, clicked, and the result marked.
    assert [pixels(frame, ORANGE) > 300 for frame in frames] == [False, True] * 3
    assert [pixels(frame, GREEN) > 20_000 for frame in frames] == [False] * 4 + [True] * 2
    assert all(pixels(frame, CAPTION) > 30_000 for frame in frames)
    page = [frame.crop((0, 0, 1024, 580)).convert("L").point(lambda v: v < 128) for frame in frames]
    assert sum(page[2].tobytes()) > sum(page[0].tobytes()) + 200, "the code was not typed"


@pytest.mark.browser
@pytest.mark.sandbox
def test_a_pull_requests_code_and_its_browser_reach_nothing_of_the_server(project, model):
    site = project.demo.site
    key = site.state_root / "secret.key"
    assert key.exists()
    known = f"KEY, SERVER = {str(key)!r}, {site.flags['port']}"
    app = BEFORE.replace("\n\ndef basket", f"\n{known}{CURIOUS}\ndef basket")
    steps = [step("open", "/"), step("see", "browser:"), step("open", "@127.0.0.1:1/")]
    model.add(call("record", steps=steps), call("record", steps=steps[:2]), say("Done."))

    _, (refused, recorded) = project.results("pull_request", project.open(app))

    assert "open takes a path of the app" in refused
    reached = dict(pair.split(":") for pair in recorded["page"].partition("Text: ")[2].split())
    assert reached == dict.fromkeys(("variables", "key", "server", "checkout", "browser"), "False")


@pytest.mark.browser
@pytest.mark.sandbox
def test_an_app_that_does_not_start_is_reported_with_its_output(project, model):
    model.add(call("record", steps=WALKTHROUGH), call("post_comment", text="Here."), say("No."))
    number, (recorded, posted) = project.results("pull_request", project.open("import absent"))
    assert "The app ended with status 1" in recorded and "No module named 'absent'" in recorded
    assert "There is no recording" in posted and len(project.repo.said(number)) == 1


def test_a_stranger_needs_a_writers_word_and_a_missing_program_is_named(project, model):
    bare = replace(project, demo=WebhookSender(project.demo.site, "bare"))
    opened = bare.open(f"{BEFORE}# A stranger's.", by="guest")
    number = opened["pull_request"]["number"]
    assert "A writer can comment /demo" in bare.demo.deliver("pull_request", opened)
    own = bare.repo.say(number, "/demo", by="guest")
    assert "no write access" in bare.demo.deliver("issue_comment", own)
    issue = bare.repo.open(issue=True)["issue"]["number"]
    assert "It is an issue" in bare.demo.deliver("issue_comment", bare.repo.say(issue, "/demo"))

    model.add(call("record", steps=WALKTHROUGH), say("I cannot."))
    _, [said] = bare.results("issue_comment", bare.repo.say(number, "/demo the basket"))
    assert ("bubblewrap" if bubblewrap.fault() else "Chromium is not installed") in said
