"""The routes that read and change one repository of the stand-in."""

import base64
import hashlib

from tests.channels_app.github.api_rules import (
    APP,
    BOT,
    Refusal,
    checked,
    ids,
    invalid,
    listed,
    route,
    user,
)

MAX_LISTED_FILES, MAX_DIFF_FILES, MAX_DIFF_LINES = 3000, 300, 20_000
REACTIONS = {"+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes"}


class RepositoryRoutes:
    """The API's half of `Repository`, which holds the data."""

    def _made(self, by, **fields):
        made = {
            "id": next(ids),
            "user": user(by),
            "created_at": self.now(),
            "updated_at": self.now(),
        }
        return made | {"html_url": f"https://github.example/{self.name}/{made['id']}"} | fields

    def _thread(self, number, pull=False):
        if int(number) not in (self.files if pull else self.threads):
            raise Refusal(404, "Not Found")
        return self.threads[int(number)]

    def _on(self, posts, number):
        self._thread(number)
        places = (f"{self.url}/issues/{number}", f"{self.url}/pulls/{number}")
        return [p for p in posts if p.get("issue_url", p.get("pull_request_url")) in places]

    @route("GET", "", "metadata")
    def describe(self, request):
        return self.record | {"permissions": {"push": True}, "temp_clone_token": "CLONE-TOKEN"}

    @route("GET", "/collaborators/([^/]+)/permission", "metadata")
    def permission(self, request, login):
        if login == "Copilot":
            raise Refusal(404, "Copilot is not a user")
        return {"permission": self.roles.get(login, "read"), "user": user(login)}

    @route("GET", "/contents/(.+)", "contents")
    def content(self, request, path):
        """Only the raw media type is served."""
        key = request.query.get("ref", "main").removeprefix("refs/heads/"), path
        if key not in self.contents or "raw" not in request.headers["Accept"]:
            raise Refusal(404, "Not Found")
        return self.contents[key]

    @route("POST", "/git/(blob|tree|commit)s", "contents")
    def add_git_object(self, request, kind):
        made = request.body
        if kind == "blob":
            text = made["content"]
            made = base64.b64decode(text) if made.get("encoding") == "base64" else text.encode()
        elif kind == "tree":
            made = {each["path"]: self._git_object("blob", each["sha"]) for each in made["tree"]}
        else:
            made = made | {"tree": self._git_object("tree", made["tree"])}
        self.git_objects[kind, sha := hashlib.sha1(repr(made).encode()).hexdigest()] = made
        return {"sha": sha}

    @route("POST", "/git/refs", "contents")
    def add_ref(self, request):
        ref, sha = request.body["ref"], request.body["sha"]
        if not ref.startswith("refs/") or ref.count("/") < 2:
            raise Refusal(422, f"{ref} is not a valid ref name.")
        if ref in self.refs:
            raise Refusal(422, "Reference already exists")
        self._git_object("commit", sha)
        self.refs[ref] = sha
        return {"ref": ref, "object": {"type": "commit", "sha": sha}}

    def _git_object(self, kind, sha):
        if (kind, sha) not in self.git_objects:
            raise Refusal(422, "Object does not exist")
        return self.git_objects[kind, sha]

    @route("GET", "/codeowners/errors", "contents")
    def faults_of_codeowners(self, request):
        return {"errors": self.codeowners_errors}

    @route("GET", "/pulls", "pull_requests")
    def pulls(self, request):
        state, counts = request.query.get("state", "open"), ("additions", "deletions")
        pulls = (self.threads[n] for n in self.files if state in ("all", self.threads[n]["state"]))
        brief = [{k: v for k, v in p.items() if k not in (*counts, "changed_files")} for p in pulls]
        self.after_listing_pulls()
        return listed(brief, request)

    @route("GET", r"/pulls/(\d+)", "pull_requests")
    def pull(self, request, number):
        pull = self._thread(number, pull=True)
        if "diff" not in request.headers["Accept"]:
            return pull
        if pull["changed_files"] > MAX_DIFF_FILES:
            raise Refusal(406, "Sorry, the diff exceeded the maximum number of files (300).")
        if pull["additions"] + pull["deletions"] > MAX_DIFF_LINES:
            raise Refusal(406, "Sorry, the diff exceeded the maximum number of lines (20000)")
        return "".join(
            "diff --git a/{0} b/{0}\n{1}\n".format(file["filename"], file.get("patch", ""))
            for file in self.files[int(number)]
        )

    @route("GET", r"/pulls/(\d+)/files", "pull_requests")
    def pull_files(self, request, number):
        return self.files[self._thread(number, pull=True)["number"]][:MAX_LISTED_FILES]

    @route("GET", "/issues", "issues")
    def issues(self, request):
        state = request.query.get("state", "open")
        every = [self.issue(request, number) for number in self.threads]
        return listed([each for each in every if state in ("all", each["state"])], request)

    @route("GET", "/issues/events", "issues", "pull_requests")
    def issue_events(self, request):
        return [each | {"issue": self.issue(None, each["number"])} for each in self.events[::-1]]

    @route("GET", r"/issues/(\d+)", "issues", "pull_requests")
    def issue(self, request, number):
        thread = {k: v for k, v in self._thread(number).items() if k not in ("head", "base")}
        link = {"pull_request": {"url": f"{self.url}/pulls/{number}"}}
        return thread | (link if int(number) in self.files else {})

    @route("GET", "/(issues|pulls)/comments", "issues", "pull_requests")
    def every_comment(self, request, kind):
        return listed(self.comments if kind == "issues" else self.line_comments, request)

    @route("GET", r"/(issues|pulls)/(\d+)/comments", "issues", "pull_requests")
    def comments_on(self, request, kind, number):
        return self._on(self.every_comment(request, kind), number)

    @route("POST", r"/issues/(\d+)/comments", "issues", "pull_requests")
    def add_comment(self, request, number):
        number, body = self._thread(number)["number"], checked(request.body["body"])
        if self.threads[number].get("locked"):
            raise Refusal(403, "Unable to create comment because issue is locked.")
        return self.say(number, body, request.actor["login"])["comment"]

    @route("PATCH", r"/issues/comments/(\d+)", "issues", "pull_requests")
    def edit_comment(self, request, id):
        if not (comment := next((c for c in self.comments if c["id"] == int(id)), None)):
            raise Refusal(404, "Not Found")
        comment |= {"body": checked(request.body["body"]), "updated_at": self.now()}
        return comment

    @route("POST", r"/pulls/(\d+)/comments/(\d+)/replies", "pull_requests")
    def add_reply(self, request, number, to):
        if not any(c["id"] == int(to) and "in_reply_to_id" not in c for c in self.line_comments):
            raise Refusal(404, "Parent comment not found")
        body, by = checked(request.body["body"]), request.actor["login"]
        return self.say(int(number), body, by, in_reply_to_id=int(to))["comment"]

    @route("GET", r"/pulls/(\d+)/reviews", "pull_requests")
    def reviews_of(self, request, number):
        return self._on(self.reviews, number)

    @route("POST", r"/pulls/(\d+)/reviews", "pull_requests")
    def add_review(self, request, number):
        pull, body = self._thread(number, pull=True), request.body
        if body["event"] != "COMMENT" and pull["user"] == request.actor:
            raise Refusal(422, "Unprocessable Entity", ["Can not approve your own pull request"])
        lines = body.get("comments", [])
        if {each["path"] for each in lines} - {f["filename"] for f in self.files[int(number)]}:
            raise Refusal(422, "Unprocessable Entity", ["Path could not be resolved"])
        states = {"APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED"}
        review = self._made(
            request.actor["login"], body=checked(body["body"]), submitted_at=self.now()
        )
        review["state"] = states.get(body["event"], "COMMENTED")
        review["commit_id"] = body.get("commit_id", pull["head"]["sha"])
        self.reviews.append(review | {"pull_request_url": f"{self.url}/pulls/{number}"})
        self.change(int(number))
        for each in lines:
            self.say(int(number), by=request.actor["login"], **each)
        return review

    @route("POST", r"/((?:issues|(?:issues|pulls)/comments)/\d+)/reactions", "issues")
    def add_reaction(self, request, subject):
        if (content := request.body["content"]) not in REACTIONS:
            raise invalid("content is not included in the list")
        if (subject, content) not in self.reactions:
            self.reactions.append((subject, content))
        return {"content": content}

    @route("POST", r"/statuses/(\w+)", "statuses")
    def add_status(self, request, sha):
        text = request.body.get("description") or ""
        if len(text) > 140 or max(text, default="") > "\uffff":
            raise invalid("description is too long, or has 4-byte Unicode")
        if request.body["state"] not in ("pending", "success", "failure", "error"):
            raise invalid("state is not included in the list")
        status = self._made(request.actor["login"], sha=sha, creator=request.actor, **request.body)
        self.statuses.append(status)
        return status

    @route("GET", r"/commits/(\w+)/statuses", "statuses")
    def statuses_of(self, request, sha):
        kept = [status for status in reversed(self.statuses) if status["sha"] == sha]
        return [{k: v for k, v in status.items() if k != "sha"} for status in kept]

    @route("GET", r"/commits/(\w+)/pulls", "pull_requests")
    def pulls_of(self, request, sha):
        """GitHub does not tie a commit that is only in a fork to its pull request."""
        pulls = (self.threads[n] for n in self.files.keys() - self.from_forks)
        return [pull for pull in pulls if pull["head"]["sha"] == sha]

    @route("GET", r"/commits/(\w+)/check-(runs|suites)", "checks")
    def checks_of(self, request, sha, kind):
        name, runs = request.query.get("check_name"), getattr(self, f"check_{kind}")
        runs = [run for run in runs if run["head_sha"] == sha and name in (None, run["name"])]
        return {"total_count": len(runs), f"check_{kind}": runs}

    @route("POST", "/check-runs", "checks")
    def add_check_run(self, request):
        run = self._made(BOT["login"], app=APP, conclusion=None, pull_requests=[])
        self.check_runs.append(self._set_check_run(request, run))
        return run

    @route("PATCH", r"/check-runs/(\d+)", "checks")
    def change_check_run(self, request, id):
        return self._set_check_run(request, next(r for r in self.check_runs if r["id"] == int(id)))

    def _set_check_run(self, request, run):
        if request.actor != BOT:
            raise Refusal(403, "You must authenticate via a GitHub App.")
        if len(request.body["output"]["summary"].encode()) > 65_535:
            raise invalid("summary exceeds a maximum bytesize of 65535")
        run |= request.body | ({"status": "completed"} if "conclusion" in request.body else {})
        return run

    @route("GET", "/actions/runs", "actions")
    def runs(self, request):
        sha = request.query.get("head_sha")
        runs = [run for run in reversed(self.workflow_runs) if sha in (None, run["head_sha"])]
        return {"total_count": len(runs), "workflow_runs": runs}
