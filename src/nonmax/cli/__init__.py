"""The command line. One file a command; no algorithm lives here."""

import io
import sys

import typer

import nonmax
from nonmax.cli import demo, detect, explain, fit, run, scoring, tiles, train, warmup
from nonmax.cli.wiring import command

app = typer.Typer(
    help=nonmax.__doc__,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for _function in (
    run.run,
    explain.explain,
    scoring.evaluate,
    scoring.compare,
    scoring.tune,
    fit.fit,
    tiles.merge_tiles,
    train.train,
    detect.detect,
    demo.demo,
    warmup.warmup,
):
    app.command()(command(_function))


@app.callback(invoke_without_command=True)
def _options(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    if version:
        print(nonmax.__version__)
        raise typer.Exit


def main() -> None:
    for stream in (sys.stdout, sys.stderr):  # a terminal that lacks a character is no error
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    app(prog_name="nonmax")
