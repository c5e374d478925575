"""One repository of the stand-in: its data, and what people do in it."""

import hashlib
import time

from tests.channels_app.github.api_rules import (
    BOT,
    ids,
    user,
)
from tests.channels_app.github.repository_routes import RepositoryRoutes


def changed(name, lines=1, patch=True):
    file = {"filename": name, "status": "modified", "additions": lines, "deletions": 0}
    text = f"@@ -0,0 +1,{lines} @@\n" + "\n".join(f"+line {n}" for n in range(lines))
    return file | {"changes": lines} | ({"patch": text} if patch else {})


class Repository(RepositoryRoutes):
    """`open`, `push` and `say` act as a person would, and return the webhook's payload."""

    def __init__(self, name, api_url):
        self.name, self.id, self.url = name, next(ids), f"{api_url}/repos/{name}"
        self.record = {"id": self.id, "full_name": name, "private": False, "url": self.url}
        self.record["html_url"] = f"https://github.example/{name}"
        self.git_objects, self.refs = {}, {}
        self.ahead, self.events = 0, []
        self.roles = {"owner": "admin", "writer": "write"}
        self.threads, self.files, self.from_forks = {}, {}, set()
        self.after_listing_pulls = lambda: None
        # Text by ref and path, and what GitHub has found wrong with CODEOWNERS.
        self.contents, self.codeowners_errors = {}, []
        self.comments, self.line_comments, self.reviews, self.reactions = [], [], [], []
        self.statuses, self.check_runs, self.check_suites, self.workflow_runs = [], [], [], []

    def now(self):
        """Add seconds to `ahead` to let time pass."""
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + self.ahead))

    def payload(self, action, by="writer", **fields):
        return {"action": action, "repository": self.record, "sender": user(by), **fields}

    def open(self, title="Fix a typo", files=None, by="writer", issue=False, **fields):
        number = len(self.threads) + 1
        thread = self._made(by, number=number, title=title, body=None, state="open", labels=[])
        self.threads[number] = thread = thread | fields
        if issue:
            return self.payload("opened", by, issue=dict(thread))
        thread |= {"draft": False, "base": {"ref": "main", "sha": "0" * 40}} | fields
        return self.push(number, files or [changed("README.md")], by) | {"action": "opened"}

    def push(self, number, files=None, by="writer"):
        self.files[number] = files = files or self.files[number]
        sha = hashlib.sha1(str(next(ids)).encode()).hexdigest()
        counts = {key: sum(file[key] for file in files) for key in ("additions", "deletions")}
        head = {"ref": f"topic-{number}", "sha": sha}
        pull = self.change(number, head=head, changed_files=len(files), **counts)
        return self.payload("synchronize", by, number=number, pull_request=pull)

    def change(self, number, **fields):
        self.threads[number] |= fields | {"updated_at": self.now()}
        return dict(self.threads[number])

    def act(self, number, event, by="writer", **details):
        """Close, reopen or label a thread, or do another thing that is an issue event."""
        states = {"closed": {"state": "closed"}, "reopened": {"state": "open"}}
        thread = self.change(number, **states.get(event, {}))
        self.events.append(self._made(by, event=event, actor=user(by), number=number, **details))
        field = "pull_request" if number in self.files else "issue"
        return self.payload(event, by, **{field: thread}, **details)

    def review(self, number, body, by="writer"):
        review = self._made(by, body=body, state="COMMENTED", submitted_at=self.now())
        self.reviews.append(review | {"pull_request_url": f"{self.url}/pulls/{number}"})
        return self.payload("submitted", by, review=review, pull_request=self.change(number))

    def report(self, number, state, context="ci", by="ci[bot]"):
        sha = self.threads[number]["head"]["sha"]
        self.statuses.append(
            self._made(by, sha=sha, state=state, context=context, creator=user(by))
        )
        return {"repository": self.record, "sender": user(by), **self.statuses[-1]}

    def say(self, number, body, by="writer", **place):
        """With a `path` and a `line`, the comment is on the diff."""
        self.change(number)
        if place:
            comment = self._made(by, body=body, pull_request_url=f"{self.url}/pulls/{number}")
            self.line_comments.append(comment := comment | place)
            return self.payload("created", by, comment=comment, pull_request=self.threads[number])
        comment = self._made(by, body=body, issue_url=f"{self.url}/issues/{number}")
        self.comments.append(comment)
        return self.payload("created", by, comment=comment, issue=self.issue(None, number))

    def finish(self, kind, number, conclusion="failure", name="tests"):
        """CI ends a `check_run`, a `check_suite` or a `workflow_run` on a pull request."""
        head, by = self.threads[number]["head"], "github-actions[bot]"
        run = self._made(by, name=name, status="completed", conclusion=conclusion, external_id="")
        pulls = [] if number in self.from_forks else [{"number": number, "head": head}]
        run |= {"head_sha": head["sha"], "pull_requests": pulls}
        run |= {"app": {"id": 15368, "slug": "github-actions"}, "completed_at": self.now()}
        getattr(self, f"{kind}s").append(run)
        return self.payload("completed", by, **{kind: run})

    def said(self, number):
        return [c["body"] for c in self._on(self.comments, number) if c["user"] == BOT]
