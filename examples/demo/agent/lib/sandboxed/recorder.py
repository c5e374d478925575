"""Starts an app, and takes Chromium through a walkthrough of it. JSON comes in and goes out.

It runs in the sandbox, on the system's Python, so it uses only the standard library. It speaks
Chromium's DevTools protocol over two pipes. The app and the browser end with the sandbox.
"""

from __future__ import annotations

import json
import os
import select
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

PORT = 8000
START_SECONDS, STEP_SECONDS, QUIET_SECONDS = 90, 10, 0.2
APP_LOG, BROWSER_LOG = Path("/tmp/app.log"), Path("/tmp/browser.log")
FLAGS = [
    *("--headless", "--remote-debugging-pipe", "--user-data-dir=/tmp/profile", "--disable-gpu"),
    *("--hide-scrollbars", "--no-first-run", "--disable-background-networking"),
    # Chromium's own sandbox cannot be made inside this one.
    "--no-sandbox",
]


class Failure(Exception):
    """Its message is for the model."""


class Browser:
    def __init__(self, program: str, size: list[int], script: str) -> None:
        self._script, self._session, self._last_id, self._unread = script, "", 0, b""
        self._requests: set[str] = set()
        # Chromium reads commands from descriptor 3, and answers on 4.
        command = ["bash", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "bash", program, *FLAGS]
        (reads, self._commands), (self._answers, writes) = os.pipe(), os.pipe()
        with BROWSER_LOG.open("w") as log:
            subprocess.Popen(command, stdin=reads, stdout=writes, stderr=log)
        os.close(reads)
        os.close(writes)
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **tab)["sessionId"]
        self.call("Page.enable")
        self.call("Network.enable")
        screen = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **screen)

    def call(self, method: str, **params: Any) -> Any:
        sent, deadline = self._send(method, params), time.monotonic() + START_SECONDS
        while (message := self._receive(deadline - time.monotonic())) is not None:
            if message.get("id") == sent:
                if "error" in message:
                    raise Failure(f"The browser says: {message['error']['message']}.")
                return message["result"]
        raise Failure(f"The page did not answer within {START_SECONDS} seconds.")

    def ask(self, function: str, *arguments: object) -> Any:
        """Call a function of page.js. It gives None while one page is replacing another."""
        expression = f"{self._script}.{function}(...{json.dumps(arguments)})"
        found = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        return None if "exceptionDetails" in found else found["result"].get("value")

    def settle(self) -> None:
        """Wait until no request is under way. A page that never rests is taken as it is."""
        deadline = time.monotonic() + STEP_SECONDS
        while time.monotonic() < deadline:
            if self._receive(QUIET_SECONDS) is None and not self._requests:
                return
        self._requests.clear()

    def _send(self, method: str, params: dict[str, Any]) -> int:
        self._last_id += 1
        message = {"id": self._last_id, "method": method, "params": params}
        if self._session:
            message["sessionId"] = self._session
        os.write(self._commands, json.dumps(message).encode() + b"\0")
        return self._last_id

    def _receive(self, seconds: float) -> dict[str, Any] | None:
        while b"\0" not in self._unread:
            if seconds <= 0 or not select.select([self._answers], [], [], seconds)[0]:
                return None
            if not (chunk := os.read(self._answers, 2**20)):
                raise Failure(f"Chromium has ended.\n{end_of(BROWSER_LOG)}")
            self._unread += chunk
        text, _, self._unread = self._unread.partition(b"\0")
        message: dict[str, Any] = json.loads(text)
        event, params = message.get("method"), message.get("params", {})
        if event == "Network.requestWillBeSent" and params.get("type") != "EventSource":
            self._requests.add(params["requestId"])
        elif event in ("Network.loadingFinished", "Network.loadingFailed"):
            self._requests.discard(params["requestId"])
        elif event == "Page.javascriptDialogOpening":
            self._send("Page.handleJavaScriptDialog", {"accept": True})
        return message


def start_app(folder: str, command: str) -> None:
    """On a copy, so that each recording starts from the same files."""
    hidden = shutil.ignore_patterns(".git", ".env*")
    copy = shutil.copytree(folder, "/tmp/app", symlinks=True, ignore=hidden)
    with APP_LOG.open("w") as log:
        env = {**os.environ, "PORT": str(PORT)}
        app = subprocess.Popen(["bash", "-c", command], cwd=copy, env=env, stdout=log, stderr=log)
    deadline = time.monotonic() + START_SECONDS
    # A command that ends with status 0 may have left the app running.
    while not app.poll() and time.monotonic() < deadline:
        try:
            socket.create_connection(("localhost", PORT)).close()
            return
        except OSError:
            time.sleep(0.1)
    how = f"ended with status {app.poll()}" if app.poll() else "did not listen on $PORT in time"
    raise Failure(f"The app {how}.\n{end_of(APP_LOG)}")


def end_of(log: Path) -> str:
    return log.read_text(errors="replace")[-2000:]


def take_step(browser: Browser, step: dict[str, str], caption: str) -> list[str]:
    """Return its screenshots: what it is about to do, and what came of it."""
    action, target = step["action"], step["target"]
    if action == "open":
        opened = browser.call("Page.navigate", url=f"http://localhost:{PORT}{target}")
        if opened.get("errorText"):
            raise Failure(f"{target} did not open: {opened['errorText']}.")
        browser.settle()
        return [screenshot(browser, caption)]
    deadline = time.monotonic() + STEP_SECONDS
    while not (box := browser.ask("find", action, target)):
        if time.monotonic() > deadline:
            raise Failure(f"The page has no {'text' if action == 'see' else 'control'} {target!r}.")
        browser.settle()
    before = screenshot(browser, caption, box)
    if action == "see":
        return [before]
    if action == "click":
        middle = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in ("mouseMoved", "mousePressed", "mouseReleased"):
            browser.call(
                "Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **middle
            )
    elif not browser.ask("fill", target, step["value"]):
        raise Failure(f"{target!r} does not take {step['value']!r}.")
    browser.settle()
    return [before, screenshot(browser, caption)]


def screenshot(browser: Browser, caption: str, box: dict[str, float] | None = None) -> str:
    browser.ask("annotate", caption, box)
    png: str = browser.call("Page.captureScreenshot")["data"]
    browser.ask("clear")
    return png


def record(job: dict[str, Any]) -> dict[str, Any]:
    if socket.gethostname() != "sandbox":
        raise Failure("A pull request's code runs only in the sandbox. Take out sandbox=False.")
    if not (program := next(filter(None, map(shutil.which, job["chromium"])), None)):
        raise Failure(
            "Chromium is not installed under /usr, where the sandbox looks. Install it "
            "(apt install chromium), or name it in CHROMIUM in agent/lib/apps.py."
        )
    start_app(job["folder"], job["start"])
    browser, steps = Browser(program, job["size"], job["script"]), job["steps"]
    frames: list[str] = []
    for number, step in enumerate(steps, 1):
        try:
            frames += take_step(browser, step, f"{number}/{len(steps)}  {step['caption']}")
        except Failure as failure:
            return {"error": f"Step {number} failed. {failure}", "page": describe(browser)}
    return {"frames": frames, "page": describe(browser)}


def describe(browser: Browser) -> str:
    return str(browser.ask("describe") or "")


if __name__ == "__main__":
    try:
        result = record(json.load(sys.stdin))
    except Failure as failure:
        result = {"error": str(failure)}
    json.dump(result, sys.stdout)
