"""A web server on loopback that stands for a host which an agent may or may not reach."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or self.path.encode()
        self.server.requests.append(self.headers)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *arguments):
        pass


@contextmanager
def echo_server(host="127.0.0.1"):
    """It answers with a request's body, or else its path. `requests` has each one's headers."""
    with ThreadingHTTPServer((host, 0), _Echo) as server:
        server.requests, server.port = [], server.server_address[1]
        server.url = f"http://{host}:{server.port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
