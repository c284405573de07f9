"""What --only keeps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sitting import Sitting


@dataclass(frozen=True)
class Section:
    """A part of the scorecard. `measure` returns its Markdown. Those that run models have shapes and rows."""

    name: str
    title: str
    measure: Callable[[Sitting, "Section"], str]
    shapes: tuple[str, ...] = ()
    rows: tuple[str, ...] = ()


def names_in(sections: Sequence[Section]) -> list[str]:
    names = [section.name for section in sections]
    names += [shape for section in sections for shape in section.shapes]
    names += [row for section in sections for row in section.rows]
    return list(dict.fromkeys(names))


def select(sections: Sequence[Section], only: Sequence[str]) -> list[Section]:
    """Shapes and rows narrow the sections that run models, and stand for all of those if none is named."""
    shapes = {shape for section in sections for shape in section.shapes if shape in only}
    rows = {row for section in sections for row in section.rows if row in only}
    names = {section.name for section in sections if section.name in only or not only}
    model_names = {section.name for section in sections if section.shapes}
    if (shapes or rows) and not names & model_names:
        names |= model_names

    narrowed = [
        replace(
            section,
            shapes=tuple(shape for shape in section.shapes if shape in shapes or not shapes),
            rows=tuple(row for row in section.rows if row in rows or not rows),
        )
        for section in sections
        if section.name in names
    ]
    return [part for part in narrowed if part.name not in model_names or (part.shapes and part.rows)]
