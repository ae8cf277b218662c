"""Options that several commands share. Values stay text here: the library reads and checks them."""

import os
import sys
from contextlib import suppress
from typing import Annotated, Any, NoReturn

import typer

# What a settings file can turn on, the command line must be able to turn off.
OPPOSITES = {"--no-cache": "--cache"} | {
    f"--{name}": f"--no-{name}"
    for name in ("quick", "drop-last", "separate", "shuffle", "stratify", "drop-bad")
}


def option(metavar: str, description: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=description, show_default=False)


def switch(name: str, description: str) -> Any:
    return typer.Option(
        f"{name}/{OPPOSITES[name]}" if name in OPPOSITES else name, help=description, show_default=False
    )


Text = str | None
Texts = list[str] | None
Flag = bool | None

BatchSize = Annotated[Text, option("N", "Records in one process's batch.")]
WorldSize = Annotated[Text, option("N", "Number of training processes.")]
LoaderWorkers = Annotated[Text, option("N", "Data loader workers in each process.")]
NumClasses = Annotated[Text, option("N", "Labels must lie in 0..N-1.")]
Crop = Annotated[Text, option("N", "Images must be at least this high and wide.")]
Memory = Annotated[Text, option("SIZE", "RAM of a training host.")]
MaxPixels = Annotated[Text, option("N", "Most pixels in an image (default 178956970).")]
Framework = Annotated[
    Text, option("FRAMEWORK", "Judge as caffe, mxnet, torch, tensorflow or dali would.", "--for")
]
Ignore = Annotated[Texts, option("RULE", "Leave out a rule's findings. Repeatable.")]
Exclude = Annotated[Texts, option("GLOB", "Skip the files and folders that match. Repeatable.")]
Root = Annotated[Text, option("DIR", "The folder that a list's paths start from.", "--root")]
Format = Annotated[
    Text, option("FORMAT", "Read the named files as this format; in a folder, take only it.", "--format")
]
Arrays = Annotated[Texts, option("NAME", "An array that has one row per record. Repeatable.")]
Labels = Annotated[Text, option("NAME", "The array, column or field that holds the labels.")]
Separate = Annotated[Flag, switch("--separate", "Take each file as a dataset of its own.")]
NoCache = Annotated[Flag, switch("--no-cache", "Read everything again, which is how to find bit rot.")]
Jobs = Annotated[Text, option("N", "Worker processes (default: the CPUs that this process may use).")]
Cluster = Annotated[Text, option("ADDRESS", "Run on the Dask cluster with this scheduler.")]
Timeout = Annotated[Text, option("SECONDS", "Give up on a record after this long (default 60).")]
Json = Annotated[bool, switch("--json", "Print the result as JSON.")]


def keywords(context: typer.Context, *own: str) -> dict[str, Any]:
    """The options that were given, but for the command's `own`, as the library's keyword arguments."""
    given = {name: value for name, value in context.params.items() if value not in (None, (), [])}
    return {name: given[name] for name in given if name not in own} | {"progress": sys.stderr.isatty()}


def finish(output: str | bytes, exit_code: int) -> NoReturn:
    """A reader that stops early, such as `head`, must not change the exit code."""
    with suppress(BrokenPipeError):
        if isinstance(output, bytes):
            sys.stdout.buffer.write(output)
        else:
            print(output)
        sys.stdout.flush()
        raise typer.Exit(exit_code)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    raise typer.Exit(exit_code)


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
