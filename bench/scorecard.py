"""Measures assay beside llama.cpp, tokenizers and likwid-bench, and prints the result as Markdown.

    python3 bench/peers.py
    build/peers/venv/bin/python bench/scorecard.py

docs/benchmarks.md describes the method.
"""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

import peers
import probe_scores
import tokenizer_scores
from model_scores import MODEL_ROWS, Contest, Sizes
from processes import progress
from random_weights import ensure_checkpoints
from runners import Assay, Llama, Report, assay_bench
from score_table import Score, format_table

BUILD = peers.PEERS.parent
SHAPES = {path.parent.name: path for path in sorted(peers.BENCH.glob("shapes/*/config.json"), reverse=True)}
ROWS = [*MODEL_ROWS, "tokenizer", "probes"]
MACHINE = "{cpu} ({isa}). Threads: {threads}. {bandwidth_gb_s:.1f} GB/s, {peak_gflop_s:.0f} GFLOP/s in f32."
QUICK = Sizes(
    prompt=32, generate=4, depth=64, generate_at_depth=2, samples=1, trial_generate=2, trial_depth=16
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names = [*SHAPES, *ROWS]
    parser.add_argument(
        "--only",
        nargs="+",
        action="extend",
        default=[],
        choices=names,
        metavar="NAME",
        help=f"shapes and rows to keep: {', '.join(names)}",
    )
    parser.add_argument("--threads", type=int, help="for both programs; by default assay's choice")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to try the script out")
    parser.add_argument("--program", type=Path, default=BUILD / "assay")
    parser.add_argument(
        "--tokenizer-program", type=Path, default=BUILD / "tests/text/tokenizer/tokenizer_speed"
    )
    parser.add_argument("--tokenizer", type=Path, help="a tokenizer.json; by default SmolLM2's, from the hub")
    parser.add_argument("--output", type=Path, default=BUILD / "scorecard.json", help="for the raw reports")
    arguments = parser.parse_args()
    arguments.shapes = [name for name in SHAPES if name in arguments.only] or list(SHAPES)
    # A shape alone stands for the rows that depend on it.
    arguments.rows = [name for name in ROWS if name in arguments.only] or (
        list(MODEL_ROWS) if arguments.only else ROWS
    )
    return arguments


def require(path: Path, remedy: str) -> None:
    if not path.exists():
        sys.exit(f"{path} is missing. {remedy}")


class Scorecard:
    """Gathers the Markdown, and saves the raw reports after each row so that a failure loses nothing."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.program: Path = arguments.program.resolve()
        self.sizes = QUICK if arguments.quick else Sizes()
        self.limits = assay_bench(self.program, arguments.threads, "limits")
        self.machine: Report = self.limits["machine"]
        self.raw: Report = {"sizes": asdict(self.sizes), "limits": self.limits}
        self.paragraphs = [MACHINE.format_map(self.machine)]

    def save(self) -> None:
        self.arguments.output.parent.mkdir(parents=True, exist_ok=True)
        self.arguments.output.write_text(json.dumps(self.raw, indent=1) + "\n")

    def score_shape(self, shape: str, rows: list[str]) -> list[Score]:
        folder, threads = peers.PEERS / "models" / shape, self.machine["threads"]
        ensure_checkpoints(SHAPES[shape], folder)
        has_bf16 = any(row["name"] == "bf16 peak" for row in self.limits["rows"])
        contest = Contest(Assay(self.program, threads, folder), Llama(threads, folder), self.sizes, has_bf16)
        self.raw[shape] = {"assay": contest.assay.reports, "llama.cpp": contest.llama.reports}
        scores = []
        for row in rows:
            progress(f"{shape}: {row}")
            scores += MODEL_ROWS[row](contest)
            self.save()
        return scores

    def add_models(self, rows: list[str]) -> None:
        self.raw["llama.cpp"] = {"package": peers.LLAMA_VERSION, "features": peers.llama_features()}
        columns = {shape: self.score_shape(shape, rows) for shape in self.arguments.shapes}
        peer = f"llama.cpp is that of {peers.LLAMA_PACKAGE} {peers.LLAMA_VERSION}."
        self.paragraphs += [f"{self.sizes} {peer}", format_table(columns)]

    def score_tokenizer(self) -> list[Score]:
        progress("tokenizer")
        self.raw["tokenizer"] = tokenizer_scores.measure(
            self.arguments.tokenizer_program, self.arguments.tokenizer
        )
        return tokenizer_scores.scores(self.raw["tokenizer"])

    def score_probes(self) -> list[Score]:
        if not probe_scores.can_check(self.machine):
            self.paragraphs.append("The probes were not checked: that takes likwid-bench and an x86 CPU.")
            return []
        progress("probes")
        self.raw["probes"] = probe_scores.measure(self.program, self.machine)
        return probe_scores.scores(self.raw["probes"])


def main() -> None:
    arguments = parse_arguments()
    model_rows = [row for row in arguments.rows if row in MODEL_ROWS]
    require(arguments.program, "Run make, or give --program.")
    if model_rows:
        require(peers.LLAMA_BATCHED_BENCH, "Run bench/peers.py.")
    if "tokenizer" in arguments.rows:
        require(arguments.tokenizer_program, "Build the target tokenizer_speed, or give --tokenizer-program.")

    card = Scorecard(arguments)
    # The short rows go first, so that what they lack shows at once.
    others = card.score_tokenizer() if "tokenizer" in arguments.rows else []
    others += card.score_probes() if "probes" in arguments.rows else []
    if model_rows:
        card.add_models(model_rows)
    if others:
        card.paragraphs.append(format_table({"Measured": others}))
    card.save()
    print("\n\n".join(card.paragraphs))
    progress(f"raw reports: {arguments.output}")


if __name__ == "__main__":
    main()
