"""Runs the programs under measurement."""

import shlex
import subprocess
import sys
from pathlib import Path


def output_of(*command: str | int | Path) -> str:
    """The command's standard output. Its standard error is shown only if it fails, which ends the script."""
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode != 0:
        sys.exit(f"{shlex.join(words)} ended with status {result.returncode}:\n{result.stderr[-2000:]}")
    return result.stdout


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
