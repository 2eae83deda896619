"""The `kernlet` command."""

import sys

import typer

from kernlet import Error
from kernlet.cli import bench, machine, onnx, perplexity, text
from kernlet.cli.terminal import note

app = typer.Typer(
    help="Fast, reproducible inference on CPUs.",
    add_completion=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
)
for command in (
    text.run,
    text.chat,
    perplexity.perplexity,
    machine.info,
    machine.check,
    bench.bench,
    onnx.onnx,
):
    app.command()(command)


def main() -> None:
    # Typer itself turns Ctrl-C and a closed pipe into quiet exits.
    try:
        app(prog_name="kernlet")
    except (Error, OSError) as error:
        note(f"kernlet: {error}")
        sys.exit(1)
    except MemoryError:
        note("kernlet: out of memory")
        sys.exit(1)
