"""Takes what `gh webhook forward` receives, so that it can be signed for the server.

gh wants a secret on its command line, where any user of the machine can read it. So it gets one
that is made for this run, and the webhook's own stays here.
"""

import os
import secrets
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from agentserve.cli.terminal import CliError, note
from agentserve.integrations.github.accounts import api_url_of, host_of
from agentserve.integrations.github.errors import GitHubError
from agentserve.sdk.channels.auth import signature_matches

_MAX_BODY_BYTES = 32 * 2**20
_INSTEAD = "Or use --poll 10, which needs no gh."


def relay(
    env: Mapping[str, str],
    repositories: list[str],
    events: list[str],
    deliver: Callable[[str, str, bytes], bool],
) -> None:
    if not (program := shutil.which("gh")):
        raise CliError(f"`gh` is not installed. Get it from https://cli.github.com. {_INSTEAD}")
    try:
        host = host_of(api_url_of(env))
    except GitHubError as error:
        raise CliError(str(error)) from None
    token = {name: env[name] for name in ["GITHUB_TOKEN"] if env.get(name)}
    with ExitStack() as stack:
        server = stack.enter_context(_Relay(deliver))
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        stack.callback(server.shutdown)
        command = [program, "webhook", "forward", f"--events={','.join(events)}"]
        command += [f"--url=http://127.0.0.1:{server.server_port}/", f"--secret={server.secret}"]
        children = []
        for name in repositories:
            child = subprocess.Popen(
                [*command, f"--github-host={host}", f"--repo={name}"],
                stdin=subprocess.DEVNULL,
                stdout=2,  # What gh says is progress.
                env=os.environ | token,
            )
            children.append(stack.enter_context(child))
            stack.callback(child.terminate)
            note(f"Forwarding {', '.join(events)} from {name}.")
        while all(child.poll() is None for child in children):
            time.sleep(0.1)
        raise CliError(
            "`gh webhook forward` has stopped. It needs `gh extension install cli/gh-webhook` "
            f"and admin rights on the repository, and serves one person at a time. {_INSTEAD}"
        )


class _Relay(ThreadingHTTPServer):
    def __init__(self, deliver: Callable[[str, str, bytes], bool]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.deliver, self.secret = deliver, secrets.token_hex(32)


class _Handler(BaseHTTPRequestHandler):
    server: _Relay

    def do_POST(self) -> None:
        header, size = self.headers.get, self.headers.get("Content-Length", "")
        if not size.isdecimal() or int(size) > _MAX_BODY_BYTES:
            return self.send_error(413)
        body = self.rfile.read(int(size))
        if not signature_matches(self.server.secret, body, header("X-Hub-Signature-256", "")):
            return self.send_error(401)
        taken = self.server.deliver(
            header("X-GitHub-Event", ""), header("X-GitHub-Delivery", ""), body
        )
        self.send_response(202 if taken else 502)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        """Each delivery gets a line of its own."""
