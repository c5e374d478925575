"""What a cloud session works in, and how its tools push."""

import json

from agentserve.testing import call, calls, say
from tests.cloud.repositories import LOGIN
from tests.servers import Chat, data, error_of, ok
from tests.sessions.scripted_agents import field, parked, replies, settled, statuses

DONE = say("Done.")
RAISE_PRICE = call("edit", path="app.py", old_text="price = 1", new_text="price = 2")


def start(scripts, agent, name, *steps, **fields):
    scripts.plan(name, *steps)
    return agent.start(name, **fields)


def outputs(events):
    return field(events, "action.result", "output")


def test_edits_outlast_an_approval_and_are_pushed_with_no_hook_of_the_checkout_run(
    cloud_site, repositories, scripts, tmp_path
):
    # With no bubblewrap the agent's commands can reach the server, so approving takes a token.
    token = cloud_site.create_token("lead", "chat", "approve", "tools")
    cloud_agent = cloud_site.agent("smith", token)
    ran = tmp_path / "ran"
    # What a build or a careless command may well leave in a checkout.
    prepare = f"""
        printf '#!/bin/sh\\ntouch {ran}\\n' > .git/trap; chmod +x .git/trap
        git log --format=%s; git branch --show-current; git status --short; echo $STAGE
        mkdir -p .git/hooks; cp .git/trap .git/hooks/pre-push; cp .git/trap .git/hooks/pre-commit
        git init -q nested
        git -C nested -c user.name=a -c user.email=a@b commit -qm a --allow-empty
        git config filter.x.clean 'touch {ran}'; git config core.fsmonitor 'touch {ran}'
        git config remote.origin.url /nowhere; echo '* filter=x' > .gitattributes
        rm docs/a.md; echo noise > build.log
    """
    steps = RAISE_PRICE, call("shell", command=prepare), call("push", message="Raise it"), DONE
    cloud, files = repositories.branch("fix/price"), {"event.json": "{}"}
    chat = start(scripts, cloud_agent, "push", *steps, cloud=cloud, workspaceFiles=files)
    [call_id] = parked(chat)
    before = repositories.repo.git("rev-parse", "fix/price")
    ok(chat.decide(call_id, "approve"))
    events = settled(chat)

    _, shown, commit = outputs(events)
    assert shown.split("\n")[:5] == ["Change", "Change", "fix/price", " M app.py", "ci"]
    assert repositories.repo.git("log", "-1", "--format=%H %P %an %s", "fix/price") == (
        f"{commit} {before} smith Raise it"
    )
    changed = repositories.repo.git("diff", "--name-status", before, commit)
    assert changed.splitlines() == ["A\t.gitattributes", "M\tapp.py", "D\tdocs/a.md"]
    assert not ran.exists()
    assert events[0]["data"]["cloud"] == {
        "repos": [{"url": str(repositories.repo.path), "ref": "fix/price"}]
    }
    assert len(data(events, "turn.progress")) == 1
    assert "a Git checkout of the repository shop, at fix/price" in (
        scripts.requests("push")[0].instructions
    )
    # Nothing has changed since, so the same call adds no second commit.
    again = ok(cloud_agent.call("push", {"message": "Raise it"}, sessionId=chat.id))
    assert (again["isError"], again["result"]) == (False, None)


def test_a_push_never_overwrites_and_an_update_keeps_the_edits(cloud_agent, repositories, scripts):
    status = call("shell", command="git status --short; git log -1 --format=%s")
    steps = RAISE_PRICE, DONE, status, DONE
    chat = start(scripts, cloud_agent, "moved", *steps, cloud=repositories.branch("moved"))
    settled(chat)

    def tool(name, **input):
        return ok(cloud_agent.call(name, input, sessionId=chat.id))["result"]

    repositories.branch("moved", {"docs/a.md": "Theirs\n"})
    assert "has commits that the checkout lacks" in tool("push", message="Trusted")
    assert "not the name of a branch" in tool("push", message="Trusted", branch="--force")
    updated = tool("refresh")
    assert updated["commit"] == repositories.repo.git("rev-parse", "moved")
    assert "+price = 2" in updated["diff"] and "Theirs" not in updated["diff"]
    assert tool("push", message="Trusted") == repositories.repo.git("rev-parse", "moved")
    assert repositories.repo.git("show", "moved:docs/a.md", "moved:app.py") == "Theirs\nprice = 2"

    tool("edit", path="app.py", old_text="2", new_text="3")
    repositories.branch("moved", {"app.py": "price = 4\n"})
    assert "edited here and upstream too" in tool("refresh")
    fork = chat.fork(len(chat.events()) - 1, message="And now?")
    assert outputs(settled(fork))[-1] == " M app.py\nTrusted\n"


def test_an_exact_push_needs_the_same_files_and_the_branch_where_it_was(
    cloud_agent, repositories, scripts
):
    chat = start(
        scripts, cloud_agent, "exact", RAISE_PRICE, DONE, cloud=repositories.branch("exact")
    )
    settled(chat)
    git, head = repositories.repo.git, repositories.repo.git("rev-parse", "exact")
    patch = ok(cloud_agent.call("refresh", sessionId=chat.id))["result"]["diff"]

    def push(patch):
        input = {"message": "Trusted", "branch": "exact", "exactly": patch}
        return ok(cloud_agent.call("push", input, sessionId=chat.id))["result"]

    assert "do not match" in push(patch.replace("price = 2", "price = 3"))
    # A plain push would bring back the commit that was dropped, and the deleted branch.
    git("branch", "--force", "exact", "main")
    assert f"is not at {head[:12]}" in push(patch)
    git("branch", "--delete", "exact")
    assert f"is not at {head[:12]}" in push(patch)
    git("branch", "exact", head)
    assert push(patch) == git("rev-parse", "exact") != head


def test_a_session_may_choose_only_among_the_agents_repositories(
    cloud_site, cloud_agent, repositories, scripts
):
    url = str(repositories.repo.path)
    for cloud, cause in [
        ({"repos": [{"url": str(repositories.private.path)}]}, f"It lists: {url}"),
        ({"repos": [{"url": "ext::sh -c id"}]}, "is not a Git URL"),
        ({"repos": [{"url": url, "ref": "--upload-pack=id"}]}, "is not the name of a branch"),
        ({"repos": [{"url": url, "ref": "main:refs/heads/x"}]}, "is not the name of a branch"),
        ({"repos": [{"url": url}, {"url": url + "/"}]}, "twice"),
        ({"repos": [{"url": url, "secret": "GIT_LOGIN"}]}, "cloud.repos.0.secret: Unknown field"),
        ({"env": {"PATH": "."}}, "cloud.env: Unknown field"),
    ]:
        refused = cloud_agent.post("/session", json={"message": "Hi", "cloud": cloud})
        assert error_of(refused) == (400, "invalid_request") and cause in refused.text
    local = cloud_site.agent("clerk").post("/session", json={"message": "Hi", "cloud": {}})
    assert error_of(local) == (400, "invalid_request") and "does not have runtime" in local.text

    pull = {"message": "channel", "branch": "topic"}
    foreign = cloud_agent.post("/channels/pulls/opened", json=pull | {"url": "/elsewhere"})
    assert error_of(foreign) == (400, "invalid_request") and "does not list" in foreign.text
    repositories.branch("topic")
    scripts.plan("channel", call("read", path="branch.txt"), DONE)
    answer = ok(cloud_agent.post("/channels/pulls/opened", json=pull))
    assert answer["text"] == "Done." and "topic" in outputs(Chat(cloud_agent, answer).events())[0]


def test_a_failed_checkout_fails_the_turn_with_the_cause_and_the_next_turn_tries_again(
    cloud_agent, repositories, scripts
):
    cloud = {"repos": [{"url": str(repositories.repo.path), "ref": "late"}]}
    chat = start(scripts, cloud_agent, "late", call("read", path="branch.txt"), DONE, cloud=cloud)
    [failure] = data(settled(chat), "turn.failed")
    assert failure["code"] == "checkout_failed"
    assert "couldn't find remote ref late" in failure["message"]

    repositories.branch("late")
    assert statuses(settled(chat.send("Again"))) == ["completed"]


def test_a_tag_or_a_shortened_commit_is_checked_out_and_is_no_place_to_push_to(
    cloud_agent, repositories, scripts
):
    repositories.branch("released")
    repositories.repo.git("tag", "--annotate", "--message=One", "v1", "released")
    commit = repositories.repo.git("rev-parse", "--short", "released")
    repositories.branch("released", {"branch.txt": "later"})
    steps = calls(call("read", path="branch.txt"), call("push", message="Trusted")), DONE
    chats = [
        start(
            scripts,
            cloud_agent,
            ref,
            *steps,
            cloud={"repos": [{"url": str(repositories.repo.path), "ref": ref}]},
        )
        for ref in ("v1", commit)
    ]

    for read, pushed in (outputs(settled(chat)) for chat in chats):
        assert "released" in read and "needs a branch=" in pushed


def test_private_repositories_open_with_a_secret_or_the_app_and_no_credential_is_kept(
    cloud_site, repositories, scripts
):
    reads = calls(call("read", path="keys/key.txt"), call("read", path="site/index.html"))
    edit = call("edit", path="site/index.html", old_text="hosted", new_text="changed")
    pushes = [
        call("push", message="Trusted", **more)
        for more in ({}, {"repo": "site"}, {"repo": "site", "branch": "new"})
    ]
    events = settled(
        start(scripts, cloud_site.agent("vault"), "private", reads, edit, *pushes, DONE)
    )

    assert replies(events) == ["Done."]
    assert statuses(events) == ["completed"] * 3 + ["failed"] * 2 + ["completed"]
    assert "keys, site" in outputs(events)[3] and "needs a branch=" in outputs(events)[4]
    assert repositories.hosted.git("show", "new:index.html") == "changed"
    kept = [cloud_site.server.log.encode(), json.dumps(events).encode()]
    for folder in ("workspaces/vault", "cache/repos/vault"):
        kept += [p.read_bytes() for p in (cloud_site.state_root / folder).rglob("*") if p.is_file()]
    for secret in (LOGIN.partition(":")[2], *repositories.fake_github.minted):
        assert not any(secret.encode() in each for each in kept)
