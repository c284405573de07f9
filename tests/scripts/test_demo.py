"""The fallbacks of `make run`, with a stand-in for the program that fails for chosen models."""

import subprocess
from pathlib import Path

import pytest

DEMO = Path(__file__).parents[2] / "scripts" / "demo.sh"
SHAPE = DEMO.parent / ".." / "bench" / "shapes" / "smollm2-135m"
CHAT, TEXT = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"


@pytest.mark.parametrize(
    ("failing", "failure", "status", "commands", "notice"),
    [
        ("none", 2, 0, [f"run {CHAT}", f"profile {CHAT}"], ""),
        ("*SmolLM2*", 2, 0, ["run", f"run {TEXT}", f"profile {TEXT}"], "could not be run"),
        (
            "run*",
            2,
            0,
            ["run", "run", f"bench model {SHAPE}", f"profile {SHAPE} --random-weights"],
            "random weights",
        ),
        ("*", 2, 2, ["run", "run", "bench model"], "random weights"),
        ("*", 130, 130, [f"run {CHAT}"], ""),
        ("profile*", 2, 2, [f"run {CHAT}", f"profile {CHAT}"], ""),
    ],
)
def test_demo_profiles_the_first_thing_that_works(tmp_path, failing, failure, status, commands, notice):
    program = tmp_path / "assay"
    program.write_text(f'#!/bin/sh\necho "$*"\ncase "$*" in {failing}) exit {failure};; esac\n')
    program.chmod(0o755)
    result = subprocess.run([DEMO, program], capture_output=True, text=True, check=False)
    assert result.returncode == status
    for line, start in zip(result.stdout.splitlines(), commands, strict=True):
        assert line.startswith(start)
    assert notice in result.stderr


def test_the_shape_of_the_last_resort_exists():
    assert (SHAPE / "config.json").is_file()
