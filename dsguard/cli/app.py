"""The commands, put together."""

from typing import Annotated

import typer

from dsguard.cli.explain import explain
from dsguard.cli.fix import fix
from dsguard.cli.scan import scan
from dsguard.cli.shard import shard
from dsguard.cli.verbatim import VerbatimCommand, VerbatimGroup
from dsguard.cli.verify import trace, verify
from dsguard.version import __version__

HELP = """Find the faults in a training dataset before the run, and reshard it safely.

\b
Exit codes:
    0  everything was checked or written, and nothing reached --fail-on
    1  findings reached --fail-on, or shard refused because of the data
    2  bad usage, a path that does not exist, or no dataset under the path
    3  unfinished: something could not be read, checked or written
  130  interrupted
"""

app = typer.Typer(
    cls=VerbatimGroup,
    help=HELP,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in scan, shard, verify, fix, explain, trace:
    # Left to itself, the list of commands cuts a summary short.
    summary = (command.__doc__ or "").partition(".")[0] + "."
    app.command(cls=VerbatimCommand, short_help=summary)(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"dsguard {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None: ...
