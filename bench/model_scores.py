"""The scorecard's rows for one model shape."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median

import score_table as table
from runners import LLAMA_SETTINGS, Assay, Llama, LlamaSetting, Report, Work
from score_table import Score, Target


@dataclass(frozen=True)
class Sizes:
    prompt: int = 512
    generate: int = 128
    batch: int = 8
    depth: int = 4096
    generate_at_depth: int = 32
    samples: int = 3
    trial_generate: int = 16
    trial_depth: int = 1024

    def __str__(self) -> str:
        return (
            f"Prefill of {self.prompt} tokens; decode of {self.generate}, alone and at batch {self.batch}; "
            f"decode of only {self.generate_at_depth} at depth {self.depth}. Medians of {self.samples}."
        )


@dataclass(frozen=True)
class Speed:
    tokens_per_s: float
    limit_share: float

    def share(self, target: Target) -> Score:
        return Score(target, self.limit_share, f"{self.tokens_per_s:.1f} tokens/s")

    def against(self, target: Target, peer_samples: list[float], setting: LlamaSetting) -> Score:
        peer = median(peer_samples)
        detail = f"{self.tokens_per_s:.1f} against {peer:.1f} with {setting}"
        return Score(target, self.tokens_per_s / peer, detail, self.limit_share)


def speed_of(reports: list[Report], index: int = -1) -> Speed:
    rows = [report["rows"][index] for report in reports]
    return Speed(median(row["tokens_per_s"] for row in rows), median(row["limit_share"] for row in rows))


@dataclass
class Contest:
    """The two programs take turns sample by sample, so that drift hits both alike."""

    assay: Assay
    llama: Llama
    sizes: Sizes
    has_bf16: bool

    def take_turns(
        self, work: Work, setting: LlamaSetting, activations: str = "auto"
    ) -> tuple[list[Report], list[float]]:
        reports, peer_samples = [], []
        for _ in range(self.sizes.samples):
            reports.append(self.assay.run(work, activations=activations))
            peer_samples += self.llama.tokens_per_s(work, setting)
        return reports, peer_samples

    @cached_property
    def decode_setting(self) -> LlamaSetting:
        return self.llama.best_setting(Work(generate=self.sizes.trial_generate), LLAMA_SETTINGS)

    def decode(self) -> list[Score]:
        reports, peer = self.take_turns(Work(generate=self.sizes.generate), self.decode_setting)
        ours = speed_of(reports)
        return [ours.share(table.DECODE_SHARE), ours.against(table.DECODE_RATIO, peer, self.decode_setting)]

    def depth(self) -> list[Score]:
        """One turn each, because every process fills the depth anew."""
        trial = Work(generate=self.sizes.trial_generate, depth=self.sizes.trial_depth)
        settings = [setting for setting in LLAMA_SETTINGS if setting.weights == self.decode_setting.weights]
        setting = self.llama.best_setting(trial, settings)
        work = Work(generate=self.sizes.generate_at_depth, depth=self.sizes.depth)
        ours = speed_of([self.assay.run(work, self.sizes.samples)])
        peer = self.llama.tokens_per_s(work, setting, self.sizes.samples)
        return [ours.share(table.DEPTH_SHARE), ours.against(table.DEPTH_RATIO, peer, setting)]

    def prefill(self) -> list[Score]:
        work = Work(prompt=self.sizes.prompt)
        setting = self.llama.best_setting(work, LLAMA_SETTINGS)
        reports, peer = self.take_turns(work, setting)
        ours = speed_of(reports)
        ratio = table.PREFILL_F32_RATIO if self.has_bf16 else table.PREFILL_RATIO
        scores = [ours.share(table.PREFILL_SHARE), ours.against(ratio, peer, setting)]
        if self.has_bf16:
            reports, peer = self.take_turns(work, setting, activations="bf16")
            scores.append(speed_of(reports).against(table.PREFILL_BF16_RATIO, peer, setting))
        return scores

    def batch(self) -> list[Score]:
        work = Work(generate=self.sizes.generate, batch=self.sizes.batch)
        setting = self.llama.best_setting(replace(work, generate=self.sizes.trial_generate), LLAMA_SETTINGS)
        reports, peer = self.take_turns(work, setting)
        alone, together = speed_of(reports, index=0), speed_of(reports)
        detail = f"{together.tokens_per_s:.1f} against {alone.tokens_per_s:.1f} tokens/s"
        return [
            Score(table.BATCH_GAIN, together.tokens_per_s / alone.tokens_per_s, detail),
            together.against(table.BATCH_RATIO, peer, setting),
        ]

    def load(self) -> list[Score]:
        # The first load warms the disk cache.
        _, *loads = (self.assay.run(Work(generate=1))["model"] for _ in range(self.sizes.samples + 1))
        seconds = median(load["load_s"] for load in loads)
        return [Score(table.LOAD_SPEED, median(load["load_gb_s"] for load in loads), f"{seconds:.2f} s")]

    def memory(self) -> list[Score]:
        """The closest that any run so far came to its bound."""
        self.assay.run(Work(self.sizes.prompt, self.sizes.trial_generate, batch=self.sizes.batch))
        models = [report["model"] for report in self.assay.reports]
        pairs = [(model["memory_bound_bytes"], model["peak_resident_bytes"]) for model in models]
        bound, peak = min(pairs, key=lambda pair: pair[0] / pair[1])
        return [Score(table.MEMORY_ROOM, bound / peak, f"{bound / 1e6:.0f} MB over {peak / 1e6:.0f} MB")]


MODEL_ROWS: dict[str, Callable[[Contest], list[Score]]] = {
    "decode": Contest.decode,
    "depth": Contest.depth,
    "prefill": Contest.prefill,
    "batch": Contest.batch,
    "load": Contest.load,
    "memory": Contest.memory,
}
