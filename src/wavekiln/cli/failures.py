"""Turns whatever goes wrong into one message and an exit status."""

import os
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress

from wavekiln.cli.text import complain, warn
from wavekiln.errors import Error, is_debugging

FAILURE = 1


def exit_status(work: Callable[[], int]) -> int:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *details, **more: warn(str(message))
            # What one library tells another is nothing that the command's user can act on.
            warnings.simplefilter("ignore", DeprecationWarning)
            status = work()
        print(end="", flush=True)
        return status
    except (Exception, KeyboardInterrupt) as error:
        _drain_output()
        with suppress(OSError):
            if is_debugging():
                import traceback

                complain(traceback.format_exc().rstrip())
            complain(describe_failure(error))
        return FAILURE


def describe_failure(error: BaseException) -> str:
    match error:
        case Error():
            return str(error)
        case KeyboardInterrupt():
            return "interrupted"
        case MemoryError():
            return "there is not enough memory"
        case BrokenPipeError():
            return "the pipe was closed before the output ended"
        case OSError(strerror=str(cause), filename=name):
            return f"{name}: {cause}" if name else cause
    summary = str(error).partition("\n")[0][:200]
    return f"internal error ({type(error).__name__}: {summary}); WAVEKILN_DEBUG=1 shows where"


def _drain_output() -> None:
    """Otherwise Python would try again on exit, and report that in its own way."""
    try:
        print(end="", flush=True)
    except OSError:
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
