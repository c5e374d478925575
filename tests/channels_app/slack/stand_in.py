"""Slack on loopback: the Web API over HTTP, Socket Mode over a WebSocket, and people who type."""

import asyncio
import inspect
import threading
import time
import uuid
from collections import defaultdict
from contextlib import suppress

from aiohttp import web

from tests.channels_app.slack.payloads import SCOPES, change_of, control_state, located
from tests.channels_app.slack.web_api import (
    ANN,
    APP,
    BOT,
    GENERAL,
    METHODS,
    TEAM,
    Malformed,
    Refused,
    WebApi,
)
from tests.servers import eventually

# Time runs faster here: rate limits count over this many seconds, and not over a minute.
MINUTE = 1
RETRY_SECONDS = 1


class Slack:
    def __init__(self):
        self.api = WebApi(self._echo)
        self.scopes = set(SCOPES.split())
        self.app_id = APP
        self.bot_token, self.app_token = f"xoxb-{uuid.uuid4()}", f"xapp-1-{uuid.uuid4()}"
        self._neighbours, self.may_name = [], set()
        self.calls, self.mistakes, self.sockets = [], [], []
        self.acknowledged, self.connections = {}, 0
        self._faults, self._tickets, self._tasks = defaultdict(list), set(), set()
        self._recent, self._barred_until = defaultdict(list), {}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._run(self._start())

    def neighbour(self):
        """Another app in a workspace of its own, whose tokens work at this one's address."""
        self._neighbours.append(Slack())
        return self._neighbours[-1]

    def tokens(self, prefix="SLACK"):
        return {f"{prefix}_BOT_TOKEN": self.bot_token, f"{prefix}_APP_TOKEN": self.app_token}

    @property
    def env(self):
        """What sends a process here. slack-sdk would use a proxy even for loopback."""
        proxies = ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy")
        return dict.fromkeys(proxies, "") | {"AGENTSERVE_SLACK_API_URL": self.url}

    def close(self):
        for neighbour in self._neighbours:
            neighbour.close()
        self.drop()
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def say(self, text, channel=GENERAL, user=ANN, thread=None, files=(), **extra):
        """Someone writes. A mention outside a direct message comes as two events."""
        message = self.api.add(channel, user, text, thread and thread.ts, files=list(files))
        self.deliver(message, **extra)
        return message

    def mention(self, text, **where):
        return self.say(f"<@{BOT}> {text}", **where)

    def deliver(self, message, attempt=0, **extra):
        event = located(message, message.wire() | extra)
        if f"<@{BOT}>" in f"{message.text} {event.get('blocks')}" and message.channel[0] != "D":
            mention = {name: value for name, value in event.items() if name != "channel_type"}
            self.event(mention | {"type": "app_mention"}, attempt)
        self.event(event, attempt)

    def edit(self, message, text):
        before, message.text = message.wire(), text
        after = message.wire() | {"edited": {"user": message.user, "ts": f"{time.time():.6f}"}}
        self.event(change_of(message, "message_changed", message=after, previous_message=before))

    def delete(self, message):
        self.api.messages.remove(message)
        gone = {"deleted_ts": message.ts, "previous_message": message.wire()}
        self.event(change_of(message, "message_deleted", **gone))

    def press(self, card, label, user=ANN, button=None):
        action = (button or card.buttons[label]) | {"action_ts": f"{time.time():.6f}"}
        self.api.triggers.add(trigger := uuid.uuid4().hex)
        payload = {
            "type": "block_actions",
            "trigger_id": trigger,
            "token": "verification-token",
            "api_app_id": APP,
            "team": {"id": TEAM},
            "user": {"id": user, "team_id": TEAM},
            "channel": {"id": card.channel},
            "container": {"type": "message", "message_ts": card.ts, "channel_id": card.channel},
            "message": card.wire(),
            "response_url": f"{self.url}respond/secret-path",
            "actions": [action],
        }
        self._await_ack(self._send("interactive", payload))
        return trigger

    def open_dialog(self, card, label, user):
        trigger = self.press(card, label, user)
        return eventually(lambda: self.api.views.get(trigger))

    def submit(self, view, user, **entries):
        """Fill a dialog's inputs by their labels, and return the errors shown at each label."""
        inputs = {b["block_id"]: b for b in view["blocks"] if b["type"] == "input"}
        labels = {block_id: block["label"]["text"] for block_id, block in inputs.items()}
        assert entries.keys() <= set(labels.values())
        values = {
            block_id: control_state(block["element"], entries.get(labels[block_id]))
            for block_id, block in inputs.items()
        }
        payload = {"type": "view_submission", "user": {"id": user, "team_id": TEAM}}
        payload["view"] = view | {"state": {"values": values}}
        self._await_ack(envelope_id := self._send("interactive", payload))
        answer = self.acknowledged[envelope_id] or {"response_action": "errors", "errors": {}}
        assert answer["response_action"] == "errors"
        return {labels[block_id]: words for block_id, words in answer["errors"].items()}

    def event(self, event, attempt=0, wait=True):
        payload = {"type": "event_callback", "token": "verification-token", "event": event}
        payload |= {"team_id": TEAM, "api_app_id": APP, "event_id": f"Ev{uuid.uuid4().hex[:10]}"}
        envelope_id = self._send("events_api", payload, attempt)
        return self._await_ack(envelope_id) if wait else envelope_id

    def replies(self, root):
        return [m for m in self.api.messages if m.thread_ts == root.ts and m.user == BOT]

    def shown(self, root):
        return [message.shown for message in self.replies(root)]

    def await_reply(self, root, *texts):
        """Wait until the app has ended a thread with these messages. Return all that it said."""

        def rests():
            return self.status(root) == "active" and not any(
                m.streaming for m in self.replies(root)
            )

        with suppress(AssertionError):
            eventually(lambda: self.shown(root)[-len(texts) :] == list(texts) and rests())
        assert self.shown(root)[-len(texts) :] == list(texts) and rests()
        return self.shown(root)

    def await_cards(self, root, count=1):
        def cards():
            return [message for message in self.replies(root) if message.buttons]

        eventually(lambda: len(cards()) == count and self.status(root) == "suspended")
        return cards()

    def status(self, root):
        return [None, *(status for ts, status in self.api.statuses if ts == root.ts)][-1]

    def whispered(self, root):
        return [(m.user, m.text) for m in self.api.whispers if m.thread_ts == root.ts]

    def fail(self, method, *faults):
        """Spoil a method's next calls. A fault is an error's name, an HTTP status, `"lost"` (it
        is done, and the connection drops) or an event (it is done, and answered once that is set).
        """
        self._faults[method] += faults

    def expire_streams(self):
        for message in self.api.messages:
            message.streaming = False

    def disconnect(self, reason="refresh_requested"):
        for socket in self.sockets.copy():
            self._run(socket.send_json({"type": "disconnect", "reason": reason}))

    def drop(self):
        for socket in self.sockets.copy():
            self._run(socket.close())

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    async def _start(self):
        app = web.Application()
        app.router.add_route("*", "/api/{method}", self._answer)
        app.router.add_get("/files/{id}", self._send_file)
        app.router.add_post("/files/{id}", self._take_file)
        app.router.add_get("/link", self._link)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/api/"
        self.api.files_url = self.url.replace("/api/", "/files/")

    async def _send_file(self, request):
        if self._faults["download"]:
            return web.Response(status=self._faults["download"].pop(0))
        allowed = request.headers.get("Authorization") == f"Bearer {self.bot_token}"
        content = self.api.contents[request.match_info["id"]]
        if not allowed or content is None:
            return web.Response(text="<html>Sign in to Slack</html>", content_type="text/html")
        return web.Response(body=content)

    async def _take_file(self, request):
        self.api.contents[request.match_info["id"]] = await request.read()
        return web.Response(text="OK")

    async def _stop(self):
        for task in self._tasks:
            task.cancel()
        await self._runner.cleanup()

    async def _answer(self, request):
        method = request.match_info["method"]
        is_json = request.content_type == "application/json"
        fields = dict(request.query) | dict(await (request.json() if is_json else request.post()))
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        for neighbour in self._neighbours:
            if token in neighbour.tokens().values():
                return await neighbour._answer(request)
        self.calls.append(method)
        fault = self._faults[method].pop(0) if self._faults[method] else None
        if self._limited(method, fault == 429):
            refusal = {"ok": False, "error": "ratelimited"}
            return web.json_response(refusal, status=429, headers={"Retry-After": str(MINUTE)})
        if isinstance(fault, int):
            return web.Response(status=fault, text="Slack is having trouble.")
        try:
            if isinstance(fault, str) and fault != "lost":
                raise Refused(fault)
            answer = {"ok": True} | self._call(method, token, fields)
        except Refused as refusal:
            if isinstance(refusal, Malformed):
                self.mistakes.append(f"{method}: {refusal}")
            answer = {"ok": False, "error": str(refusal)}
        if fault == "lost":
            request.transport.close()
        elif isinstance(fault, threading.Event):
            await asyncio.to_thread(fault.wait, 60)
        return web.json_response(answer, headers={"X-OAuth-Scopes": ",".join(sorted(self.scopes))})

    def _limited(self, method, forced):
        now = time.monotonic()
        recent = self._recent[method] = [at for at in self._recent[method] if now - at < MINUTE]
        if now < self._barred_until.get(method, 0):
            return True
        if forced or len(recent) >= METHODS.get(method, (None, 1))[1]:
            self._barred_until[method] = now + MINUTE
            return True
        recent.append(now)
        return False

    def _call(self, method, token, fields):
        if method not in METHODS:
            raise Malformed("unknown_method")
        if token not in (self.bot_token, self.app_token):
            raise Refused("invalid_auth")
        if (token == self.app_token) != (method == "apps.connections.open"):
            raise Refused("not_allowed_token_type")
        if token == self.app_token:
            self._tickets.add(ticket := uuid.uuid4().hex)
            link = self.url.replace("http", "ws").replace("api/", "link")
            return {"url": f"{link}?ticket={ticket}&app_id={self.app_id}"}
        if METHODS[method][0] not in (None, *self.scopes):
            raise Refused("missing_scope")
        function = getattr(self.api, method.replace(".", "_"))
        try:
            inspect.signature(function).bind(**fields)
        except TypeError as error:
            raise Malformed(f"invalid_arguments ({error})") from None
        return function(**fields)

    async def _link(self, request):
        ticket = request.query["ticket"]
        if ticket not in self._tickets or len(self.sockets) >= 10:
            raise web.HTTPForbidden
        self._tickets.remove(ticket)
        if self._faults["link"]:
            return web.Response(status=self._faults["link"].pop(0))
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        hello = {"type": "hello", "num_connections": len(self.sockets) + 1}
        await socket.send_json(hello | {"connection_info": {"app_id": self.app_id}})
        self.sockets.append(socket)
        self.connections += 1
        try:
            async for frame in socket:
                self.acknowledged[frame.json()["envelope_id"]] = frame.json().get("payload")
        finally:
            self.sockets.remove(socket)
        return socket

    def _send(self, kind, payload, attempt=0):
        envelope = {"type": kind, "envelope_id": str(uuid.uuid4()), "payload": payload}
        self._loop.call_soon_threadsafe(
            lambda: self._tasks.add(self._loop.create_task(self._retry(envelope, attempt)))
        )
        return envelope["envelope_id"]

    async def _retry(self, envelope, first):
        for attempt in range(first, first + 4):
            while not self.sockets:  # noqa: ASYNC110
                await asyncio.sleep(0.02)
            if envelope["envelope_id"] in self.acknowledged:
                return
            retry = {"retry_attempt": attempt, "retry_reason": "timeout" if attempt else ""}
            await asyncio.gather(
                self.sockets[-1].send_json(envelope | retry), return_exceptions=True
            )
            await asyncio.sleep(RETRY_SECONDS)

    def _await_ack(self, envelope_id):
        eventually(lambda: envelope_id in self.acknowledged)

    def _echo(self, message, new):
        """An app is told of its own messages too."""
        changed = change_of(message, "message_changed", message=message.wire())
        self.event(located(message, message.wire()) if new else changed, wait=False)
