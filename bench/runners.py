"""assay and llama.cpp behind one way to ask for a workload. Both keep every report that they get."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from peers import LLAMA_BATCHED_BENCH, LLAMA_BENCH
from processes import output_of
from random_weights import GGUF_TYPES, gguf_path

Report = dict[str, Any]


@dataclass(frozen=True)
class Work:
    prompt: int = 0
    generate: int = 0
    depth: int = 0
    batch: int = 1


def assay_bench(program: Path, threads: int | None, *arguments: str | int | Path) -> Report:
    if threads is not None:
        arguments += ("--threads", threads)
    report: Report = json.loads(output_of(program, "bench", *arguments, "--json"))
    return report


@dataclass
class Assay:
    program: Path
    threads: int
    model: Path
    reports: list[Report] = field(default_factory=list)

    def run(self, work: Work, samples: int = 1, activations: str = "auto") -> Report:
        """Has a row for batch 1 too, ahead of the work's own."""
        options: dict[str, str | int] = {
            "--prompt": work.prompt,
            "--generate": work.generate,
            "--depth": work.depth,
            "--batch": f"1,{work.batch}",
            "--iterations": samples,
            "--activations": activations,
            "--head": "full",
            "--speculate": "off",
        }
        words = [word for option in options.items() for word in option]
        self.reports.append(assay_bench(self.program, self.threads, "model", self.model, *words))
        return self.reports[-1]


@dataclass(frozen=True)
class LlamaSetting:
    weights: str
    flash_attention: str

    def __str__(self) -> str:
        return f"{self.weights}, flash attention {self.flash_attention}"


LLAMA_SETTINGS = [LlamaSetting(weights, flash) for weights in GGUF_TYPES for flash in ("on", "off")]


@dataclass
class Llama:
    threads: int
    model: Path
    reports: list[Report] = field(default_factory=list)

    def tokens_per_s(self, work: Work, setting: LlamaSetting, samples: int = 1) -> list[float]:
        common: list[str | int | Path] = ["-m", gguf_path(self.model, setting.weights)]
        common += ["-fa", setting.flash_attention, "-t", self.threads]
        if work.batch > 1:
            return [self._batched(work, common) for _ in range(samples)]
        sizes = ("-p", work.prompt, "-n", work.generate, "-d", work.depth, "-r", samples)
        [report] = json.loads(output_of(LLAMA_BENCH, *common, *sizes, "-o", "json"))
        self.reports.append(report)
        return list(report["samples_ts"])

    def _batched(self, work: Work, common: list[str | int | Path]) -> float:
        prompt = work.depth + 1
        context = work.batch * (prompt + work.generate)
        sizes = ("-npp", prompt, "-ntg", work.generate, "-npl", work.batch, "-c", context)
        output = output_of(LLAMA_BATCHED_BENCH, *common, *sizes, "--output-format", "jsonl")
        [report] = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
        self.reports.append(report | {"arguments": [str(word) for word in common]})
        return float(report["speed_tg"])

    def best_setting(self, trial: Work, settings: list[LlamaSetting]) -> LlamaSetting:
        return max(settings, key=lambda setting: self.tokens_per_s(trial, setting)[0])
