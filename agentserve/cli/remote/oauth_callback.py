"""Waits on 127.0.0.1 for a browser to come back from a sign-in."""

import queue
import threading
import webbrowser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from agentserve.cli.terminal import CliError, note

_WAIT_SECONDS = 600


class CallbackServer(ThreadingHTTPServer):
    def __init__(self, port: int) -> None:
        self.state = ""
        self.returns: queue.Queue[str] = queue.Queue()
        try:
            super().__init__(("127.0.0.1", port), _Callback)
        except OSError as error:
            raise CliError(f"Cannot listen on port {port}: {error.strerror}.") from None

    def await_return(self, address: str, state: str, *, open_browser: bool) -> str:
        """Send the user to `address`, and return the one that they come back to."""
        self.state = state
        note(f"Open this address to sign in:\n{address}")
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        if open_browser:
            # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        try:
            return f"http://127.0.0.1:{self.server_port}{self.returns.get(timeout=_WAIT_SECONDS)}"
        except queue.Empty:
            raise CliError(f"Nobody signed in within {_WAIT_SECONDS // 60} minutes.") from None
        finally:
            self.shutdown()


class _Callback(BaseHTTPRequestHandler):
    server: CallbackServer

    def do_GET(self) -> None:
        if parse_qs(urlsplit(self.path).query).get("state") != [self.server.state]:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.end_headers()
        self.wfile.write(b"You can close this tab. The terminal has the outcome.\n")
        self.server.returns.put(self.path)

    def log_message(self, format: str, *args: object) -> None:
        """The request's line holds the authorization code."""
