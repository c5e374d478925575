"""`init`, `validate` and `info`: the commands that need no server, model or key."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from agentserve.cli.options import HERE, Dir, Json, Slug
from agentserve.cli.project import scaffold, templates
from agentserve.cli.project.folders import loaded
from agentserve.cli.terminal import CliError, UsageError, note, say, say_json, say_table
from agentserve.loader import RESERVED_SLUGS, LoadError, Problem, Project, find_agents
from agentserve.loader.folder import MAX_SLUG_CHARS, SLUG
from agentserve.providers.local.sources import full_id


def _list_templates(wanted: bool) -> None:
    if wanted:
        say_table(
            ("TEMPLATE", "WHAT IT DOES"), ((n, templates.summary(n)) for n in templates.names())
        )
        raise Exit


def init(
    path: Annotated[
        Path, Argument(metavar="PATH", help="The agent's folder. Its name is the agent's slug.")
    ],
    template: Annotated[
        str | None, Option("--template", metavar="NAME", help="Start from a copy of this template.")
    ] = None,
    list_templates: Annotated[
        bool,
        Option(
            "--list-templates",
            callback=_list_templates,
            is_eager=True,
            help="Say what each template does, and exit.",
        ),
    ] = False,
) -> None:
    """Create a small working agent, or a copy of a template.

    It also writes an AGENTS.md, which points coding assistants to their skills. Nothing is
    overwritten: a folder that has an agent is refused, a .gitignore or an AGENTS.md is added to,
    and any other file is kept.
    """
    slug = _slug(path)
    if not SLUG.fullmatch(slug) or len(slug) > MAX_SLUG_CHARS:
        raise UsageError(
            f"{slug!r} cannot be an agent's slug. Name the folder with up to {MAX_SLUG_CHARS} "
            "letters, digits, _ and -, starting with a letter or digit."
        )
    if slug.lower() in RESERVED_SLUGS:
        raise UsageError(f"{slug!r} is reserved for the server's routes. Choose another name.")
    files, readme = scaffold.STARTER, templates.README
    if template is not None:
        files = templates.files(template)
        # A new repository often has a README, and the template's says how to set it up.
        if os.path.lexists(path / readme):
            readme = f"README.{template}.md"
            files[readme] = files.pop(templates.README)
    try:
        written = scaffold.write(path, files)
    except FileExistsError as error:
        raise CliError(f"{error.filename} already exists. Nothing was changed.") from None
    except OSError as error:
        raise CliError(f"Cannot write {error.filename or path}: {error.strerror}.") from None
    for name in written:
        say(str(path / name))
    for name in sorted(files.keys() - written):
        note(f"Kept your own {path / name}.")
    _next_steps(path, readme if template else None)


def _next_steps(path: Path, readme: str | None) -> None:
    note("\nNext:")
    if path.resolve() != Path.cwd():
        note(f"  cd {shlex.quote(str(path))}")
    if readme:
        note("  agentserve eval --replay     # run its evals, with no key, model or network")
    note("  agentserve dev               # talk to it; it reloads when you save")
    note("  agentserve install-skills    # teach your coding assistant agentserve")
    if readme:
        note(f"\n{path / readme} says what it needs for its real job.")
    else:
        note("\nFor a fuller start, see `agentserve init --list-templates`.")


def validate(folder: Dir = HERE, slug: Slug = None, json: Json = False) -> None:
    """Report every problem, with its file and line."""
    results = {path: _load(path) for path in _agents(folder, slug)}
    ok = all(isinstance(result, Project) for result in results.values())
    if json:
        say_json({"ok": ok, "agents": [_verdict(path, result) for path, result in results.items()]})
    else:
        for path, result in results.items():
            for line in _findings(path, result):
                say(line)
            say(f"{_slug(path)}: {'ok' if isinstance(result, Project) else 'not valid'}")
    raise Exit(0 if ok else 1)


def info(folder: Dir = HERE, slug: Slug = None, json: Json = False) -> None:
    """Show what was found in an agent's folder.

    With --json it gives what /v1/info does, schemas included; for a folder of agents, a list of
    those under `agents`.
    """
    paths = _agents(folder, slug)
    described = []
    for path in paths:
        result = _load(path)
        for line in _findings(path, result):
            note(line)
        if isinstance(result, Project):
            described.append(result.describe())
    if not json:
        for description in described:
            _show(description)
    elif not slug and paths != [folder]:
        say_json({"agents": described})
    elif described:
        say_json(described[0])
    raise Exit(0 if len(described) == len(paths) else 1)


def _slug(path: Path) -> str:
    return path.name if path.is_symlink() else path.resolve().name


def _agents(folder: Path, slug: str | None) -> list[Path]:
    paths = find_agents(folder)
    if not paths:
        raise CliError(scaffold.no_agent(folder))
    if chosen := [path for path in paths if slug in (None, _slug(path))]:
        return chosen
    raise CliError(f"There is no agent {slug!r}. The agents are: {', '.join(map(_slug, paths))}.")


def _load(path: Path) -> Project | LoadError:
    try:
        return loaded(path)
    except LoadError as error:
        return error


def _problems(result: Project | LoadError) -> list[Problem]:
    return result.problems if isinstance(result, LoadError) else []


def _verdict(path: Path, result: Project | LoadError) -> dict[str, Any]:
    return {
        "slug": _slug(path),
        "ok": isinstance(result, Project),
        "problems": [asdict(problem) for problem in _problems(result)],
        "warnings": [asdict(warning) for warning in result.warnings],
    }


def _findings(path: Path, result: Project | LoadError) -> list[str]:
    """Lines as a compiler prints them, so that an editor can open each place."""
    return [
        str(Problem(str(path / found.file), found.line, f"{level}: {found.message}"))
        for level, listed in (("error", _problems(result)), ("warning", result.warnings))
        for found in listed
    ]


def _show(agent: dict[str, Any]) -> None:
    say(": ".join(filter(None, (agent["slug"], agent["description"]))))
    say(f"Model: {full_id(agent['model'])}")
    if agent["runtime"] == "cloud":
        cloud = agent["cloud"] or {"repos": [], "env": []}
        repos = (f"{each['url']} at {each['ref'] or 'HEAD'}" for each in cloud["repos"])
        say("Runtime: cloud, in " + (", ".join(repos) or "no repository"))
        say("Variables: " + (", ".join(cloud["env"]) or "none"))
    if django := agent["django"]:
        say(f"Django project: {django['settings']}, in {django['path']}")
    limits = agent["limits"] | {"maxRunningTurns": agent["maxRunningTurns"]}
    say("Limits: " + (", ".join(f"{name} {n}" for name, n in limits.items() if n) or "none"))
    say("Secrets: " + (", ".join(agent["secrets"]) or "none"))
    say("Skills: " + (", ".join(skill["name"] for skill in agent["skills"]) or "none"))
    servers = (f"{each['name']} ({each['place']})" for each in agent["connections"])
    say("MCP connections: " + (", ".join(servers) or "none"))
    say_table(("TOOL", "EFFECT", "APPROVAL", "DESCRIPTION"), map(_tool_row, agent["tools"]))
    hooks = ((each["name"], ", ".join(each["events"])) for each in agent["hooks"])
    schedules = map(itemgetter("id", "cron", "timezone", "when"), agent["schedules"])
    for header, found in (
        (("CHANNEL", "KIND", "ROUTE", "AUTH", "DESCRIPTION"), _channel_rows(agent)),
        (("HOOK", "EVENTS"), hooks),
        (("SCHEDULE", "CRON", "TIME ZONE", "WHEN"), schedules),
        (("EXPERIMENT", "SPLIT", "VARIANT", "SHARE", "CHANGES"), _variant_rows(agent)),
        (("SUBAGENT", "MODEL", "TOOLS", "DESCRIPTION"), _subagent_rows(agent)),
    ):
        if rows := list(found):
            say()
            say_table(header, rows)
    say()


def _channel_rows(agent: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    for each in agent["channels"]:
        name, kind = each["id"], each["kind"]
        if not each["routes"]:
            yield name, kind, "", "", ""
        for route in each["routes"]:
            url = f"{route['method']} /v1/channels/{name}{route['path']}".rstrip("/")
            yield name, kind, url, each["auth"], route["description"].partition("\n")[0]


def _variant_rows(agent: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    for each in agent["experiments"]:
        split = f"by {each['by']}" + f", holdout {each['holdout']:g}" * bool(each["holdout"])
        for variant in each["variants"]:
            changes = filter(None, (variant["instructions"] and "instructions", variant["model"]))
            yield (
                each["name"],
                split,
                variant["name"],
                f"{variant['share']:.0%}",
                ", ".join(changes),
            )


def _subagent_rows(agent: dict[str, Any], above: str = "") -> Iterator[tuple[str, ...]]:
    for each in agent["subagents"]:
        tools = ", ".join(tool["name"] for tool in each["tools"]) or "none"
        yield above + each["id"], each["model"], tools, each["description"].partition("\n")[0]
        yield from _subagent_rows(each, f"{above}{each['id']}/")


def _tool_row(tool: dict[str, Any]) -> tuple[str, ...]:
    signature = f"{tool['name']}({', '.join(tool['inputSchema'].get('properties', ()))})"
    approval = "needed" if tool["needsApproval"] else "no"
    return signature, tool["effect"], approval, tool["description"].partition("\n")[0]
