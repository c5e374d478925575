"""`docs` and `playground`: show the manual, and open the playground."""

import os
import signal
import sys
import tempfile
from contextlib import suppress
from difflib import get_close_matches
from typing import Annotated
from urllib.parse import urlencode

from typer import Argument, Option, launch

from agentserve.cli.remote.connection import LOCAL, Target, agent_for, connect, target_options
from agentserve.cli.terminal import CliError, UsageError, note, say, say_table
from agentserve.manual.pages import pages
from agentserve.server_handle import announced, serve

NoOpen = Annotated[bool, Option("--no-open", help="Print the link, and open no browser.")]


def docs(
    page: Annotated[
        str | None, Argument(metavar="PAGE", help="Print this page as Markdown.")
    ] = None,
    search: Annotated[
        str | None, Option(metavar="WORDS", help="Print the pages that best fit these words.")
    ] = None,
    listing: Annotated[bool, Option("--list", help="Print the pages' names.")] = False,
    port: Annotated[
        int, Option(min=0, max=65535, metavar="N", help="Where to serve it; 0 picks a free port.")
    ] = 0,
    no_open: NoOpen = False,
) -> None:
    """Read the manual: in a browser, or one page or search here."""
    if (page is not None) + (search is not None) + listing > 1:
        raise UsageError("Give only one of PAGE, --search and --list.")
    if page is not None:
        _print_page(page.removesuffix(".md").lower())
    elif search is not None:
        _print_hits(search)
    elif listing:
        rows = ((each.name, each.kind, each.title) for each in pages().values())
        say_table(("PAGE", "KIND", "TITLE"), rows)
    else:
        _serve_manual(port, no_open)


@target_options()
def playground(
    session: Annotated[str | None, Option(metavar="ID", help="Open this session.")] = None,
    target: Target = LOCAL,
    no_open: NoOpen = False,
) -> None:
    """Open an agent's playground.

    With no server running, it serves the folder until Ctrl-C.
    """
    before = announced(target.state)
    with connect(target) as agents:
        agent = agent_for(agents, session)
        query = session and "?" + urlencode({"sessionId": agent.session(session)["sessionId"]})
        _show(f"{agent.client.url}{agent.prefix}/playground{query or ''}", no_open)
        if not target.is_remote and announced(target.state) != before:
            _until_stopped()


def _print_page(name: str) -> None:
    if name not in pages():
        nearest = "".join(f" Did you mean {each}?" for each in get_close_matches(name, pages(), 1))
        raise CliError(f"The manual has no page {name!r}.{nearest} --list prints them all.")
    say(pages()[name].text, end="")


def _print_hits(query: str) -> None:
    # Here, so that no other command waits for the stemmer to load.
    from agentserve.manual.search import search

    results = search(query)
    if not results.hits:
        raise CliError("No page has any of those words. --list prints the pages' names.")
    for hit in results.hits:
        say(f"{hit.section.page.name}: {hit.section.heading}\n  {hit.excerpt}")
    if results.total > len(results.hits):
        note(f"\nThese are the best {len(results.hits)} of {results.total} pages.")


def _serve_manual(port: int, no_open: bool) -> None:
    # No setting of a real server may reach this one, least of all its database.
    unset = dict.fromkeys(n for n in os.environ if n.startswith(("AGENTSERVE_", "DATABASE_URL")))
    with tempfile.TemporaryDirectory() as empty, serve(empty, env=unset, port=port) as server:
        _show(f"{server.url}/docs/", no_open)
        _until_stopped()


def _show(link: str, no_open: bool) -> None:
    say(link)
    if sys.stdout.isatty() and not no_open:
        launch(link)


def _until_stopped() -> None:
    note("Serving until Ctrl-C.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        while True:
            signal.pause()
