"""The fallbacks of `make run`, with a stand-in for the program that fails for chosen models."""

import subprocess
from pathlib import Path

import pytest

DEMO = Path(__file__).parents[2] / "scripts" / "demo.sh"


@pytest.mark.parametrize(
    ("failing", "failure", "status", "last_words", "notice"),
    [
        ("none", 2, 0, "run HuggingFaceTB/SmolLM2-135M-Instruct", ""),
        ("*SmolLM2*", 2, 0, "run openai-community/gpt2", "could not be run"),
        ("run*", 2, 0, "bench model", "random weights"),
        ("*", 2, 2, "bench model", "random weights"),
        ("*", 130, 130, "run HuggingFaceTB/SmolLM2-135M-Instruct", ""),
    ],
)
def test_demo_stops_at_the_first_thing_that_works(tmp_path, failing, failure, status, last_words, notice):
    program = tmp_path / "assay"
    program.write_text(f'#!/bin/sh\necho "$*"\ncase "$*" in {failing}) exit {failure};; esac\n')
    program.chmod(0o755)
    result = subprocess.run([DEMO, program], capture_output=True, text=True, check=False)
    assert result.returncode == status
    last = result.stdout.splitlines()[-1].split()
    assert " ".join(last[:2]) == last_words
    assert notice in result.stderr
    if last[0] == "bench":
        assert (Path(last[2]) / "config.json").is_file()
