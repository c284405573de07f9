"""Measures the loading of a tokenizer as large as Gemma's, beside the `tokenizers` library, in CPU time.

    cmake --build build --target tokenizer_speed
    python bench/tokenizer_load.py build/tests/text/tokenizer/tokenizer_speed

Gemma's own file is gated, so this generates one of the same build and size. `--file` names where to keep it,
or a tokenizer.json to measure in its place. The two take turns, each figure is the best of its runs, and
their ids must agree.
"""

import argparse
import json
import os
import random
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tokenizer_speed import read_corpus, run_assay, run_both
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

VOCABULARY_SIZE = 262_144
MERGES = 514_906
UNUSED_TOKENS = 6_242
COMMON_WORDS = 8_000
ROUNDS = 5
SAMPLE_CHARACTERS = 300_000

SPECIAL_TOKENS = ["<pad>", "<eos>", "<bos>", "<unk>", "<start_of_turn>", "<end_of_turn>", "<|channel>"]
PLAIN_TOKENS = [
    *(character * count for character in "\n\t" for count in range(1, 32)),
    *("▁" * count for count in range(2, 32)),
    *(f"<{slash}{tag}>" for tag in ("table", "tr", "td", "h1", "h2", "b", "code") for slash in ("", "/")),
    *(f"<unused{number}>" for number in range(UNUSED_TOKENS)),
]
# The first letter, the number of letters, the longest word and the share of words.
SCRIPTS = [
    (0x61, 26, 10, 60),
    (0x430, 32, 8, 12),
    (0x627, 20, 6, 5),
    (0x905, 50, 5, 8),
    (0x4E00, 19_000, 3, 15),
]


def invented_words(seed: int) -> Iterator[str]:
    """Words in several scripts, whose first letters are the most common."""
    draw = random.Random(seed)
    while True:
        ((first, letters, longest, _),) = draw.choices(SCRIPTS, [script[3] for script in SCRIPTS])
        length = draw.randint(2, longest)
        yield "".join(chr(first + int(letters ** draw.random()) - 1) for _ in range(length))


def make_pieces(corpus: str) -> list[str]:
    """Real text's common words and then invented ones, each with the beginnings and endings that build it."""
    letters = [chr(first + index) for first, count, _, _ in SCRIPTS for index in range(count)]
    reserved = [*SPECIAL_TOKENS, *PLAIN_TOKENS, *(f"<0x{byte:02X}>" for byte in range(256))]
    pieces = dict.fromkeys([*reserved, "▁", *map(chr, range(0x21, 0x7F)), *letters])
    common = [word for word, _ in Counter(corpus.split()).most_common() if word.isascii() and len(word) < 16]
    for words in (common[:COMMON_WORDS], invented_words(1)):
        for word in words:
            if len(pieces) >= VOCABULARY_SIZE:
                break
            spaced = "▁" + word
            pieces |= dict.fromkeys(spaced[:end] for end in range(2, len(spaced) + 1))
            pieces |= dict.fromkeys(word[start:] for start in reversed(range(len(word))))
    return list(pieces)[:VOCABULARY_SIZE]


def make_merges(pieces: list[str]) -> list[tuple[str, str]]:
    """As for a converted SentencePiece model, a piece has a merge for each way to cut it into two others."""
    known = set(pieces)
    cuts = [(piece[:at], piece[at:]) for piece in pieces for at in range(1, len(piece))]
    merges = [(left, right) for left, right in cuts if left in known and right in known]
    return [merges[index] for index in sorted(random.Random(2).sample(range(len(merges)), MERGES))]


def write_tokenizer(path: Path, corpus: str) -> None:
    pieces = make_pieces(corpus)
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    tokenizer = Tokenizer(
        models.BPE(vocabulary, make_merges(pieces), unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    )
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in PLAIN_TOKENS])
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    tokenizer.post_processor = processors.TemplateProcessing(
        "<bos> $A", "<bos> $A <bos> $B:1", [("<bos>", vocabulary["<bos>"])]
    )
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    tokenizer.save(str(path))


def varied_documents(corpus: str) -> list[str]:
    """Prose, code, other scripts, added tokens and near misses of them, and characters with no piece."""
    draw, words = random.Random(3), invented_words(4)
    odd = [
        *SPECIAL_TOKENS,
        *draw.sample(PLAIN_TOKENS, 200),
        "<unused",
        "<unused99999>",
        "🦀",
        "é\u0301",
        "\r\n",
    ]
    mixed = "".join(next(words) + draw.choice([" ", " ", "", draw.choice(odd)]) for _ in range(20_000))
    return [corpus[:SAMPLE_CHARACTERS], corpus[-SAMPLE_CHARACTERS:], mixed, " " * 5000, "Z" * 5000]


def measure(program: Path, tokenizer_json: Path) -> dict[str, float]:
    """`program` is the tokenizer_speed target. A `line_growth` of 10 is linear time."""
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    corpus = read_corpus()
    if not tokenizer_json.exists():
        write_tokenizer(tokenizer_json, corpus)
    documents = varied_documents(corpus)
    megabytes = sum(len(document.encode()) for document in documents) / 1e6
    runs = [run_both(program, tokenizer_json, documents) for _ in range(ROUNDS)]
    load_s = min(ours.load_s for ours, _ in runs)
    peer_load_s = min(peer.load_s for _, peer in runs)

    # With no space and no added token, the whole line is one word.
    line = "".join(corpus.split()).replace("<", "")[:1_000_000]
    line_s = [
        min(run_assay(program, tokenizer_json, [line * copies]).encode_s for _ in range(2))
        for copies in (1, 10)
    ]
    return {
        "file_mb": tokenizer_json.stat().st_size / 1e6,
        "load_s": load_s,
        "peer_load_s": peer_load_s,
        "load_speedup": peer_load_s / load_s,
        "encode_mb_per_s": megabytes / min(ours.encode_s for ours, _ in runs),
        "peer_encode_mb_per_s": megabytes / min(peer.encode_s for _, peer in runs),
        "line_growth": line_s[1] / line_s[0],
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("program", type=Path)
    parser.add_argument("--file", type=Path, help="a tokenizer.json, generated if it does not exist")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        figures = measure(arguments.program, arguments.file or Path(folder) / "tokenizer.json")
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
