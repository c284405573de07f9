"""The rows of assay's ops, rope and block suites, under the same names, as work that any framework can do."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]
Array: TypeAlias = NDArray[np.float32]


@dataclass(frozen=True)
class Op:
    kind: str
    inputs: tuple[Shape, ...]
    weights: tuple[Shape, ...] = ()  # Constant, so a framework may pack them. Matrices are [out, in].
    number: float = 0  # The kind's own: an epsilon, a scale, or a count of rows, of keys or of turning lanes.
    theta: float = 0
    calls: int = 1  # How many calls make up the row.

    def arrays(self) -> list[Array]:
        """The inputs, then the weights. They are the same in every process."""
        generator = np.random.default_rng(0)
        return [generator.random(shape, np.float32) * 2 - 1 for shape in (*self.inputs, *self.weights)]

    def indices(self) -> NDArray[np.int64]:
        """The rows that a gather reads."""
        return np.random.default_rng(1).integers(self.weights[0][0], size=int(self.number))

    def key_mask(self) -> NDArray[np.bool_]:
        """True for the keys that attention sees."""
        return np.arange(self.inputs[1][-2]) < self.number

    def rotation(self) -> tuple[Array, Array]:
        """cos and sin for each token and pair. A proportional RoPE has every pair, the last ones at rest."""
        tokens, head = self.inputs[0][-2:]
        lanes = head if self.kind == "proportional_rope" else int(self.number)
        pairs = np.arange(lanes // 2)
        angles = np.outer(np.arange(tokens), self.theta ** (-2 * pairs / lanes) * (2 * pairs < self.number))
        return np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)


def ops_rows() -> dict[str, Op]:
    x, gain = (60, 768), (768,)
    swiglu = Op("swiglu", (x,), ((2048, 768),) * 2)
    return {
        "matmul 60x768x2304": Op("linear", (x,), ((2304, 768),)),
        "matmul 12x3072x768": Op("linear", ((12, 3072),), ((768, 3072),)),
        "gelu 60x768": Op("gelu", (x,)),
        "silu 60x768": Op("silu", (x,)),
        "relu 60x768": Op("relu", (x,)),
        "add 60x768": Op("add", (x, x)),
        "layer_norm 60x768": Op("layer_norm", (x,), (gain, gain), 1e-5),
        "rms_norm 60x768": Op("rms_norm", (x,), (gain,), 1e-5),
        "row_sum 60x768": Op("row_sum", (x,)),
        "softmax 60x768": Op("softmax", (x,)),
        "transpose 768x60": Op("transpose", ((768, 60),)),
        "gather 60 of 30000x768": Op("gather", (), ((30000, 768),), 60),
        "concat 60x768": Op("concat", (x, x)),
        "attention 15x12x64": Op("attention", ((1, 12, 15, 64),) * 3, number=12),
        # A peer does its best on both.
        "swiglu 60x768x2048 fused": swiglu,
        "swiglu 60x768x2048 unfused": swiglu,
    }


def rope_rows() -> dict[str, Op]:
    def rope(head: int, tokens: int = 6, fraction: float = 1, theta: float = 1e4, kind: str = "rope") -> Op:
        return Op(kind, ((1, 8, tokens, head),), number=head * fraction, theta=theta)

    return {
        **{f"rope head {head}": rope(head) for head in (64, 128, 256, 512)},
        **{f"rope head 512 fraction {part}": rope(512, fraction=part, theta=1e6) for part in (1, 0.25)},
        **{f"rope tokens {tokens}": rope(256, tokens) for tokens in (1, 6, 12, 24, 48, 128, 512)},
        "rope gemma4 sliding": rope(256),
        "rope gemma4 global block": rope(512, fraction=0.25, theta=1e6),
        "rope gemma4 global proportional": rope(512, fraction=0.25, theta=1e6, kind="proportional_rope"),
    }


def block_rows(tokens: int) -> dict[str, Op]:
    width, heads, mlp = 768, 12, 3072
    x, head, scores = (tokens, width), (tokens, width // heads), (tokens, tokens)
    scale = (width // heads) ** -0.5

    def linear(inputs: int, outputs: int) -> Op:
        return Op("linear", ((tokens, inputs),), ((outputs, inputs), (outputs,)))

    return {
        "layer_norm": Op("layer_norm", (x,), ((width,), (width,)), 1e-6),
        "qkv": linear(width, 3 * width),
        "qk^t": Op("scores", (head, head), number=scale, calls=heads),
        "softmax": Op("softmax", (scores,), calls=heads),
        "scores x v": Op("matmul", (scores, head), calls=heads),
        "output projection": linear(width, width),
        "fc1": linear(width, mlp),
        "gelu": Op("gelu", ((tokens, mlp),)),
        "fc2": linear(mlp, width),
        "residual add": Op("add", (x, x)),
        "attention unfused": Op("unfused_attention", (head,) * 3, number=scale, calls=heads),
        "attention fused": Op("attention", ((1, heads, *head),) * 3, number=tokens),
    }
