"""Measures `search_knowledge` on a real server: how well it ranks, and how fast it is.

    python -m benchmarks.knowledge quality FOLDER --embedding local: --reranker local:
    python -m benchmarks.knowledge speed FOLDER --passages 100000

FOLDER has `documents.jsonl`, with `id`, `title` and `text`, and `queries.jsonl`, with `query` and
the `relevant` ids, as the Cranfield collection can be written.

`quality` gives nDCG@10 by keywords, and again as each model is added. `speed` makes passages of
the collection's sentences, and times turns during indexing and searches after it. With
`--embedding stand-in`, a server here gives each text a vector made from its words, so that no
model has to embed them all. It exits with 1 if a figure misses its target.
"""

import argparse
import json
import math
import random
import statistics
import sys
import tempfile
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import httpx
import tomli_w

from agentserve import serve
from agentserve.testing import ScriptedModel, say
from benchmarks.databases import scratch_database

_LEAST_NDCG = {"keywords": 0.37, "embedding": 0.42, "reranker": 0.42}
_MOST_SEARCH_MS = 200
_MOST_TURN_SLOWDOWN = 5
_PASSAGES_A_FILE = 100
_SENTENCES_A_PASSAGE = 6
_DIMENSIONS = 384


class Library:
    """An agent's folder and its state, on which one server after another is started."""

    def __init__(self, folder: Path, env: dict[str, str]) -> None:
        self.folder, self.env = folder, env
        self.documents = folder / "library" / "agent" / "knowledge"
        self.documents.mkdir(parents=True)
        (self.documents.parent / "instructions.md").write_text("Answer from the documents.")

    @contextmanager
    def served(self, settings: dict[str, Any]) -> Iterator[httpx.Client]:
        self.documents.with_suffix(".toml").write_text(tomli_w.dumps(settings))
        root, state = self.folder / "library", self.folder / "state"
        with (
            serve(root, env=self.env, mode="single", state_root=state) as server,
            httpx.Client(base_url=f"{server.url}/v1", timeout=120, trust_env=False) as http,
        ):
            yield http


def _search(http: httpx.Client, query: str, limit: int = 8) -> Any:
    body = {"input": {"query": query, "limit": limit}}
    return http.post("/tools/search_knowledge", json=body).raise_for_status().json()["result"]


def _wait_for_index(http: httpx.Client) -> None:
    while not isinstance(result := _search(http, "anything"), list):
        if "under way" not in str(result):
            raise SystemExit(f"The index cannot be built: {result}")


def _ndcg(sources: list[str], relevant: set[str]) -> float:
    ranked = list(dict.fromkeys(source.removesuffix(".md") for source in sources))[:10]
    gain = sum(1 / math.log2(rank) for rank, each in enumerate(ranked, 2) if each in relevant)
    return gain / sum(1 / math.log2(rank + 2) for rank in range(min(len(relevant), 10)))


def quality(
    library: Library, documents: list[Any], queries: list[Any], models: dict[str, Any]
) -> bool:
    for each in documents:
        heading = f"# {each['title']}\n\n" if each["title"] else ""
        text = each["text"].removeprefix(each["title"]).strip()
        (library.documents / f"{each['id']}.md").write_text(heading + text)
    held = True
    settings: dict[str, Any] = {}
    for name, model in {"keywords": None, **models}.items():
        settings |= {name: model} if model else {}
        with library.served(settings) as http:
            _wait_for_index(http)
            scores = [
                _ndcg([p["source"] for p in _search(http, q["query"], 15)], set(q["relevant"]))
                for q in queries
            ]
        print(f"{'+ ' * bool(model)}{name}: nDCG@10 {statistics.mean(scores):.3f}", flush=True)
        held &= statistics.mean(scores) >= _LEAST_NDCG[name]
    return held


def speed(
    library: Library, documents: list[Any], queries: list[Any], models: dict[str, Any], count: int
) -> bool:
    sentences = [s + "." for each in documents for s in each["text"].split(" . ") if len(s) < 300]
    choices = random.Random(0).choices
    for number in range(count // _PASSAGES_A_FILE):
        texts = (
            " ".join(choices(sentences, k=_SENTENCES_A_PASSAGE)) for _ in range(_PASSAGES_A_FILE)
        )
        passages = (f"## Note {place}\n{text}" for place, text in enumerate(texts))
        (library.documents / f"{number}.md").write_text("\n\n".join(passages))
    held = True
    settings: dict[str, Any] = {}
    for name, model in {"keywords": None, **models}.items():
        settings |= {name: model} if model else {}
        with library.served(settings) as http:
            began, during = time.monotonic(), []
            waiting = threading.Thread(target=_wait_for_index, args=[http])
            waiting.start()
            while waiting.is_alive():
                during.append(_turn_ms(http))
            seconds, after = time.monotonic() - began, [_turn_ms(http) for _ in range(50)]
            searches = [_search_ms(http, each["query"]) for each in queries]
        print(f"{'+ ' * bool(model)}{name}: {count:,} passages indexed in {seconds:.0f} s")
        print(f"  a turn meanwhile: {_spread(during)}; afterwards: {_spread(after)}")
        print(f"  a search: {_spread(searches)}", flush=True)
        held &= name == "reranker" or _p95(searches) < _MOST_SEARCH_MS
        held &= _p95(during) < _MOST_TURN_SLOWDOWN * _p95(after)
    return held


def _turn_ms(http: httpx.Client) -> float:
    time.sleep(0.2)
    began = time.perf_counter()
    session = http.post("/session", json={"message": "Hello"}).json()["sessionId"]
    assert "turn.completed" in http.get(f"/session/{session}/stream?until=idle").text
    return (time.perf_counter() - began) * 1000


def _search_ms(http: httpx.Client, query: str) -> float:
    began = time.perf_counter()
    found = _search(http, query)
    assert isinstance(found, list) and found, found
    return (time.perf_counter() - began) * 1000


def _p95(times: list[float]) -> float:
    return sorted(times)[math.ceil(len(times) * 0.95) - 1]


def _spread(times: list[float]) -> str:
    return f"p50 {statistics.median(times):.0f}, p95 {_p95(times):.0f}, most {max(times):.0f} ms"


@cache
def _place(word: str) -> tuple[int, int]:
    return divmod(zlib.crc32(word.encode()) % (2 * _DIMENSIONS), 2)


class _StandIn(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        rows: list[dict[str, Any]] = []
        for text in json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]:
            vector = [0] * _DIMENSIONS
            for place, sign in map(_place, set(text.split())):
                vector[place] += sign or -1
            rows.append({"index": len(rows), "embedding": vector})
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"data": rows}).encode())

    def log_message(self, *arguments: Any) -> None:
        pass


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=["quality", "speed"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--embedding", help="a model, or stand-in")
    parser.add_argument("--reranker", help="a model")
    parser.add_argument("--passages", type=int, default=100_000, help="for speed")
    parser.add_argument("--postgres", help="the URL of a server on which to create a database")
    parser.add_argument("--pgvector", action="store_true", help="install it in that database")
    given = parser.parse_args()
    documents, queries = (
        [json.loads(line) for line in (given.folder / name).read_text().splitlines()]
        for name in ("documents.jsonl", "queries.jsonl")
    )
    models = {name: model for name in ("embedding", "reranker") if (model := vars(given)[name])}
    with ExitStack() as stack:
        if given.embedding == "stand-in":
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _StandIn))
            threading.Thread(target=server.serve_forever, daemon=True).start()
            stack.callback(server.shutdown)
            url = f"http://127.0.0.1:{server.server_port}"
            models["embedding"] = {"id": "chat:stand-in", "base_url": url}
        database = stack.enter_context(scratch_database(given.postgres))
        if given.pgvector:
            import psycopg

            with psycopg.connect(database) as connection:
                connection.execute("CREATE EXTENSION vector")
        model = stack.enter_context(ScriptedModel(respond=lambda _: say("Hello.")))
        env = model.env | {"AGENTSERVE_MODEL": "chat:scripted", "DATABASE_URL": database}
        library = Library(Path(stack.enter_context(tempfile.TemporaryDirectory())), env)
        if given.measure == "quality":
            return 0 if quality(library, documents, queries, models) else 1
        return 0 if speed(library, documents, queries, models, given.passages) else 1


if __name__ == "__main__":
    sys.exit(main())
