"""Measures assay's tokenizer beside the `tokenizers` library, in CPU time on one thread.

    cmake --build build --target tokenizer_speed
    python bench/tokenizer_speed.py build/tests/text/tokenizer/tokenizer_speed TOKENIZER_JSON

The two take turns, each run starts from a newly loaded tokenizer so that no cache has seen the text, and
each figure is the best of its runs.
"""

import argparse
import json
import os
import random
import string
import subprocess
import sysconfig
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

from tokenizers import Tokenizer

ROUNDS = 3
CORPUS_BYTES = 4_000_000
# The peer's speed depends on how much it gets in one call, so it is timed on each and keeps its best.
DOCUMENT_CHARACTERS = (500, 4000)


@dataclass
class Run:
    load_s: float
    encode_s: float
    id_count: int
    id_sum: int


def read_corpus() -> str:
    """Real text that comes with Python: its manual's prose, some Chinese, Japanese and Korean, and code."""
    library = Path(sysconfig.get_path("stdlib"))
    files = sorted(library.glob("test/cjkencodings/*-utf8.txt")) + sorted(library.glob("*.py"))
    parts = list(dict.fromkeys(topics.values())) + [path.read_text(encoding="utf-8") for path in files]
    return "".join(parts).replace("\0", "").encode()[:CORPUS_BYTES].decode(errors="ignore")


def run_assay(program: Path, tokenizer_json: Path, documents: list[str]) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        text_file = Path(folder) / "text"
        text_file.write_bytes("\0".join(documents).encode())
        output = subprocess.check_output([program.resolve(), tokenizer_json, text_file])
    return Run(**json.loads(output))


def run_peer(tokenizer_json: Path, documents: list[str]) -> Run:
    start = time.process_time()
    tokenizer = Tokenizer.from_file(str(tokenizer_json))
    loaded = time.process_time()
    tokenizer.no_padding()
    tokenizer.no_truncation()
    encodings = tokenizer.encode_batch_fast(documents)  # Its quickest call, which skips offsets.
    encoded = time.process_time()
    ids = [token for encoding in encodings for token in encoding.ids]
    return Run(loaded - start, encoded - loaded, len(ids), sum(ids))


def run_both(program: Path, tokenizer_json: Path, documents: list[str]) -> tuple[Run, Run]:
    ours, peer = run_assay(program, tokenizer_json, documents), run_peer(tokenizer_json, documents)
    if (ours.id_count, ours.id_sum) != (peer.id_count, peer.id_sum):
        raise RuntimeError(f"{tokenizer_json}: assay and tokenizers gave different ids")
    return ours, peer


def measure(program: Path, tokenizer_json: Path) -> dict[str, float]:
    """`program` is the tokenizer_speed target. A `word_growth` of 10 is linear time."""
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    corpus = read_corpus()
    megabytes = len(corpus.encode()) / 1e6
    runs = [
        run_both(program, tokenizer_json, [corpus[at : at + size] for at in range(0, len(corpus), size)])
        for _ in range(ROUNDS)
        for size in DOCUMENT_CHARACTERS
    ]
    encode_s = min(ours.encode_s for ours, _ in runs)
    peer_encode_s = min(peer.encode_s for _, peer in runs)
    load_s = min(ours.load_s for ours, _ in runs)
    peer_load_s = min(peer.load_s for _, peer in runs)

    word = "".join(random.Random(1).choices(string.ascii_lowercase, k=10_000_000))
    short = [run_both(program, tokenizer_json, [word[:1_000_000]]) for _ in range(ROUNDS)]
    word_1mb_s = min(ours.encode_s for ours, _ in short)
    word_10mb_s = min(run_assay(program, tokenizer_json, [word]).encode_s for _ in range(ROUNDS))
    return {
        "text_mb": megabytes,
        "encode_mb_per_s": megabytes / encode_s,
        "peer_encode_mb_per_s": megabytes / peer_encode_s,
        "encode_speedup": peer_encode_s / encode_s,
        "load_s": load_s,
        "peer_load_s": peer_load_s,
        "load_speedup": peer_load_s / load_s,
        "word_1mb_s": word_1mb_s,
        "peer_word_1mb_s": min(peer.encode_s for _, peer in short),
        "word_10mb_s": word_10mb_s,
        "word_growth": word_10mb_s / word_1mb_s,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("program", type=Path)
    parser.add_argument("tokenizer_json", type=Path)
    arguments = parser.parse_args()
    print(json.dumps(measure(arguments.program, arguments.tokenizer_json), indent=2))


if __name__ == "__main__":
    main()
