"""Finds what has changed in a repository, for a server that no webhook can reach."""

from collections.abc import Awaitable, Callable, Container
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any

from agentserve.integrations.github import event_names
from agentserve.integrations.github.errors import ignore_status
from agentserve.integrations.github.payloads import RUNS
from agentserve.sdk.github.client import GitHub
from channels_app.github.payload_builder import (
    BuiltPayload,
    Item,
    PayloadBuilder,
    outcome_of,
    results_of,
    time_of,
    without_token,
)

# CI has no listing for a whole repository, so each pull request's head takes a request.
WATCHED_HEADS = 20
# A listing may show an item some time after its own timestamp.
_OVERLAP = timedelta(minutes=5)
TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
_RENAMED = {"convert_to_draft": "converted_to_draft", "renamed": "edited"}
_NOT_LISTED = {"opened", "synchronize", "deleted"}
_DETAILS = ("label", "assignee", "requested_reviewer", "requested_team", "milestone")


class Poll:
    """One look at a repository. Store `cursor` only after what `changes` returned.

    The cursor has a feed for each listing, with its ETags, the time of its newest item and the
    items near that time. A feed's first reading only sets these, so history is not delivered.
    """

    def __init__(
        self, github: GitHub, wants: Callable[[str, str], object], cursor: Item | None
    ) -> None:
        self._github, self._wants = github, wants
        self._before: Item = cursor or {}
        self.cursor: Item = {"feeds": {}}
        self._found: list[tuple[str, str, str, Callable[[], Awaitable[Item]]]] = []

    async def changes(self) -> list[BuiltPayload]:
        """What has happened since the cursor, oldest first."""
        await self._read_repository()
        results = [event for event in (*RUNS, "status") if self._wanted(event)]
        if results or self._wanted("pull_request", "pull_request_review"):
            await self._read_pulls()
        if self._wants("issues", "opened"):
            await self._read_issues()
        if self._wanted("pull_request", "issues", but=_NOT_LISTED):
            await self._read_issue_events()
        for event, path in ("issue_comment", "issues"), ("pull_request_review_comment", "pulls"):
            if self._wants(event, "created"):
                await self._read_comments(event, f"{path}/comments")
        for event in results:
            await self._read_results(event)
        built = []
        for _, name, event, build in sorted(self._found, key=lambda found: found[0]):
            with ignore_status(404, 410):  # Deleted since it was listed.
                built.append(BuiltPayload(f"{self._id}:{event}:{name}", event, await build()))
        return built

    def _wanted(self, *events: str, but: Container[str] = ()) -> bool:
        pairs = ((e, action) for e in events for action in event_names.ACTIONS[e])
        return any(self._wants(event, action) for event, action in pairs if action not in but)

    async def _read_repository(self) -> None:
        etag, record = self._before.get("repository", (None, None))
        answer = await self._github.request("GET", "", etag=etag)
        if answer.status != 304:
            etag, record = answer.headers.get("etag"), without_token(answer.data)
        self.cursor["repository"] = [etag, record]
        self._id, self._rebuild = record["id"], PayloadBuilder(self._github, record)
        # By GitHub's clock, since it is compared with GitHub's timestamps.
        date = answer.headers.get("date")
        self._now = (parsedate_to_datetime(date) if date else datetime.now(UTC)).strftime(
            TIME_FORMAT
        )

    def _feed(self, name: str) -> "Feed":
        feed = Feed(self._github, self._before.get("feeds", {}).get(name), self._now)
        self.cursor["feeds"][name] = feed.state
        return feed

    async def _read_pulls(self) -> None:
        pulls, opened = self._feed("pulls"), self._feed("opened")
        reviews = self._feed("reviews") if self._wants("pull_request_review", "submitted") else None
        # Of the open pull requests, the least recently changed first: the head, and a count of
        # pushes that tells a return to an earlier head from a repeat.
        heads = self.cursor["heads"] = {} if pulls.first else dict(self._before["heads"])
        query: Item = {"sort": "updated", "direction": "desc"}
        changed = await pulls.newest("pulls", "updated_at", state="all", **query)
        if pulls.first:
            changed = await self._github.list("pulls", state="open", **query) + changed
        for pull in reversed(changed):
            number, head, at = pull["number"], pull["head"]["sha"], pull["updated_at"]
            pulls.is_new(str(number), at)
            before, pushes = heads.pop(str(number), (head, 0))
            if pull["state"] == "open":
                heads[str(number)] = [head, pushes + (head != before)]
            if opened.is_new(str(number), pull["created_at"]):
                self._thread_changed(pull["created_at"], number, "pull_request", "opened", number)
            elif head != before:
                name, more = f"{number}:{head}:{pushes}", {"before": before, "after": head}
                self._thread_changed(at, name, "pull_request", "synchronize", number, **more)
            if reviews and at >= reviews.cutoff:
                for review in await self._github.list(f"pulls/{number}/reviews"):
                    self._posted(reviews, "pull_request_review", number, review)

    async def _read_issues(self) -> None:
        feed = self._feed("issues")
        query = {"state": "all", "sort": "created", "direction": "desc"}
        for issue in reversed(await feed.newest("issues", "created_at", **query)):
            number, at = issue["number"], issue["created_at"]
            if feed.is_new(str(number), at) and "pull_request" not in issue:
                self._thread_changed(at, number, "issues", "opened", number)

    async def _read_issue_events(self) -> None:
        feed = self._feed("events")
        for item in reversed(await feed.newest("issues/events", "created_at")):
            at, issue = item["created_at"], item.get("issue")
            if not (feed.is_new(str(item["id"]), at) and issue):
                continue
            event = "pull_request" if "pull_request" in issue else "issues"
            action = _RENAMED.get(item["event"], item["event"])
            if action in event_names.ACTIONS[event]:
                more = {name: item[name] for name in _DETAILS if item.get(name)}
                number, by = issue["number"], item["actor"]
                self._thread_changed(at, item["id"], event, action, number, by=by, **more)

    async def _read_comments(self, event: str, path: str) -> None:
        feed = self._feed(event)
        for item in reversed(
            await feed.newest(path, "created_at", sort="created", direction="desc")
        ):
            url = item.get("issue_url") or item["pull_request_url"]
            self._posted(feed, event, int(url.rpartition("/")[2]), item)

    async def _read_results(self, event: str) -> None:
        feed = self._feed(event)
        watched = list(self.cursor["heads"].items())[-WATCHED_HEADS:]
        for number, (commit, _) in watched:
            for item in await feed.whole(commit, *results_of(event, commit)):
                at, outcome = time_of(event, item), outcome_of(event, item)
                name = f"{item['id']}:{at}"  # A run that is started again keeps its id.
                ended = event == "status" or outcome == "completed"
                if ended and feed.is_new(name, at) and self._wants(event, outcome):
                    build = partial(self._rebuild.result, event, int(number), commit, item)
                    self._found.append((at, name, event, build))

    def _thread_changed(
        self, at: str, name: object, event: str, action: str, number: int, **more: Any
    ) -> None:
        if self._wants(event, action):
            build = partial(self._rebuild.thread, event, action, number, **more)
            self._found.append((at, f"{action}:{name}", event, build))

    def _posted(self, feed: "Feed", event: str, number: int, post: Item) -> None:
        if feed.is_new(name := str(post["id"]), at := time_of(event, post)):
            self._found.append((at, name, event, partial(self._rebuild.post, event, number, post)))


class Feed:
    def __init__(self, github: GitHub, stored: Item | None, now: str) -> None:
        self._github, self.first = github, stored is None
        stored = stored or {"start": now, "newest": now, "seen": {}, "etags": {}}
        earlier = datetime.strptime(stored["newest"], TIME_FORMAT) - _OVERLAP
        self.cutoff: str = max(stored["start"], earlier.strftime(TIME_FORMAT))
        self._etags: dict[str, str] = stored["etags"]
        seen = {name: at for name, at in stored["seen"].items() if at >= self.cutoff}
        self.state: Item = stored | {"seen": seen, "etags": {}}

    def is_new(self, name: str, at: str) -> bool:
        """Note an item, and say whether it is to be delivered."""
        if at < self.cutoff:
            return False
        known, self.state["seen"][name] = name in self.state["seen"], at
        self.state["newest"] = max(self.state["newest"], at)
        return not (known or self.first)

    async def newest(self, path: str, by: str, **query: Any) -> list[Item]:
        """The items of a listing that is sorted by a time, newest first, down to the cutoff."""
        items: list[Item] = []
        etag = self.state["etags"][path] = self._etags.get(path)
        async for page in self._github.pages(path, etag=etag, **query):
            if not items:
                self.state["etags"][path] = page.headers.get("etag")
            items += (recent := [item for item in page.data if item[by] >= self.cutoff])
            if len(recent) < len(page.data):
                break
        return items

    async def whole(self, name: str, path: str, query: Item) -> list[Item]:
        """Every item of a listing, unless it is known to be unchanged."""
        etag = self.state["etags"][name] = self._etags.get(name)
        pages = [page async for page in self._github.pages(path, etag=etag, **query)]
        if pages:
            # The first page's ETag says nothing about a second.
            self.state["etags"][name] = None if pages[1:] else pages[0].headers.get("etag")
        return [item for page in pages for item in page.data]
