"""assay and llama.cpp take turns sample by sample, so that drift hits both alike."""

from dataclasses import dataclass
from statistics import median

from runners import Assay, Llama, LlamaSetting, PeerSpeed, Report, Work, llama_settings
from sizes import Sizes


@dataclass
class Contest:
    assay: Assay
    llama: Llama
    kinds: tuple[str, ...]  # The GGUF files that llama.cpp may choose from.
    sizes: Sizes

    def run(self, work: Work, activations: str = "auto") -> tuple[list[Report], PeerSpeed]:
        """llama.cpp tries every setting first. For a prefill, that trial's winner is its first sample."""
        trial = Work(work.prompt, min(work.generate, self.sizes.trial_generate), batch=work.batch)
        best = self.llama.best(trial, llama_settings(self.kinds))
        reports, peer = [], [best] if trial == work else []
        for _ in range(self.sizes.samples):
            reports.append(self.assay.run(work, activations=activations))
            if len(peer) < self.sizes.samples:
                peer.append(self.llama.speed(work, best.setting))
        return reports, PeerSpeed(median(speed.tokens_per_s for speed in peer), best.setting)

    @property
    def work_at_depth(self) -> Work:
        return Work(generate=self.sizes.generate_at_depth, depth=self.sizes.depth)

    def setting_at_depth(self) -> LlamaSetting:
        """The file that is best at depth 0, with the attention that is best at a lesser depth."""
        kind = self.kinds[0]
        if len(self.kinds) > 1:
            trial = Work(generate=self.sizes.trial_generate)
            kind = self.llama.best(trial, llama_settings(self.kinds)).setting.weights
        trial = Work(generate=self.sizes.trial_generate, depth=self.sizes.trial_depth)
        return self.llama.best(trial, llama_settings([kind])).setting
