"""Jira Cloud on loopback: signed webhooks out, and the routes of API 3 that the triager uses."""

import base64
import hmac
import itertools
import json
import re
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import httpx

EMAIL, TOKEN, SECRET = "member@example.com", "jira-api-token-1", "jira-webhook-secret-1"
# The token's owner, who also reports issues and comments in person.
MEMBER = {"accountId": "712020:0001", "displayName": "Member", "accountType": "atlassian"}
PRIORITIES = ("Highest", "High", "Medium", "Low", "Lowest")
MAX_COMMENT_CHARS, PAGE_SIZE, RETRIES = 32_767, 50, 5
_ids = itertools.count(10_000)


class Refusal(Exception):
    """A status and a message."""


def wiki_markup(document):
    """It refuses what is not ADF, or has nodes that the triager has no reason to send."""
    try:
        assert (document["type"], document["version"]) == ("doc", 1) and document["content"]
        paragraphs = []
        for paragraph in document["content"]:
            assert paragraph["type"] == "paragraph"
            paragraphs.append("")
            for node in paragraph["content"]:
                is_break = node == {"type": "hardBreak"}
                assert is_break or (node["type"] == "text" and node["text"])
                paragraphs[-1] += "\n" if is_break else node["text"]
    except (AssertionError, KeyError, TypeError):
        raise Refusal(400, "Comment body is not valid!") from None
    return "\n\n".join(paragraphs)


class Jira(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Api)
        self.url, self.webhook_url = f"http://127.0.0.1:{self.server_port}", None
        self.issues, self.comments, self.changes = {}, {}, {}
        # What befalls the next new comments: "limited", or "lost" once it is made.
        self.faults, self.echoes = [], []

    def deliver(self, event, identifier=None, secret=SECRET, **payload):
        """It tries again, under the same identifier, after the statuses that Jira does."""
        body = json.dumps({"timestamp": int(time.time() * 1000), "webhookEvent": event} | payload)
        signature = hmac.digest(secret.encode(), body.encode(), "sha256").hex()
        headers = {
            "Content-Type": "application/json; charset=UTF-8",
            "X-Atlassian-Webhook-Identifier": identifier or str(uuid.uuid4()),
            "X-Hub-Signature": f"sha256={signature}",
        }
        for retry in range(1, RETRIES + 2):
            answer = httpx.post(
                self.webhook_url, content=body, headers=headers, trust_env=False, timeout=20
            )
            if not (answer.is_server_error or answer.status_code in (408, 409, 425, 429)):
                break
            headers["X-Atlassian-Webhook-Retry"] = str(retry)
        return answer

    def create(self, description="Nobody can pay.", priority="Medium"):
        id = str(next(_ids))
        fields = {"summary": "Checkout fails", "description": description, "labels": ["shop"]}
        fields |= {"priority": {"name": priority}, "reporter": MEMBER}
        self.issues[id] = {"id": id, "key": f"ENG-{id}", "fields": fields}
        self.comments[id], self.changes[id] = [], []
        self.echoes.clear()
        return self.issues[id]

    def prioritise(self, id, name):
        if name not in PRIORITIES:
            raise Refusal(400, f"Priority name '{name}' is not valid")
        self.issues[id]["fields"]["priority"] = {"name": name}
        self.changes[id].append({"items": [{"field": "priority", "toString": name}]})

    def add_comment(self, id, document):
        """Return the fields of its webhook, which has wiki markup and little of the issue."""
        if len(text := wiki_markup(document)) > MAX_COMMENT_CHARS:
            raise Refusal(400, "CONTENT_LIMIT_EXCEEDED")
        comment = {"id": str(next(_ids)), "author": MEMBER, "body": document, "jsdPublic": True}
        self.comments[id].append(comment)
        issue = self.issues[id] | {"fields": {"summary": self.issues[id]["fields"]["summary"]}}
        return {"comment": comment | {"body": text}, "issue": issue}

    def said(self, issue):
        return [wiki_markup(comment["body"]) for comment in self.comments[issue["id"]]]

    def answer(self, method, path, query, body):
        found = re.fullmatch(r"/rest/api/3/issue/(\d+)(/comment)?", path)
        if not (found and (id := found[1]) in self.issues):
            raise Refusal(404, "Issue does not exist or you do not have permission to see it.")
        match method, found[2]:
            case "GET", None:
                log = {"changelog": {"histories": self.changes[id]}}
                return 200, self.issues[id] | (log if query.get("expand") == "changelog" else {})
            case "PUT", None:
                return 204, self.prioritise(id, body["fields"]["priority"]["name"])
            case "GET", _:
                start, every = int(query.get("startAt", 0)), self.comments[id]
                page = {"startAt": start, "maxResults": PAGE_SIZE, "total": len(every)}
                return 200, page | {"comments": every[start : start + PAGE_SIZE]}
        fault = self.faults.pop(0) if self.faults else None
        if fault == "limited":
            raise Refusal(429, "Rate limit exceeded.")
        # Its webhook may well come before the answer does.
        self.echoes.append(self.deliver("comment_created", **self.add_comment(id, body["body"])))
        if fault == "lost":
            raise Refusal(502, "Bad gateway")
        return 201, self.comments[id][-1]


class _Api(BaseHTTPRequestHandler):
    def respond(self):
        url, sent = urlsplit(self.path), self.rfile.read(int(self.headers["Content-Length"] or 0))
        login = base64.b64encode(f"{EMAIL}:{TOKEN}".encode()).decode()
        try:
            if self.headers["Authorization"] != f"Basic {login}":
                raise Refusal(401, "Client must be authenticated to access this resource.")
            query, body = dict(parse_qsl(url.query)), json.loads(sent or "null")
            status, body = self.server.answer(self.command, url.path, query, body)
        except Refusal as refusal:
            status, body = refusal.args[0], {"errorMessages": [refusal.args[1]], "errors": {}}
        self.send_response(status)
        if status == 429:
            self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode() if body else b"")

    do_GET = do_POST = do_PUT = respond
