"""Random weights in a published shape: BF16 safetensors, and the same values as BF16 and F16 GGUF."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray
from processes import progress

Config = dict[str, Any]
Weights = dict[str, NDArray[np.uint16]]  # BF16 bits, under the checkpoint's names.

GGUF_TYPES = ("F16", "BF16")
WEIGHT_RADIUS = 0.035  # Uniform values with the deviation that `transformers` initializes with, 0.02.


def tensor_shapes(config: Config) -> Iterator[tuple[str, tuple[int, ...]]]:
    """The tensors of a Llama or Qwen3 whose embedding is tied."""
    hidden, mlp, head = config["hidden_size"], config["intermediate_size"], config["head_dim"]
    queries, keys = config["num_attention_heads"] * head, config["num_key_value_heads"] * head
    layer: dict[str, tuple[int, ...]] = {
        "input_layernorm": (hidden,),
        "self_attn.q_proj": (queries, hidden),
        "self_attn.k_proj": (keys, hidden),
        "self_attn.v_proj": (keys, hidden),
        "self_attn.o_proj": (hidden, queries),
        "post_attention_layernorm": (hidden,),
        "mlp.gate_proj": (mlp, hidden),
        "mlp.up_proj": (mlp, hidden),
        "mlp.down_proj": (hidden, mlp),
    }
    if config["model_type"] == "qwen3":
        layer |= {"self_attn.q_norm": (head,), "self_attn.k_norm": (head,)}
    yield "model.embed_tokens.weight", (config["vocab_size"], hidden)
    for index in range(config["num_hidden_layers"]):
        for name, shape in layer.items():
            yield f"model.layers.{index}.{name}.weight", shape
    yield "model.norm.weight", (hidden,)


def make_weights(config: Config) -> Weights:
    generator = np.random.default_rng(0)
    weights = {}
    for name, shape in tensor_shapes(config):
        values = (generator.random(shape, dtype=np.float32) - 0.5) * (2 * WEIGHT_RADIUS)
        if len(shape) == 1:
            values += 1
        weights[name] = (values.view(np.uint32) >> 16).astype(np.uint16)
    return weights


def widened(bits: NDArray[np.uint16]) -> NDArray[np.float32]:
    return (bits.astype(np.uint32) << 16).view(np.float32)


def write_safetensors(path: Path, weights: Weights) -> None:
    """By hand, because NumPy has no BF16 type to give the format's own library."""
    header, offset = {}, 0
    for name, bits in weights.items():
        header[name] = {"dtype": "BF16", "shape": bits.shape, "data_offsets": [offset, offset + bits.nbytes]}
        offset += bits.nbytes
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for bits in weights.values():
            file.write(bits.data)


def write_gguf(path: Path, config: Config, weights: Weights, kind: str) -> None:
    """Good for timing only: it has no vocabulary, and Llama's rotary lanes keep their order."""
    writer = gguf.GGUFWriter(path, config["model_type"])
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{kind}"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(config["head_dim"])
    writer.add_value_length(config["head_dim"])
    writer.add_rope_freq_base(float(config["rope_theta"]))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")

    names = gguf.get_tensor_name_map(
        gguf.MODEL_ARCH[config["model_type"].upper()], config["num_hidden_layers"]
    )
    for name, bits in weights.items():
        gguf_name = f"{names[name.removesuffix('.weight')]}.weight"
        if bits.ndim == 1:
            writer.add_tensor(gguf_name, widened(bits))
        elif kind == "F16":
            writer.add_tensor(gguf_name, widened(bits).astype(np.float16))
        else:
            writer.add_tensor(gguf_name, bits, raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def gguf_path(folder: Path, kind: str) -> Path:
    return folder / f"{kind}.gguf"


def ensure_checkpoints(config_path: Path, folder: Path) -> None:
    """Writes the three files unless they are there. The config comes last and marks them as complete."""
    copy = folder / "config.json"
    if copy.exists() and copy.read_bytes() == config_path.read_bytes():
        return
    progress(f"writing random weights to {folder}")
    folder.mkdir(parents=True, exist_ok=True)
    copy.unlink(missing_ok=True)
    config = json.loads(config_path.read_text())
    weights = make_weights(config)
    write_safetensors(folder / "model.safetensors", weights)
    for kind in GGUF_TYPES:
        write_gguf(gguf_path(folder, kind), config, weights, kind)
    shutil.copyfile(config_path, copy)
