"""Measures how often `assay compare` is quiet on runs of one build, and how often it catches a slower row.

    python3 bench/compare_trial.py --runs 12
    python3 bench/compare_trial.py --runs 12 --slower-program other/build/assay

Runs that the folder already holds are used again, so a second trial of changed constants takes seconds.
Every ordered pair of runs counts.
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from processes import MeasurementError, output_of, progress
from score_table import markdown_table

BUILD = Path(__file__).resolve().parent.parent / "build"


@dataclass
class Tally:
    pairs: int = 0
    failed_pairs: int = 0
    slower: Counter[str] = field(default_factory=Counter)  # For each row, the pairs that found it slower.

    def share(self, count: int) -> str:
        return f"{count / self.pairs:.1%}"


def tally(command: list[str], pairs: Iterable[tuple[Path, Path]]) -> Tally:
    counts = Tally()
    for old, new in pairs:
        result = subprocess.run([*command, old, new, "--json"], capture_output=True, text=True, check=False)
        if result.returncode not in (0, 1):
            raise MeasurementError(result.stderr)
        counts.pairs += 1
        counts.failed_pairs += result.returncode
        for row in json.loads(result.stdout)["rows"]:
            counts.slower[row["name"]] += row["change"] == "slower"
    return counts


def scaled_copy(run: Path, folder: Path, factor: float) -> Path:
    """Each row is judged on its own, so scaling them all tests each as if it alone had changed."""
    report = json.loads(run.read_text())
    for row in report["rows"]:
        row["samples_us"] = [sample * factor for sample in row["samples_us"]]
    copy = folder / run.name
    copy.write_text(json.dumps(report))
    return copy


def gather_runs(programs: dict[str, Path], suite: str, count: int, folder: Path) -> dict[str, list[Path]]:
    """The programs take turns."""
    folder.mkdir(parents=True, exist_ok=True)
    runs: dict[str, list[Path]] = {role: [] for role in programs}
    for index, (role, program) in itertools.product(range(count), programs.items()):
        path = folder / f"{suite}-{role}-{index:02}.json"
        if not path.exists():
            progress(f"measuring {path}")
            path.write_text(output_of(program, "bench", suite, "--json"))
        runs[role].append(path)
    return runs


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--runs", type=int, default=10, help="of each program")
    parser.add_argument("--suite", default="ops")
    parser.add_argument("--folder", type=Path, default=BUILD / "compare_trial", help="for the runs")
    parser.add_argument("--factor", type=float, default=1.3, help="by which a row's samples are scaled")
    parser.add_argument("--threshold", help="passed on to `assay compare`")
    parser.add_argument("--program", type=Path, default=BUILD / "assay")
    parser.add_argument("--slower-program", type=Path, help="a build with a kernel made slower")
    arguments = parser.parse_args()
    if arguments.runs < 2:
        parser.error("--runs must be at least 2")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    programs = {"base": arguments.program.resolve()}
    if arguments.slower_program:
        programs["slower"] = arguments.slower_program.resolve()
    runs = gather_runs(programs, arguments.suite, arguments.runs, arguments.folder)
    command = [str(programs["base"]), "compare"]
    command += ["--threshold", arguments.threshold] if arguments.threshold else []

    pairs = list(itertools.permutations(runs["base"], 2))
    same = tally(command, pairs)
    with tempfile.TemporaryDirectory() as folder:
        copies = {run: scaled_copy(run, Path(folder), arguments.factor) for run in runs["base"]}
        scaled = tally(command, ((old, copies[new]) for old, new in pairs))
    columns = {"False alarms": same, f"Caught at {arguments.factor}x": scaled}

    print(
        f"Quiet on {same.share(same.pairs - same.failed_pairs)} of {same.pairs} pairs of runs of one build."
    )
    caught = scaled.slower.total() / len(scaled.slower) / scaled.pairs
    print(f"Caught {caught:.1%} of rows made {arguments.factor}x slower.")
    if "slower" in runs:
        real = columns["Slower in the second program"] = tally(
            command, itertools.product(runs["base"], runs["slower"])
        )
        print(f"Failed {real.share(real.failed_pairs)} of {real.pairs} pairs with the second program.")
    rows = [[name, *(each.share(each.slower[name]) for each in columns.values())] for name in same.slower]
    print(f"\n{markdown_table(['', *columns], rows)}")


if __name__ == "__main__":
    try:
        main()
    except MeasurementError as error:
        sys.exit(str(error))
