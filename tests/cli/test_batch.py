"""`assay run --batch`."""

import json

import pytest
from checkpoints import BOS, chat_tokens
from program import assay, assay_json, assert_holds, ids


def run_batch(model, lines, *arguments, status=0):
    """`lines` are bytes as saved, or a list of objects."""
    path = model / "batch.jsonl"
    path.write_bytes(lines if isinstance(lines, bytes) else "\n".join(map(json.dumps, lines)).encode())
    output = assay("run", model, "--batch", path, *arguments, status=status).stdout
    return [json.loads(line) for line in output.split("\n")[:-1]]


def test_each_line_gives_the_bits_that_it_gives_alone(model):
    options = ["--temperature", 1, "--seed", 5, "--top-logits", 2, "--ignore-eos"]
    # More lines than run at once, and the later ones finish first.
    lines = [{"token_ids": list(range(1, 2 + 3 * (i % 7))), "max_tokens": 24 - i} for i in range(20)]
    for line, reply in zip(lines, run_batch(model, lines, *options), strict=True):
        alone = assay_json(
            "run", model, "--token-ids", ids(line["token_ids"]), "-n", line["max_tokens"], *options
        )
        assert reply | {"timing": None} == alone | {"timing": None}


def test_copies_agree_with_a_seed_and_differ_without(model):
    options = ["--temperature", 2, "-n", 12, "--ignore-eos"]
    lines = [{"prompt": "The same words, long enough to share some pages. " * 6}] * 18
    assert len({tuple(reply["tokens"]) for reply in run_batch(model, lines, *options, "--seed", 1)}) == 1
    first, second = run_batch(model, lines[:2], *options)
    assert first["tokens"] != second["tokens"]
    (again,) = run_batch(model, [lines[0] | {"seed": second["provenance"]["seed"]}], *options)
    assert again["tokens"] == second["tokens"]


def test_the_three_kinds_of_line(model):
    own_system = [{"role": "system", "content": "Own"}, {"role": "user", "content": "c"}]
    lines = [
        {"prompt": "a", "messages": None, "id": "first"},
        {"messages": [{"role": "user", "content": "b"}]},
        {"messages": own_system},
        {"token_ids": [5, 9, 2], "id": 4},
    ]
    replies = run_batch(model, lines, "-n", 1, "--system", "S")
    assert [reply["prompt_tokens"] for reply in replies] == [
        chat_tokens(("system", "S"), ("user", "a")),
        chat_tokens(("system", "S"), ("user", "b")),
        chat_tokens(("system", "Own"), ("user", "c")),
        [5, 9, 2],
    ]
    assert [reply.get("id") for reply in replies] == ["first", None, None, 4]


def test_a_line_may_have_its_own_stop_strings(scripted):
    lines = [{"prompt": "a"}, {"prompt": "a", "stop": "o w"}, {"prompt": "a", "stop": []}]
    replies = run_batch(scripted(b"Hel", b"lo", b" world"), lines, "--stop", "lo")
    assert [reply["text"] for reply in replies] == ["Hel", "Hell", "Hello world"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_works(model, encoding):
    saved = '{"prompt": "é"}\r\n\r\n  \r\n{"prompt": "b"}\r\n\r\n'.encode(encoding)
    replies = run_batch(model, saved, "-n", 1, "--raw")
    assert [reply["prompt_tokens"] for reply in replies] == [[BOS, *"é".encode()], [BOS, 98]]


BAD_LINES = [
    (b'{"prompt": ', "JSON"),
    (b'{"prompt": "\xff"}', "UTF-8"),
    (b'["prompt"]', "object"),
    (b'{"text": "a"}', "none of the keys"),
    (b'{"prompt": "a", "token_ids": [1]}', "more than one"),
    (b'{"prompt": 3}', "prompt"),
    (b'{"messages": "a"}', "messages"),
    (b'{"token_ids": []}', "empty"),
    (b'{"token_ids": [1.5]}', "token_ids"),
    (b'{"token_ids": [4294967297]}', "4294967297"),
    (b'{"token_ids": [999]}', "out of range"),
    (b'{"prompt": "a", "top_p": 2}', "top_p"),
    (b'{"prompt": "' + b"x" * 100 + b'"}', "context holds 64"),
    (b'{"token_ids": [7]}', "not finite"),
]


def test_a_bad_line_gets_an_error_in_its_place_and_the_others_run(scripted):
    saved = b"".join(line + b'\n\n{"prompt": "a"}\n' for line, _ in BAD_LINES)
    replies = run_batch(scripted(b"ok", poison=7), saved, "--context", 64, status=2)
    assert [reply["text"] for reply in replies[1::2]] == ["ok"] * len(BAD_LINES)
    for index, (reply, (_, word)) in enumerate(zip(replies[::2], BAD_LINES, strict=True)):
        assert reply["error"]["line"] == 3 * index + 1
        assert_holds(reply["error"]["message"], f"batch.jsonl, line {3 * index + 1}:", word)


def test_an_empty_file_gives_no_results(model):
    assert run_batch(model, b"\n") == []
