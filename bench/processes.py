"""Runs the programs under measurement."""

import shlex
import subprocess
import sys
from pathlib import Path

Word = str | int | Path


class MeasurementError(Exception):
    """One part of the scorecard cannot be measured. The others go on."""


def bytes_from(*command: Word, text_in: str = "") -> bytes:
    """The command's standard output. Its standard error is shown only if it fails."""
    words = [str(word) for word in command]
    try:
        result = subprocess.run(words, input=text_in.encode(), capture_output=True, check=False)
    except OSError as error:
        raise MeasurementError(f"{words[0]} did not start: {error.strerror}.") from error
    if result.returncode != 0:
        message = result.stderr[-2000:].decode(errors="replace").rstrip()
        raise MeasurementError(f"{shlex.join(words)} ended with status {result.returncode}:\n{message}")
    return result.stdout


def output_of(*command: Word) -> str:
    return bytes_from(*command).decode(errors="replace")


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
