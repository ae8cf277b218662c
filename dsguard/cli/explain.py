"""dsguard explain"""

from typing import Annotated

import typer

from dsguard.cli.options import finish


def explain(
    what: Annotated[
        list[str] | None,
        typer.Argument(metavar="WHAT", help="A rule, an error message, a log file, or - for standard input."),
    ] = None,
) -> None:
    """Explain a rule, or find the likely causes of a crash. With no argument, list the rules.

    \b
    Examples:
      dsguard explain batch-underfill
      dsguard explain 'Check failed: !overflow'
      dsguard explain train.log
      kubectl logs trainer | dsguard explain -
    """
    from dsguard.explain import explain as explained

    finish(explained(" ".join(what or ())), 0)
