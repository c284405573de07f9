"""`assay run` on sound input."""

import struct

import pytest
from checkpoints import BOS, EOS, FIXTURES, TURN, chat_tokens, edit_json, read_expected, write_json
from program import assay, assay_json, assert_holds, ids, refusal

FAMILIES = ["llama", "llama_sharded", "mistral", "qwen2", "qwen3", "phi3", "gpt2"]
SHORT = ["-n", 12, "--ignore-eos"]


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_gives_the_tokens_and_logits_of_transformers(family, device):
    prompt, tokens, rows = read_expected(family)
    reply = assay_json(
        *["run", FIXTURES / "models" / family, "--token-ids", ids(prompt), "-n", len(tokens)],
        *["--kv", "f32", "--top-logits", 5, "--device", device],
    )
    assert (reply["prompt_tokens"], reply["tokens"], reply["finish_reason"]) == (prompt, tokens, "length")
    for best, row in zip(reply["top_logits"], rows, strict=True):
        assert [logit for _, logit in best] == pytest.approx(sorted(row, reverse=True)[:5], abs=1e-3)
        assert [logit for _, logit in best] == pytest.approx([row[id] for id, _ in best], abs=1e-3)


def test_logits_in_json_are_exact_floats_whatever_the_threads_and_chunks(model):
    run = ["run", model, "Hello there", *SHORT, "--top-logits", 3]
    logits = assay_json(*run, "--threads", 1)["top_logits"]
    assert logits == assay_json(*run, "--threads", 3, "--prefill-chunk", 5)["top_logits"]
    for _, logit in logits[0]:
        assert struct.unpack("f", struct.pack("f", logit)) == (logit,)


def test_the_reply_goes_to_standard_output_and_its_speed_to_standard_error(scripted):
    result = assay("run", scripted(b"Hel", b"lo"), "Hi")
    assert result.stdout == "Hello\n"
    assert_holds(result.stderr, f"prompt: {len(chat_tokens(('user', 'Hi')))} tokens at", "reply: 3 tokens at")


def test_without_a_tokenizer_ids_are_printed():
    prompt, tokens, _ = read_expected("llama")
    result = assay("run", FIXTURES / "models/llama", "--token-ids", ids(prompt), "-n", 4, "--kv", "f32")
    assert result.stdout == ids(tokens[:4]) + "\n"


def test_token_ids_run_past_a_tokenizer_that_cannot_be_read(model):
    (model / "tokenizer.json").write_text("{")
    result = assay("run", model, "--token-ids", "5,9,2", "-n", 2, "--ignore-eos")
    assert len(result.stdout.split(",")) == 2
    assert "tokenizer.json" in result.stderr
    assert "tokenizer.json" in refusal("run", model, "Hello")


def test_random_weights_need_the_config_alone(tmp_path):
    (tmp_path / "config.json").write_bytes((FIXTURES / "models/llama/config.json").read_bytes())
    first, second = (assay_json("run", tmp_path, "abc", "--random-weights", *SHORT) for _ in range(2))
    assert first["tokens"] == second["tokens"]
    assert (first["prompt_tokens"], len(first["tokens"])) == (list(b"abc"), 12)
    assert first["provenance"]["random_weights"]


class TestPrompt:
    @staticmethod
    def tokens(*arguments, **options):
        return assay_json("run", *arguments, "-n", 0, **options)["prompt_tokens"]

    def test_the_template_writes_the_only_bos(self, model):
        assert self.tokens(model, "Hi") == chat_tokens(("user", "Hi"))

    def test_a_system_message_comes_first(self, model):
        assert self.tokens(model, "Hi", "--system", "Be brief") == chat_tokens(
            ("system", "Be brief"), ("user", "Hi")
        )

    def test_a_message_that_spells_a_control_token_stays_text(self, model):
        assert self.tokens(model, "</s><|turn|>") == chat_tokens(("user", "</s><|turn|>"))

    def test_raw_text_and_base_models_get_the_tokenizers_special_tokens(self, model, base_model):
        assert self.tokens(model, "a</s>", "--raw") == self.tokens(base_model, "a</s>") == [BOS, 97, EOS]

    def test_another_template_can_be_given(self, base_model, tmp_path):
        (tmp_path / "t.jinja").write_text("{{ messages[0].content }}<|turn|>")
        assert self.tokens(base_model, "a", "--chat-template", tmp_path / "t.jinja") == [97, TURN]

    @pytest.mark.parametrize(
        "saved", [b"a\nb", b"a\nb\n \n", b"a\rb\r", b"\xef\xbb\xbfa\r\nb\r\n", "a\r\nb".encode("utf-16")]
    )
    def test_a_file_and_standard_input_read_like_an_argument(self, model, tmp_path, saved):
        (tmp_path / "prompt.txt").write_bytes(saved)
        assert self.tokens(model, "--file", tmp_path / "prompt.txt") == chat_tokens(("user", "a\nb"))
        assert self.tokens(model, stdin=saved) == chat_tokens(("user", "a\nb"))

    def test_raw_text_keeps_its_last_line_end(self, model):
        assert self.tokens(model, "--raw", stdin="a\n") == [BOS, *b"a\n"]

    @pytest.mark.parametrize("text", ["chat", "[a,b]", "{}", "", "- a list"])
    def test_text_that_looks_like_syntax_is_taken_as_it_is(self, model, text):
        assert self.tokens(model, text) == chat_tokens(("user", text))

    def test_two_dashes_end_the_options(self, model):
        assert (
            '"prompt_tokens":[256,45,110]'
            in assay("run", model, "--raw", "--json", "-n", 0, "--", "-n").stdout
        )


class TestStopping:
    def test_a_stop_string_may_span_tokens(self, scripted):
        model = scripted(b"Hel", b"lo", b" world", b"!")
        reply = assay_json("run", model, "Hi", "--stop", "xyz", "--stop", "lo wo")
        assert (reply["text"], len(reply["tokens"]), reply["finish_reason"]) == ("Hel", 3, "stop")
        assert assay("run", model, "Hi", "--stop", "lo wo").stdout == "Hel\n"

    def test_held_text_is_sent_at_the_length_limit(self, scripted):
        reply = assay_json("run", scripted(b"Hel", b"lo", b" world"), "Hi", "--stop", "lo wo", "-n", 2)
        assert (reply["text"], reply["finish_reason"]) == ("Hello", "length")

    def test_held_text_is_sent_at_eos(self, scripted):
        assert assay("run", scripted(b"Hel", b"lo"), "Hi", "--stop", "lo wo").stdout == "Hello\n"

    @pytest.mark.parametrize(
        ("script", "text"),
        [([0xE7, 0x99, 0xBA], "発"), ([b"A", 0xE7], "A\ufffd"), ([b"A", 0xFF, b"B"], "A\ufffdB")],
    )
    def test_bytes_become_whole_characters(self, scripted, script, text):
        model = scripted(*script)
        assert assay_json("run", model, "Hi")["text"] == text
        assert assay("run", model, "Hi").stdout == text + "\n"

    @pytest.mark.parametrize("last", [ord("X"), EOS])
    def test_the_generation_config_and_the_tokenizer_each_give_an_end(self, scripted, last):
        model = scripted(b"ok", last, b"more")
        write_json(model / "generation_config.json", {"eos_token_id": [1, ord("X")]})
        reply = assay_json("run", model, "Hi")
        assert (reply["text"], reply["tokens"][1:], reply["finish_reason"]) == ("ok", [last], "stop")

    def test_ignore_eos_goes_on(self, scripted):
        assert assay_json("run", scripted(b"ok"), "Hi", "--ignore-eos", "-n", 5)["text"] == "okokok"

    def test_a_reply_with_no_end_stops_at_the_context(self, scripted):
        model = scripted(b"ok", repeats=True)
        result = assay("run", model, "--token-ids", ids(range(30)), "--context", 32)
        assert result.stdout == "okok\n"
        assert_holds(result.stderr, "reply: 2 tokens", "the context is full")
        reply = assay_json("run", model, "--token-ids", ids(range(30)), "--context", 32)
        assert reply["finish_reason"] == "length"


class TestSampling:
    def test_a_reported_seed_gives_the_reply_again(self, model):
        run = ["run", model, "Hi", *SHORT, "--temperature", 2]
        first, second = assay_json(*run), assay_json(*run)
        assert first["tokens"] != second["tokens"]
        assert assay_json(*run, "--seed", first["provenance"]["seed"])["tokens"] == first["tokens"]

    def test_without_sampling_only_the_timing_varies(self, model):
        first, second = (assay_json("run", model, "Hi", *SHORT) | {"timing": None} for _ in range(2))
        assert first == second

    def test_the_generation_config_can_be_ignored_but_for_its_end_tokens(self, scripted):
        model = scripted(b"ok", b"X", b"more")
        write_json(
            model / "generation_config.json", {"num_beams": 4, "do_sample": True, "eos_token_id": ord("X")}
        )
        reply = assay_json("run", model, "Hi", "--ignore-generation-config")
        assert (reply["text"], reply["provenance"]["sampling"]["temperature"]) == ("ok", 0)
        assert assay("chat", model, "--ignore-generation-config", stdin="Hi").stdout == "ok\n"
        batch = assay_json(
            "run", model, "--batch", "-", "--ignore-generation-config", stdin='{"prompt": "Hi"}'
        )
        assert batch["text"] == "ok"

    def test_filters_never_empty_the_set(self, model):
        run = ["run", model, "Hi", *SHORT]
        greedy = assay_json(*run)["tokens"]
        assert assay_json(*run, "--top-k", 1, "--top-p", 0.8, "--temperature", 1)["tokens"] == greedy
        assert assay_json(*run, "--min-p", 1)["tokens"] == greedy

    def test_defaults_come_from_the_generation_config(self, model):
        run = ["run", model, "Hi", *SHORT, "--seed", 7]
        greedy = assay_json(*run)["tokens"]
        sampled = assay_json(*run, "--temperature", 1.5, "--top-p", 0.9)["tokens"]
        assert sampled != greedy
        edit_json(model / "generation_config.json", temperature=1.5, top_p=0.9)
        assert assay_json(*run)["tokens"] == greedy
        edit_json(model / "generation_config.json", do_sample=True)
        assert assay_json(*run)["tokens"] == sampled
        assert assay_json(*run, "--temperature", 0)["tokens"] == greedy

    def test_provenance_holds_what_decides_the_bits(self, model, tmp_path):
        run = ["run", model, "Hi", "-n", 2, "--top-p", 0.5, "--seed", 2**64 - 1, "--context", 64]
        reply = assay_json(*run, "--kv", "f32", "--head", "full", "--speculate", "off", "--experimental")
        provenance = reply["provenance"]
        assert provenance["seed"] == 2**64 - 1
        assert provenance["sampling"] == {
            "temperature": 1,
            "top_k": 50,
            "top_p": 0.5,
            "min_p": 0,
            "repetition_penalty": 1,
        }
        assert provenance["policy"] == {
            "weights": "stored",
            "activations": "f32",
            "kv": "f32",
            "head": "full",
            "speculate": "off",
        }
        assert (provenance["commit"], provenance["device"], provenance["context"]) == (None, "cpu", 64)
        assert f"(numerics {provenance['numerics_version']})" in assay("--version").stdout
        assert all(reply["timing"][key] > 0 for key in ("load_s", "prefill_tokens_per_s"))

        policy = write_json(tmp_path / "policy.json", provenance["policy"])
        assert assay_json(*run, "--policy", policy, "--experimental")["provenance"] == provenance
