"""The targets, and the Markdown table that holds figures against them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    """Higher is better. `unit` formats a value; a target with no `must` is only shown."""

    title: str
    unit: str
    must: float | None = None
    aim: float | None = None

    def format(self, value: float | None) -> str:
        return "" if value is None else self.unit.format(value)


@dataclass(frozen=True)
class Score:
    target: Target
    value: float
    detail: str
    limit_share: float = 0  # Of a ratio to a peer, which is also met by coming close to the machine's limit.

    def verdict(self) -> str:
        if self.target.must is None:
            return ""
        if self.target.aim is not None and self.value >= self.target.aim:
            return "aim met"
        if self.value >= self.target.must:
            return "met"
        return "met by share of the limit" if self.limit_share >= 0.9 else "**missed**"

    def cell(self) -> str:
        return f"{self.target.format(self.value)} ({self.detail}) {self.verdict()}".rstrip()


SHARE, RATIO = "{:.1%}", "{:.2f}x"

DECODE_SHARE = Target("Decode, share of memory bandwidth", SHARE, 0.80, 0.92)
DECODE_RATIO = Target("Decode against llama.cpp", RATIO, 1)
DEPTH_SHARE = Target("Decode at depth, share of bandwidth with KV bytes", SHARE, 0.65, 0.85)
DEPTH_RATIO = Target("Decode at depth against llama.cpp", RATIO)
PREFILL_SHARE = Target("Prefill, share of f32 peak", SHARE, 0.70, 0.85)
PREFILL_RATIO = Target("Prefill against llama.cpp", RATIO, 1.2, 1.8)
PREFILL_F32_RATIO = Target("Prefill with f32 activations against llama.cpp", RATIO)
PREFILL_BF16_RATIO = Target("Prefill with bf16 activations against llama.cpp", RATIO, 1.2, 1.8)
BATCH_GAIN = Target("Batched decode, total tokens against batch 1", RATIO, 3.5, 6)
BATCH_RATIO = Target("Batched decode against llama.cpp", RATIO)
LOAD_SPEED = Target("Load from a warm disk cache", "{:.2f} GB/s", 1, 3)
MEMORY_ROOM = Target("Memory bound over peak resident memory", RATIO, 1)


def format_table(columns: dict[str, list[Score]]) -> str:
    """A row for each target, in the order in which they first appear."""
    cells = [{score.target: score.cell() for score in scores} for scores in columns.values()]
    rows = [["", *columns, "Must reach", "Aim"], ["---"] * (len(columns) + 3)]
    for target in dict.fromkeys(target for column in cells for target in column):
        figures = [column.get(target, "") for column in cells]
        rows.append([target.title, *figures, target.format(target.must), target.format(target.aim)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
