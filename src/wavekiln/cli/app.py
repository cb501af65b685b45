"""The list of commands, and wrong usage."""

import importlib
from collections.abc import Sequence
from typing import Annotated, Any

import typer

import wavekiln
from wavekiln.cli.protection import protecting_inputs
from wavekiln.cli.text import complain

# Each is a function in the module of the same name.
COMMANDS = (
    *("demo", "run", "live", "devices", "compile", "inspect", "verify", "bench", "prune"),
    *("quantize", "player", "vocode", "cache"),
)
WRONG_USAGE = 2

# Typer does not export this class, and its home differs between releases.
UsageError: Any = typer.BadParameter.__base__


def dispatch(arguments: Sequence[str]) -> int:
    """Does without Typer's own main loop, which would hide Ctrl-C and pass on terminal escapes."""
    # Declaring a command takes time, so one that is asked for is the only one.
    group = typer.main.get_command(_app([x for x in arguments[:1] if x in COMMANDS] or COMMANDS))
    try:
        with group.make_context("wavekiln", list(arguments) or ["--help"]) as context:
            group.invoke(context)
    except typer.Exit as stop:
        return stop.exit_code
    except UsageError as error:
        command = error.ctx.command_path if error.ctx else "wavekiln"
        complain(f"{error.format_message()}\nSee '{command} --help'.")
        return WRONG_USAGE
    return 0


def _app(names: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_wavekiln)
    for name in names:
        command = getattr(importlib.import_module(f"wavekiln.cli.commands.{name}"), name)
        app.command()(protecting_inputs(command))
    return app


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"wavekiln {wavekiln.__version__}")
        raise typer.Exit


def _wavekiln(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Compiles trained neural networks to small, dependency-free SIMD C, and runs them."""
