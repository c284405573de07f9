"""Every command on GGUF files. The fixture's ids below 256 are bytes."""

import json
import shutil
import struct

import pytest
from checkpoints import BOS, FIXTURES, chat_tokens, write_json
from program import assay, assay_json, assert_holds, refusal

GGUF = FIXTURES / "gguf"
LLAMA = GGUF / "llama.gguf"
TOXICITY, AB = 260, 261


def reply(model, *arguments):
    return assay_json(
        "run", model, "--token-ids", "5,9,2", "-n", 4, "--seed", 1, "--top-logits", 2, *arguments
    )


def test_run_uses_the_files_template_and_sampling_defaults():
    result = assay_json("run", LLAMA, "Hi", "-n", 2)
    assert result["prompt_tokens"] == chat_tokens(("user", "Hi"))
    assert_holds(json.dumps(result["provenance"]), '"temperature": 0.6,', '"top_k": 20,')


def test_run_leaves_out_the_files_suppressed_tokens(tmp_path):
    best = reply(LLAMA, "--temperature", 0)["tokens"][0]
    # A new first key with five 16-bit ids. It takes 64 bytes, so the tensors stay aligned.
    name = b"tokenizer.ggml.suppress_tokens"
    entry = struct.pack("<Q30sIIQ5h", len(name), name, 9, 3, 5, *[best] * 5)
    data = LLAMA.read_bytes()
    (keys,) = struct.unpack_from("<Q", data, 16)
    model = tmp_path / "m.gguf"
    model.write_bytes(data[:16] + struct.pack("<Q", keys + 1) + entry + data[24:])
    result = reply(model, "--temperature", 0)
    assert [token for token, _ in result["top_logits"][0]] == [best, result["tokens"][0]]


def test_chat_score_and_bench_take_a_file():
    assert assay("chat", LLAMA, "-n", 8, "--seed", 1, stdin="Hi\n").stdout
    assert assay_json("score", LLAMA, "--file", "/dev/stdin", stdin="hey")["tokens"] == [BOS, *b"hey"]
    sizes = ["--prompt", 2, "--generate", 2, "--iterations", 1, "--warmup", 0]
    assert assay_json("bench", "model", LLAMA, *sizes)["rows"]


def test_tokenize_adds_bos_and_matches_added_tokens():
    assert assay_json("tokenize", LLAMA, "ab[toxicity=0]c")["ids"] == [BOS, AB, TOXICITY, *b"c"]


def test_a_message_that_spells_a_control_token_stays_text(tmp_path):
    messages = write_json(tmp_path / "m.json", {"messages": [{"role": "user", "content": "<|turn|>"}]})
    assert assay_json("tokenize", LLAMA, "--messages", messages)["ids"] == chat_tokens(("user", "<|turn|>"))


def test_tools_choose_their_template_and_a_file_replaces_both(tmp_path):
    conversation = {"messages": [{"role": "user", "content": "Hi"}], "tools": [{"name": "f"}]}
    command = ["tokenize", LLAMA, "--messages", write_json(tmp_path / "m.json", conversation)]
    assert assay_json(*command)["text"] == "1 tools"
    (tmp_path / "own.jinja").write_text("{{ eos_token }}")
    assert assay_json(*command, "--chat-template", tmp_path / "own.jinja")["text"] == "</s>"


def test_inspect_names_the_family_and_the_types():
    found = assay_json("inspect", GGUF / "quantized.gguf")
    assert (found["family"], found["unsupported"], found["tokenizer_size"]) == ("llama", [], None)
    assert found["weights"]["roles"]["head"]["encodings"] == ["q6_k"]


@pytest.mark.parametrize(
    ("first", "pattern"), [("llama.gguf", "llama.*"), ("split-00001-of-00003.gguf", "split-*")]
)
def test_a_folder_with_one_model_stands_for_it(tmp_path, first, pattern):
    for file in GGUF.glob(pattern):
        shutil.copy(file, tmp_path)
    (tmp_path / "mmproj-F16.gguf").write_text("not a model")
    assert reply(tmp_path)["top_logits"] == reply(GGUF / first)["top_logits"]


def test_a_file_needs_no_suffix(tmp_path):
    assert reply(shutil.copy(LLAMA, tmp_path / "sha256-0"))["tokens"] == reply(LLAMA)["tokens"]


def test_mistakes_are_explained(tmp_path):
    assert_holds(refusal("run", GGUF, "Hi"), "GGUF models", "qwen3.gguf", f"as in {GGUF}/")
    assert_holds(refusal("run", GGUF / "split-00002-of-00003.gguf", "Hi"), "Give the first split")
    assert_holds(refusal("run", GGUF / "qwen3.gguf", "Hi"), "qwen3.gguf", "no tokenizer", "--token-ids")
    assert_holds(refusal("run", tmp_path / "absent.gguf", "Hi"), "absent.gguf", "No such file")
    (tmp_path / "cut.gguf").write_bytes(LLAMA.read_bytes()[:-100])
    assert_holds(refusal("run", tmp_path / "cut.gguf", "Hi"), "cut.gguf", ".weight", "past the end")
