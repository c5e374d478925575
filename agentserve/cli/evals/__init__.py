"""`agentserve eval`: run evals, and write one from a session."""

from typing import Any

import typer
from typer.core import TyperGroup

from agentserve.cli.evals import compare, run, save, server_runs


class RunsByDefault(TyperGroup):
    """`eval ID...` is `eval run ID...`, unless the first word is a command."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not args or args[0] not in (*self.commands, "--help"):
            args = ["run", *args]
        return super().parse_args(ctx, args)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        super().format_help(ctx, formatter)
        run = self.commands["run"]
        rows = [each.get_help_record(ctx) for each in run.params]
        with formatter.section("With no command, it is `run`, which takes"):
            formatter.write_dl([row for row in rows if row])


app = typer.Typer(
    cls=RunsByDefault,
    help="Run evals, and compare their results.",
    subcommand_metavar="[ID]... | COMMAND [ARGS]...",
    rich_markup_mode=None,
)
app.command()(run.run)
app.command()(save.save)
app.command()(server_runs.start)
app.command()(server_runs.status)
app.command()(server_runs.cancel)
app.command()(compare.compare)
app.command()(server_runs.delete)
