"""Runs an external program and turns its failure into one short error."""

from collections.abc import Sequence

from wavekiln.errors import ToolchainError

_QUOTED_LINES = 12


def run_program(description: str, command: Sequence[str], stdin: bytes = b"") -> bytes:
    """Returns the standard output. `description` names the program in errors."""
    import signal
    import subprocess

    try:
        process = subprocess.run(command, input=stdin, capture_output=True, check=False)
    except OSError as error:
        raise ToolchainError(f"cannot start {description}: {error.strerror or error}") from error
    status = process.returncode
    if status == 0:
        return process.stdout
    cause = f"exit status {status}" if status > 0 else signal.strsignal(-status)
    lines = process.stderr.decode(errors="replace").splitlines()[:_QUOTED_LINES]
    raise ToolchainError("\n".join([f"{description} failed ({cause})", *lines]))
