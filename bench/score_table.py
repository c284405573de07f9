"""Targets, and the Markdown tables that hold figures against them."""

from collections.abc import Iterable
from dataclasses import dataclass

SHARE, RATIO = "{:.1%}", "{:.2f}x"
# A share above this means that the probe was disturbed or a count is wrong, so it meets nothing.
MOST_SHARE = 1.05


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
        if self.target.unit == SHARE and self.value > MOST_SHARE:
            return "**above the limit**"
        if self.target.aim is not None and self.value >= self.target.aim:
            return "aim met"
        if self.value >= self.target.must:
            return "met"
        return "met by share of the limit" if 0.9 <= self.limit_share <= MOST_SHARE else "**missed**"

    def cell(self) -> str:
        parts = (self.target.format(self.value), self.detail and f"({self.detail})", self.verdict())
        return " ".join(part for part in parts if part)


def format_time(us: float) -> str:
    value, unit = (us / 1e6, "s") if us >= 1e6 else (us / 1e3, "ms") if us >= 1e3 else (us, "us")
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def markdown_table(titles: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (titles, ["---"] * len(titles), *rows))


def format_table(columns: dict[str, list[Score]]) -> str:
    """A row for each target, in the order in which they first appear."""
    cells = [{score.target: score.cell() for score in scores} for scores in columns.values()]
    rows = []
    for target in dict.fromkeys(target for column in cells for target in column):
        figures = [column.get(target, "") for column in cells]
        rows.append([target.title, *figures, target.format(target.must), target.format(target.aim)])
    return markdown_table(["", *columns, "Must reach", "Aim"], rows)
