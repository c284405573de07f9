"""The scorecard's verdicts and its Markdown."""

import pytest
from score_table import RATIO, SHARE, Score, Target, format_table, format_time

DECODE_SHARE = Target("Decode, share of memory bandwidth", SHARE, 0.80, 0.92)
PREFILL_RATIO = Target("Prefill against llama.cpp", RATIO, 1.2, 1.8)
BATCH_RATIO = Target("Batched decode against llama.cpp", RATIO)


@pytest.mark.parametrize(
    ("ratio", "limit_share", "verdict"),
    [
        (1.19, 0.89, "**missed**"),
        (1.19, 0.9, "met by share of the limit"),
        (1.19, 1.5, "**missed**"),
        (1.2, 0, "met"),
        (1.8, 0, "aim met"),
    ],
)
def test_verdict_on_a_ratio_to_a_peer(ratio, limit_share, verdict):
    assert Score(PREFILL_RATIO, ratio, "", limit_share).verdict() == verdict


def test_an_impossible_share_meets_nothing():
    assert Score(DECODE_SHARE, 1.5, "").verdict() == "**above the limit**"


def test_table_has_a_column_for_each_shape_and_the_targets():
    small = [Score(DECODE_SHARE, 0.5, "a")]
    large = [Score(DECODE_SHARE, 0.85, "b"), Score(BATCH_RATIO, 2, "c")]
    assert format_table({"small": small, "large": large}).splitlines() == [
        "|  | small | large | Must reach | Aim |",
        "| --- | --- | --- | --- | --- |",
        "| Decode, share of memory bandwidth | 50.0% (a) **missed** | 85.0% (b) met | 80.0% | 92.0% |",
        "| Batched decode against llama.cpp |  | 2.00x (c) |  |  |",
    ]


def test_cell_without_a_detail_has_no_brackets():
    assert Score(PREFILL_RATIO, 1.5, "").cell() == "1.50x met"


def test_times_take_the_unit_that_suits_them():
    assert [format_time(us) for us in (2.345, 999, 12_340, 2e6)] == ["2.35 us", "999 us", "12.3 ms", "2.00 s"]
