"""A stand-in for OpenAI's `/embeddings`, in which words of one topic mean the same."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "embeddings-key-0451"
TOPICS = (("refund", "money"), ("parcel", "courier"), ("password", "locked"))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        texts, status = body["input"], 200
        if self.path != "/v1/embeddings" or not all(texts):
            status, answer = 400, {"error": {"message": "Bad request."}}
        elif self.headers["Authorization"] != f"Bearer {KEY}" or self.server.refuses:
            status, answer = 401, {"error": {"message": f"Incorrect API key provided: {KEY}"}}
        else:
            self.server.texts += texts
            rows = [{"index": at, "embedding": _vector(text)} for at, text in enumerate(texts)]
            answer = {"data": rows[::-1]}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *arguments):
        pass


def _vector(text):
    return [*(sum(word in text.lower() for word in topic) for topic in TOPICS), 0.1]


@contextmanager
def embeddings_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.texts, server.refuses = [], False
        url = f"http://127.0.0.1:{server.server_port}/v1"
        server.settings = (
            f'embedding = {{ id = "chat:topics", base_url = "{url}", api_key = "EMBED_KEY" }}'
        )
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
