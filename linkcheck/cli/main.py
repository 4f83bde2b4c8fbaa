"""The `linkcheck` command."""

import gc
import os
import sys
import traceback
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from linkcheck.cli import streams
from linkcheck.errors import ExitCode, LinkcheckError
from linkcheck.text import printable

COMMANDS = (
    "inspect",
    "fix",
    "run",
    "diff",
    "explain",
    "build",
    "verify",
    "demo",
    "doctor",
    "cmake_dir",
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("linkcheck", version("cuda-linkcheck"))
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find CUDA libraries that link without complaint and then compute the wrong thing."""


def application(commands: Iterable[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        callback=_options,
        no_args_is_help=True,
        context_settings={"help_option_names": ["-h", "--help"]},
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,  # Rich's tables cut long option names short.
    )
    for name in commands:
        module = import_module(f"linkcheck.cli.{name}")
        epilog, context = getattr(module, "EPILOG", None), getattr(module, "CONTEXT", None)
        command = getattr(module, name)
        summary = (command.__doc__ or "").partition("\n\n")[0]  # Left alone, it is cut short.
        app.command(epilog=epilog, short_help=summary, context_settings=context)(command)
    return app


def _has_current_folder() -> bool:
    try:
        return bool(Path.cwd())
    except FileNotFoundError:
        return False


def main() -> None:
    # Nothing here multiplies matrices, and OpenBLAS would start a spinning thread on each core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(700_000)  # Nearly every object lives to the end, so collecting gains little.
    # glibc gives freed memory back to the system, to be faulted in again for the next array, unless
    # it has seen a larger block freed. This one is never touched.
    bytes(8 << 20)
    streams.guard()
    try:
        # Only the command that is called is loaded.
        application([c for c in COMMANDS if c in sys.argv[1:2]] or COMMANDS)(prog_name="linkcheck")
    except LinkcheckError as error:
        lines = str(error).split("\n")
        print("error:", "\n".join(map(printable, lines)), file=sys.stderr)
        sys.exit(error.exit_code)
    except Exception:
        # Left alone this would exit with 1, which means "findings".
        if _has_current_folder():
            traceback.print_exc()
            print("error: internal error in linkcheck; nothing was decided", file=sys.stderr)
        else:
            print("error: the current folder has been deleted; change to another", file=sys.stderr)
        sys.exit(ExitCode.COULD_NOT_RUN)
    finally:
        gc.freeze()  # Spares the interpreter a last walk over everything as it exits.
