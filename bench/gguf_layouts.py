"""The metadata and tensors that llama.cpp expects of each family, under its names. Embeddings are tied."""

from dataclasses import dataclass, field
from typing import Any

Config = dict[str, Any]
Shape = tuple[int, ...]  # Rows first, as NumPy has it.
Metadata = dict[str, int | float | list[int] | list[bool]]

PER_LAYER_TABLE = "per_layer_token_embd.weight"


@dataclass
class Layout:
    architecture: str
    metadata: Metadata  # Keys lack the architecture's prefix.
    tensors: dict[str, Shape] = field(default_factory=dict)

    def add_layer(self, index: int, tensors: dict[str, Shape]) -> None:
        for name, shape in tensors.items():
            self.tensors[f"blk.{index}.{name if '.' in name else name + '.weight'}"] = shape


def trunk(architecture: str, config: Config) -> Layout:
    metadata: Metadata = {
        "block_count": config["num_hidden_layers"],
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "vocab_size": config["vocab_size"],
        "attention.head_count": config["num_attention_heads"],
        "attention.head_count_kv": config["num_key_value_heads"],
        "attention.key_length": config["head_dim"],
        "attention.value_length": config["head_dim"],
        "attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
    }
    hidden = config["hidden_size"]
    ends: dict[str, Shape] = {
        "token_embd.weight": (config["vocab_size"], hidden),
        "output_norm.weight": (hidden,),
    }
    return Layout(architecture, metadata, ends)


def llama_layer(config: Config) -> dict[str, Shape]:
    hidden, mlp, head = config["hidden_size"], config["intermediate_size"], config["head_dim"]
    queries, keys = config["num_attention_heads"] * head, config["num_key_value_heads"] * head
    return {
        "attn_norm": (hidden,),
        "attn_q": (queries, hidden),
        "attn_k": (keys, hidden),
        "attn_v": (keys, hidden),
        "attn_output": (hidden, queries),
        "ffn_norm": (hidden,),
        "ffn_gate": (mlp, hidden),
        "ffn_up": (mlp, hidden),
        "ffn_down": (hidden, mlp),
    }


def qwen3_layer(config: Config) -> dict[str, Shape]:
    return llama_layer(config) | dict.fromkeys(("attn_q_norm", "attn_k_norm"), (config["head_dim"],))


def gemma_layer(config: Config) -> dict[str, Shape]:
    return qwen3_layer(config) | dict.fromkeys(
        ("post_attention_norm", "post_ffw_norm"), (config["hidden_size"],)
    )


def uniform(architecture: str, config: Config, layer: dict[str, Shape]) -> Layout:
    layout = trunk(architecture, config)
    layout.metadata["rope.freq_base"] = float(config["rope_theta"])
    for index in range(config["num_hidden_layers"]):
        layout.add_layer(index, layer)
    return layout


def gemma3(config: Config) -> Layout:
    layout = uniform("gemma3", config, gemma_layer(config))
    layout.metadata["attention.sliding_window"] = config["sliding_window"]
    layout.metadata["rope.freq_base_swa"] = float(config["rope_local_base_freq"])
    return layout


def gemma4_layer(config: Config, sliding: bool, shared: bool) -> tuple[Config, dict[str, Shape]]:
    """The config as this layer sees it, and its tensors."""
    own, hidden = dict(config), config["hidden_size"]
    k_is_v = config.get("attention_k_eq_v") and not sliding
    if not sliding:
        own["head_dim"] = config["global_head_dim"]
    if k_is_v:
        own["num_key_value_heads"] = config["num_global_key_value_heads"]
    if shared and config.get("use_double_wide_mlp"):
        own["intermediate_size"] *= 2

    tensors = gemma_layer(own) | {"layer_output_scale": (1,)}
    for name in ("attn_k", "attn_k_norm", "attn_v") if shared else ("attn_v",) if k_is_v else ():
        del tensors[name]
    if width := config["hidden_size_per_layer_input"]:
        tensors |= {"inp_gate": (width, hidden), "proj": (hidden, width), "post_norm": (hidden,)}
    if config.get("enable_moe_block"):
        experts, mlp = config["num_experts"], config["moe_intermediate_size"]
        tensors |= dict.fromkeys(("pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2"), (hidden,))
        tensors |= {
            "ffn_gate_inp": (experts, hidden),
            "ffn_gate_inp.scale": (hidden,),
            "ffn_gate_up_exps": (experts, 2 * mlp, hidden),
            "ffn_down_exps": (experts, hidden, mlp),
            "ffn_down_exps.scale": (experts,),
        }
    return own, tensors


def gemma4(config: Config) -> Layout:
    count, shared = config["num_hidden_layers"], config.get("num_kv_shared_layers", 0)
    sliding = [kind == "sliding_attention" for kind in config.get("layer_types", ())]
    sliding = sliding or [index % 6 != 5 for index in range(count)]
    layers = [gemma4_layer(config, sliding[index], index >= count - shared) for index in range(count)]
    rope, width = config["rope_parameters"], config["hidden_size_per_layer_input"]

    layout = trunk("gemma4", config)
    for key in ("attention.key_length", "attention.value_length", "rope.dimension_count"):
        layout.metadata |= {key: config["global_head_dim"], f"{key}_swa": config["head_dim"]}
    layout.metadata |= {
        "feed_forward_length": [own["intermediate_size"] for own, _ in layers],
        "attention.head_count_kv": [own["num_key_value_heads"] for own, _ in layers],
        "attention.sliding_window": config["sliding_window"],
        "attention.sliding_window_pattern": sliding,
        "attention.shared_kv_layers": shared,
        "embedding_length_per_layer_input": width,
        "final_logit_softcapping": config["final_logit_softcapping"],
        "rope.freq_base": float(rope["full_attention"]["rope_theta"]),
        "rope.freq_base_swa": float(rope["sliding_attention"]["rope_theta"]),
    }
    if config.get("enable_moe_block"):
        layout.metadata |= {
            "expert_count": config["num_experts"],
            "expert_used_count": config["top_k_experts"],
            "expert_feed_forward_length": config["moe_intermediate_size"],
        }

    layout.tensors["rope_freqs.weight"] = (config["global_head_dim"] // 2,)
    if width:
        layout.tensors |= {
            PER_LAYER_TABLE: (config["vocab_size"], count * width),
            "per_layer_model_proj.weight": (count * width, config["hidden_size"]),
            "per_layer_proj_norm.weight": (width,),
        }
    for index, (_, tensors) in enumerate(layers):
        layout.add_layer(index, tensors)
    return layout


def layout_of(config: Config) -> Layout:
    match config["model_type"]:
        case "llama":
            return uniform("llama", config, llama_layer(config))
        case "qwen3":
            return uniform("qwen3", config, qwen3_layer(config))
        case "gemma3_text":
            return gemma3(config)
        case "gemma4_text":
            return gemma4(config)
    raise ValueError(f"model_type {config['model_type']} has no GGUF layout")
