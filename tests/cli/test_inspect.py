"""`assay inspect`."""

import math

from checkpoints import edit_json, read_safetensors
from program import assay, assay_json, assert_holds, refusal


def test_shapes_encodings_and_memory(model):
    found = assay_json("inspect", model, "--context", 256)
    header, data = read_safetensors(model / "model.safetensors")
    header.pop("__metadata__")
    assert (found["family"], found["shapes"]["layers"], found["shapes"]["max_context"]) == ("llama", 3, 2048)
    assert (found["tokenizer_size"], found["chat_template"], found["unsupported"]) == (260, True, [])

    weights = found["weights"]
    assert weights["source"] == "headers"
    assert weights["parameters"] == sum(math.prod(tensor["shape"]) for tensor in header.values())
    assert {role: entry["encodings"] for role, entry in weights["roles"].items()} == {
        role: ["bf16"] for role in ("embed", "attn_qkv", "attn_out", "mlp", "head")
    }
    assert weights["roles"]["head"]["shared_with"] == "embed"

    memory = found["memory"]
    layers, kv_heads, head_dim, f16_bytes = 3, 2, 16, 2
    assert memory["kv_bytes_per_token"] == layers * 2 * kv_heads * head_dim * f16_bytes
    assert memory["context_kv_bytes"] == 256 * memory["kv_bytes_per_token"]
    assert memory["weight_bytes"] >= len(data)
    assert memory["arena_bytes"] > 0
    assert_holds(
        assay("inspect", model).stdout, "llama", "attn_qkv", "bf16", "shared with embed", "384 B a token"
    )


def test_without_weights_the_configs_shapes_are_used(model):
    from_headers = assay_json("inspect", model)["weights"]
    (model / "model.safetensors").unlink()
    found = assay_json("inspect", model)
    assert found["weights"] == from_headers | {"source": "config"}
    assert "safetensors" in found["notes"][0]


def test_a_small_budget_shortens_the_context_and_run_says_so(model):
    memory = assay_json("inspect", model, "--prefill-chunk", 8)["memory"]
    budget = ["--prefill-chunk", 8, "--memory", memory["total_bytes"] - memory["context_kv_bytes"] // 2]
    context = assay_json("inspect", model, *budget)["memory"]["context"]
    assert 0 < context < 2048
    notice = assay("run", model, "Hi", "-n", 1, *budget).stderr
    assert f"the context is {context} tokens, of the model's 2048: no more fits" in notice
    assert "more memory" in refusal("run", model, "x" * context, *budget)


def test_a_model_that_does_not_fit_still_shows_what_it_needs(model):
    needed = assay_json("inspect", model)["memory"]
    found = assay_json("inspect", model, "--memory", "10K", status=2)
    assert found["memory"] == needed | {"budget_bytes": 10240}
    assert "--memory" in found["unsupported"][0]

    edit_json(model / "config.json", hidden_size=1 << 16, intermediate_size=1 << 20, num_hidden_layers=256)
    found = assay_json("inspect", model, "--random-weights")
    assert found["memory"]["weight_bytes"] > found["memory"]["budget_bytes"]
    assert "free memory" in found["notes"][0]


def test_everything_unsupported_is_listed(model):
    edit_json(model / "config.json", model_type="mamba")
    edit_json(model / "tokenizer.json", model={"type": "Unigram", "vocab": []})
    family, tokenizer = assay_json("inspect", model, status=2)["unsupported"]
    assert "mamba" in family
    assert "Unigram" in tokenizer
