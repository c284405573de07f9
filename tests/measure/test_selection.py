"""What the scorecard's --only keeps."""

import pytest
from selection import Section, select

SECTIONS = (
    Section("ops", "", print),
    Section("dense", "", print, ("small", "large"), ("decode", "load")),
    Section("gemma", "", print, ("e2b",), ("decode",)),
)


@pytest.mark.parametrize(
    ("only", "kept"),
    [
        ("", "ops; dense small large decode load; gemma e2b decode"),
        ("ops", "ops"),
        ("small", "dense small decode load"),
        ("ops load", "ops; dense small large load"),
        ("dense decode", "dense small large decode"),
        ("gemma load", ""),
    ],
)
def test_only_narrows_sections_shapes_and_rows(only, kept):
    sections = select(SECTIONS, only.split())
    assert "; ".join(" ".join((each.name, *each.shapes, *each.rows)) for each in sections) == kept
