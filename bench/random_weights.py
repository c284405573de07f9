"""Files of random weights in a published shape, good for timing only. They repeat one block of values."""

import json
import math
import os
import shutil
from functools import cache
from pathlib import Path
from typing import BinaryIO

import gguf
import numpy as np
from gguf_layouts import PER_LAYER_TABLE, Config, Shape, layout_of
from processes import MeasurementError

WEIGHT_RADIUS = 0.035  # Uniform values with the deviation that `transformers` initializes with, 0.02.
BLOCK_VALUES = 4_194_301  # A prime, so that no two rows of a matrix are the same.
VALUE_BYTES = {"F32": 4, "F16": 2, "BF16": 2}
SPARE_DISK_BYTES = 10**9

# The checkpoint's name for each GGUF tensor of a Llama or Qwen3.
CHECKPOINT_NAMES = {
    "token_embd": "embed_tokens",
    "output_norm": "norm",
    "blk": "layers",
    "attn_norm": "input_layernorm",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    **{f"attn_{part}": f"self_attn.{part}_proj" for part in "qkv"},
    **{f"attn_{part}_norm": f"self_attn.{part}_norm" for part in "qk"},
    **{f"ffn_{part}": f"mlp.{part}_proj" for part in ("gate", "up", "down")},
}


@cache
def block(kind: str, centre: int) -> memoryview:
    values = centre + (np.random.default_rng(0).random(BLOCK_VALUES, np.float32) - 0.5) * (2 * WEIGHT_RADIUS)
    if kind == "BF16":
        return memoryview((values.view(np.uint32) >> 16).astype(np.uint16).tobytes())
    return memoryview(values.astype(np.float16 if kind == "F16" else np.float32).tobytes())


def size_of(shape: Shape, kind: str) -> int:
    return math.prod(shape) * VALUE_BYTES[kind]


def write_tensor(file: BinaryIO, shape: Shape, kind: str) -> None:
    """Vectors are gains, so they lie around 1. Each tensor starts at its own place in the block."""
    values = block(kind, centre=1 if len(shape) == 1 else 0)
    start, left = file.tell() % BLOCK_VALUES * VALUE_BYTES[kind], size_of(shape, kind)
    while left > 0:
        left -= file.write(values[start : start + left])
        start = 0


def require_disk(path: Path, needed: int) -> None:
    free = shutil.disk_usage(path.parent).free
    if free < needed + SPARE_DISK_BYTES:
        raise MeasurementError(f"{path} needs {needed / 1e9:.1f} GB, and only {free / 1e9:.1f} GB are free.")


def write_safetensors(path: Path, config: Config) -> None:
    """In BF16, and by hand, because NumPy has no such type to give the format's own library."""
    tensors = layout_of(config).tensors
    header, end = {}, 0
    for name, shape in tensors.items():
        start, end = end, end + size_of(shape, "BF16")
        own_name = ".".join(CHECKPOINT_NAMES.get(part, part) for part in name.split("."))
        header[f"model.{own_name}"] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    require_disk(path, end)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for shape in tensors.values():
            write_tensor(file, shape, "BF16")


def add_vocabulary(writer: gguf.GGUFWriter, size: int) -> None:
    """The least that is a byte-level BPE: the bytes, one merge and an end token, then padding."""
    visible = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    tokens = [*map(chr, [*visible, *range(0x100, 0x200 - len(visible))]), "in", "<|endoftext|>"]
    end, padding = len(tokens) - 1, range(len(tokens), size)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens + [f"[PAD{index}]" for index in padding])
    writer.add_token_types(
        [gguf.TokenType.NORMAL] * end + [gguf.TokenType.CONTROL] + [gguf.TokenType.UNUSED] * len(padding)
    )
    writer.add_token_merges(["i n"])
    writer.add_bos_token_id(end)
    writer.add_eos_token_id(end)


def write_gguf(path: Path, config: Config, kind: str) -> None:
    """`kind` is F16 or BF16. Vectors and routers are F32, as llama.cpp's converter leaves them."""
    layout = layout_of(config)
    kinds = {
        name: "F32" if len(shape) == 1 or "ffn_gate_inp" in name else kind
        for name, shape in layout.tensors.items()
    }
    sizes = {name: size_of(shape, kinds[name]) for name, shape in layout.tensors.items()}
    require_disk(path, sum(sizes.values()))

    writer = gguf.GGUFWriter(path, layout.architecture)
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{kind}"])
    for key, value in layout.metadata.items():
        add = {int: writer.add_uint32, float: writer.add_float32, list: writer.add_array}[type(value)]
        add(f"{layout.architecture}.{key}", value)
    add_vocabulary(writer, config["vocab_size"])
    for name, shape in layout.tensors.items():
        writer.add_tensor_info(
            name, shape, np.dtype(np.void), sizes[name], gguf.GGMLQuantizationType[kinds[name]]
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()

    with path.open("r+b") as file:
        file.seek(0, os.SEEK_END)
        for name, shape in layout.tensors.items():
            file.write(bytes(-file.tell() % writer.data_alignment))
            if name == PER_LAYER_TABLE:  # Half of E2B's file, and only looked up, so it is left as a hole.
                file.seek(sizes[name], os.SEEK_CUR)
            else:
                write_tensor(file, shape, kinds[name])
        file.write(bytes(-file.tell() % writer.data_alignment))
