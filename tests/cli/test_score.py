"""`assay score`."""

import math

import pytest
from checkpoints import BOS, FIXTURES, read_expected
from program import assay, assay_json, assert_holds, ids, refusal


def log_softmax(row, token):
    return row[token] - math.log(sum(map(math.exp, row)))


@pytest.mark.parametrize("family", ["llama", "mistral", "gpt2"])
def test_logprobs_are_those_of_transformers(family):
    prompt, tokens, rows = read_expected(family)
    score = assay_json(
        "score", FIXTURES / "models" / family, "--token-ids", ids(prompt + tokens), "--kv", "f32"
    )
    assert score["tokens"] == prompt + tokens
    logprobs = score["logprobs"]
    assert logprobs[len(prompt) - 1 :] == pytest.approx(list(map(log_softmax, rows, tokens)), abs=1e-3)
    assert score["perplexity"] == pytest.approx(math.exp(-sum(logprobs) / len(logprobs)))


@pytest.mark.parametrize(
    ("stride", "windows"),
    [
        ([], [(0, 16), (8, 24), (16, 32), (19, 35)]),
        (["--stride", 15], [(0, 16), (15, 31), (19, 35)]),
    ],
)
def test_a_long_text_is_scored_over_a_sliding_window(model, stride, windows):
    tokens = list(range(40, 75))
    expected = []
    for begin, end in windows:
        alone = assay_json("score", model, "--token-ids", ids(tokens[begin:end]))["logprobs"]
        expected += alone[len(expected) - begin :]
    assert (
        assay_json("score", model, "--token-ids", ids(tokens), "--context", 16, *stride)["logprobs"]
        == expected
    )


def test_a_file_is_plain_text_however_it_was_saved(model, tmp_path):
    (tmp_path / "text.txt").write_bytes(b"\xef\xbb\xbfa\r\nb\r\n")
    score = assay_json("score", model, "--file", tmp_path / "text.txt")
    assert score["tokens"] == [BOS, *b"a\nb\n"]
    assert (
        assay("score", model, stdin="a\nb\n").stdout
        == f"perplexity {score['perplexity']:.4f} over 4 tokens\n"
    )


def test_what_cannot_be_scored_is_refused(model):
    assert "at least 2 tokens" in refusal("score", model, "")
    assert "at least 2 tokens" in refusal("score", model, "Hello", "--context", 1)
    assert "out of range" in refusal("score", model, "--token-ids", "1,2,999")
    assert "UTF-8" in refusal("score", model, stdin=b"a\xff")
    assert_holds(refusal("score", model, "Hello", "--context", 8, "--stride", 8), "--stride", "1 to 7")
