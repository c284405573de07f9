"""The scorecard's rows for the tokenizer."""

from pathlib import Path

import tokenizer_speed
from huggingface_hub import hf_hub_download
from score_table import RATIO, Score, Target

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

SPEEDUP = Target("Tokenizer against `tokenizers`", RATIO, 2, 5)
# Linear time keeps 1x but for cache misses; quadratic time would keep 0.1x.
LINEARITY = Target("Tokenizer's speed on a 10 MB word against a 1 MB word", RATIO, 0.5)


def measure(program: Path, tokenizer_json: Path | None) -> dict[str, float]:
    return tokenizer_speed.measure(
        program, tokenizer_json or Path(hf_hub_download(DEFAULT_MODEL, "tokenizer.json"))
    )


def scores(figures: dict[str, float]) -> list[Score]:
    speeds = "{encode_mb_per_s:.1f} against {peer_encode_mb_per_s:.1f} MB/s".format_map(figures)
    times = "{word_10mb_s:.2f} s and {word_1mb_s:.3f} s".format_map(figures)
    return [
        Score(SPEEDUP, figures["encode_speedup"], speeds),
        Score(LINEARITY, 10 / figures["word_growth"], times),
    ]
