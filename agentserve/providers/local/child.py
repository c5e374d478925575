"""The process that prepares one model and serves it, so that neither can hurt the main server.

It reads `{"name", "key"}` from standard input, and writes lines of `[kind, text]`, where the kind
is `notice`, `url` or `failure`.
"""

import json
import os
import sys
import threading
from pathlib import Path
from typing import Any

import xllamacpp

from agentserve.providers.local import sources, templates
from agentserve.providers.local.encoders import encoder_beside
from agentserve.providers.local.prepare import prepare
from agentserve.providers.types import ModelError


def main() -> None:
    # Libraries print too. Only our own lines may reach the parent's end of standard output.
    reports = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def report(kind: str, text: str) -> None:
        print(json.dumps([kind, text]), file=reports, flush=True)

    request = json.loads(sys.stdin.readline())
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        context = sources.context_tokens()
        source = sources.parse(request["name"])
        path = prepare(source, lambda text: report("notice", text))
    except ModelError as error:
        report("failure", str(error))
        os._exit(1)
    report("notice", f"Loading {source} into memory.")
    try:
        server = xllamacpp.Server(_settings(source, path, request["key"], context))
    except RuntimeError:
        # llama.cpp has written the cause to standard error, and the parent reports that.
        os._exit(1)
    report("url", server.listening_address)
    threading.Event().wait()


def _exit_with_parent() -> None:
    """The kernel closes the pipe however the parent ends, `kill -9` included."""
    os.read(0, 1)
    os._exit(0)


def _settings(source: sources.Source, path: Path, key: str, context: int) -> Any:
    params = xllamacpp.CommonParams()
    params.model.path, params.model_alias = str(path), {path.stem}
    if encoder := encoder_beside(path):
        params.mmproj.path = str(encoder)
    if source == sources.DEFAULT:
        # The ready-made file has the model's own template, which drops earlier tool calls.
        params.chat_template = templates.SMOLLM3
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [key]
    params.ui = params.endpoint_slots = False
    params.n_ctx, params.n_parallel = context, 1
    # Earlier prompts are kept so that sessions which take turns are not read afresh each time.
    params.cache_ram_mib = 1024
    # Past a few threads the memory bus is the limit, and more of them only wait for each other.
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = min(os.cpu_count() or 1, 8)
    params.verbosity = 1
    return params


if __name__ == "__main__":
    main()
