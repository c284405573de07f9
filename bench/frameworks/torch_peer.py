"""PyTorch, eager and in inference mode, on assay's suites. Each op has the ways that may be its fastest."""

from collections.abc import Callable
from functools import partial

import peer_timing
import torch
from peer_rows import Op
from peer_timing import Way
from torch import Tensor
from torch.nn import functional

Calls = dict[str, Callable[[], Tensor]]


def with_buffer(function: Callable[..., Tensor], *arguments: object, **options: object) -> Calls:
    """The function as it is, and writing into a buffer that it keeps."""
    call = partial(function, *arguments, **options)
    return {"allocating": call, "out=": partial(call, out=call())}


def packed_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Calls:
    """Weights packed beforehand, as torch.compile does for a frozen model."""
    calls: Calls = {}
    rows = x.shape[0]
    if torch.backends.mkldnn.is_available():
        packed = torch.ops.mkldnn._reorder_linear_weight(weight, rows)
        calls["oneDNN"] = partial(torch.ops.mkldnn._linear_pointwise.default, x, packed, bias, "none", [], "")
        if torch.backends.mkl.is_available():
            packed = torch.ops.mkl._mkl_reorder_linear_weight(weight, rows)
            calls["MKL"] = partial(torch.ops.mkl._mkl_linear.default, x, packed, weight, bias, rows)
    return calls


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Calls:
    multiply = partial(torch.mm, x) if bias is None else partial(torch.addmm, bias, x)
    out = torch.empty(x.shape[0], weight.shape[0])
    layouts = {"[out, in]": weight.T, "[in, out]": weight.T.contiguous()}
    calls: Calls = {name: partial(multiply, matrix, out=out) for name, matrix in layouts.items()}
    return calls | packed_linear(x, weight, bias)


def swiglu(x: Tensor, gate: Tensor, up: Tensor) -> Calls:
    def product(gated: Callable[[], Tensor], plain: Callable[[], Tensor]) -> Tensor:
        return functional.silu(gated(), inplace=True).mul_(plain())

    ups = linear(x, up)
    return {name: partial(product, call, ups[name]) for name, call in linear(x, gate).items()}


def scores(op: Op, q: Tensor, k: Tensor) -> Callable[[], Tensor]:
    out = torch.zeros(q.shape[0], k.shape[0])
    return partial(out.addmm_, q, k.T, beta=0, alpha=op.number)


def unfused_attention(op: Op, q: Tensor, k: Tensor, v: Tensor) -> Calls:
    score, out = scores(op, q, k), torch.empty_like(q)

    def attend() -> Tensor:
        weights = score()
        return torch.mm(torch.softmax(weights, -1, out=weights), v, out=out)

    return {"out=": attend}


def attention(op: Op, q: Tensor, k: Tensor, v: Tensor) -> Calls:
    seen = torch.from_numpy(op.key_mask())
    if seen.all():
        return {"fused": partial(functional.scaled_dot_product_attention, q, k, v)}
    mask, scale = torch.where(seen, 0.0, -torch.inf).view(1, 1, 1, -1), q.shape[-1] ** -0.5
    row, queries, keys, values = mask[0], q[0], k[0].mT, v[0]
    return {
        "fused": partial(functional.scaled_dot_product_attention, q, k, v, mask),
        "three ops": lambda: torch.baddbmm(row, queries, keys, alpha=scale).softmax(-1).bmm(values),
    }


def rope(op: Op, x: Tensor) -> Calls:
    """The steps of `transformers`: the whole head as in Llama and Gemma 4, a leading block as in Phi-3."""
    cos, sin = (torch.from_numpy(half).repeat(1, 2) for half in op.rotation())
    lanes = cos.shape[-1]

    def turned(part: Tensor) -> Tensor:
        swapped = torch.cat((-part[..., lanes // 2 :], part[..., : lanes // 2]), -1)
        return part * cos + swapped * sin

    if lanes == x.shape[-1]:
        return {"whole": partial(turned, x)}
    return {"block": lambda: torch.cat((turned(x[..., :lanes]), x[..., lanes:]), -1)}


def calls_of(op: Op) -> Calls:
    x, *others = tensors = [torch.from_numpy(array).clone() for array in op.arrays()]
    match op.kind:
        case "linear":
            return linear(*tensors)
        case "swiglu":
            return swiglu(*tensors)
        case "matmul":
            return with_buffer(torch.mm, *tensors)
        case "scores":
            return {"in place": scores(op, *tensors)}
        case "unfused_attention":
            return unfused_attention(op, *tensors)
        case "attention":
            return attention(op, *tensors)
        case "rope" | "proportional_rope":
            return rope(op, x)
        case "gelu":
            return with_buffer(functional.gelu, x)
        case "silu":
            return with_buffer(torch._C._nn.silu, x)
        case "relu":
            return with_buffer(torch.clamp_min, x, 0) | {"relu": partial(torch.relu, x)}
        case "add":
            return with_buffer(torch.add, *tensors)
        case "layer_norm":
            return {"allocating": partial(torch.layer_norm, x, x.shape[-1:], *others, op.number)}
        case "rms_norm":
            return {"allocating": partial(torch.rms_norm, x, x.shape[-1:], *others, op.number)}
        case "row_sum":
            return with_buffer(torch.sum, x, -1)
        case "softmax":
            return with_buffer(torch.softmax, x, -1)
        case "transpose":
            return {"allocating": x.T.contiguous, "out=": partial(x.T.contiguous().copy_, x.T)}
        case "gather":
            return with_buffer(torch.index_select, x, 0, torch.from_numpy(op.indices()))
        case "concat":
            return with_buffer(torch.cat, tensors, -1)
    raise ValueError(f"no PyTorch code for {op.kind}")


def ways_of(op: Op, threads: int) -> dict[str, Way]:
    torch.set_num_threads(threads)
    return {name: Way(call) for name, call in calls_of(op).items()}


if __name__ == "__main__":
    with torch.inference_mode():
        peer_timing.main(torch.__version__, ways_of)
