"""A team's own site, on another origin, with the strictest policy that the manual promises."""

import threading
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import httpx

PAGE = """<!doctype html><html lang="en"><head><meta charset="utf-8"><title>Store</title>
<meta name="viewport" content="width=device-width, initial-scale=1"></head>
<body><main><h1>Store</h1><script type="module" src="{agent}/widget.js"></script>
<agent-chat {attributes}></agent-chat></main></body></html>"""
POLICY = (
    "default-src 'none'; script-src {0}; connect-src 'self' {0}; require-trusted-types-for 'script'"
)


class CustomerSite(ThreadingHTTPServer):
    """`/?ATTRIBUTES` is a page with the widget. The cookie `user` says who is signed in."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.server = self.backend = None
        self.token_seconds, self.tokens_given = 3600, 0
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, url = self.server, urlsplit(self.path)
        user = SimpleCookie(self.headers.get("Cookie", "")).get("user")
        if url.path == "/":
            page = PAGE.format(agent=f"{site.server.url}/store", attributes=unquote(url.query))
            self.answer(200, page, "text/html")
        elif url.path == "/by-post" and self.command == "GET":
            self.answer(405)
        elif url.path not in ("/chat-token", "/by-post"):
            self.answer(204)
        elif not user:
            self.answer(401)
        else:
            self.give_token(user.value)

    do_POST = do_GET

    def give_token(self, user):
        site = self.server
        try:
            made = site.backend.post(f"/users/{user}/token", json={"seconds": site.token_seconds})
        except httpx.TransportError:
            return self.answer(500)
        site.tokens_given += 1
        self.answer(made.status_code, made.text)

    def answer(self, status, body="", kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Security-Policy", POLICY.format(self.server.server.url))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass
