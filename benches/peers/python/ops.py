"""Times eager PyTorch on the cases that benches/ops.rs prints, and compares the two.

    cargo bench --features linalg --bench ops > ours.jsonl
    python benches/peers/python/ops.py ours.jsonl
"""

import functools
import json
import math
import statistics
import sys
import time

import torch
import torch.nn.functional as F

SAME_NAME = """abs acos asin atan ceil floor round sign cos sin tan erf cosh sinh tanh exp expm1 log
log1p neg reciprocal rsqrt sqrt square relu sigmoid tril triu sum add sub mul div pow atan2 maximum
minimum matmul det""".split()
FUNCTIONAL = "silu gelu softplus elu leaky_relu logsigmoid linear mse_loss l1_loss".split()
ALONG_ROWS = "mean prod amax amin var std logsumexp softmax log_softmax cumsum cumprod argmax".split()


def ops(labels: torch.Tensor) -> dict:
    n = len(labels)
    spread = labels.expand(n, n)
    return {
        **{name: getattr(torch, name) for name in SAME_NAME},
        **{name: getattr(F, name) for name in FUNCTIONAL},
        **{name: functools.partial(getattr(torch, name), dim=1) for name in ALONG_ROWS},
        "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
        "clamp": lambda x: x.clamp(-0.5, 0.5),
        "masked_fill": lambda x: x.masked_fill(x > 0, 2.0),
        "sum_rows": lambda x: x.sum(1),
        "sum_columns": lambda x: x.sum(0),
        "norm": lambda x: torch.linalg.vector_norm(x, dim=1),
        "layer_norm": lambda x: F.layer_norm(x, (n,)),
        "rms_norm": lambda x: F.rms_norm(x, (n,), eps=1e-5),
        "sort": lambda x: x.sort(1).values,
        "topk": lambda x: x.topk(5, 1).values,
        "cross_entropy": lambda x: F.cross_entropy(x, labels),
        "index_select": lambda x: x.index_select(0, labels),
        "gather": lambda x: x.gather(1, spread),
        "flip": lambda x: x.flip(1),
        "repeat": lambda x: x.repeat(2, 1),
        "pad": lambda x: F.pad(x, (1, 1, 1, 1)),
        "reshape": lambda x: -x.flatten(),
        "transpose": lambda x: -x.t(),
        "unsqueeze": lambda x: -x.unsqueeze(1),
        "narrow": lambda x: -x[:, 1:],
        "select": lambda x: -x[:, 3],
        "broadcast_to": lambda x: -x.expand(2, n, n),
        "where": lambda x, y: torch.where(x > 0, x, y),
        "cat": lambda *parts: torch.cat(parts, 1),
        "stack": lambda *parts: torch.stack(parts),
        "scatter_add": lambda x, y: x.scatter_add(1, spread, y),
        "einsum": lambda x, y: torch.einsum("ij,ik->jk", x, y),
        "huber_loss": lambda x, y: F.huber_loss(x, y, delta=0.5),
        "bce_with_logits": F.binary_cross_entropy_with_logits,
        "add_row": torch.add,
        "matvec": torch.matmul,
        "max_pool2d": lambda x: F.max_pool2d(x, 2),
        "avg_pool2d": lambda x: F.avg_pool2d(x, 2),
        "conv1d": lambda x, w: F.conv1d(x, w, padding=1),
        "conv2d": lambda x, w: F.conv2d(x, w, padding=1),
        "conv_transpose2d": lambda x, w: F.conv_transpose2d(x, w, padding=1),
        # The fused kernel needs an axis for the heads.
        "attention": lambda *qkv: F.scaled_dot_product_attention(
            *(x[None] for x in qkv), is_causal=True
        )[0],
        "solve": torch.linalg.solve,
        "inv": torch.linalg.inv,
    }


@functools.cache
def wave(number: int, shape: tuple) -> torch.Tensor:
    step = (torch.arange(math.prod(shape)) + 977 * number) * 7919 % 1_000_003
    return (((step * step % 1_000_003).float() + 0.25) / 555_557.5 - 0.9).reshape(shape)


def operand(name: str, number: int, shape: list) -> torch.Tensor:
    x = wave(number, tuple(shape))
    if name in ("log", "sqrt", "rsqrt", "reciprocal", "pow", "div"):
        return x + 1
    if name in ("prod", "cumprod"):
        return 1 + 0.01 * x
    if name in ("solve", "inv", "det") and number == 0:
        return torch.eye(shape[0]) + 0.01 * x
    return x.clone()


def seconds(call) -> float:
    def block():
        start, calls = time.perf_counter(), 0
        while time.perf_counter() - start < 0.005:
            call()
            calls += 1
        return (time.perf_counter() - start) / calls

    block()
    return statistics.median(block() for _ in range(5))


def microseconds(case: dict) -> float:
    name, shapes = case["op"], case["shapes"]
    flipped = [case["strided"] and len(shape) > 1 for shape in shapes]
    stored = [[*s[:-2], s[-1], s[-2]] if flip else s for s, flip in zip(shapes, flipped)]
    leaves = [operand(name, i, shape) for i, shape in enumerate(stored)]
    constants = name.endswith("loss") or name in ("bce_with_logits", "argmax")
    variables = [x.requires_grad_() for x in leaves[: len(leaves) - constants]]
    op = ops(torch.arange(shapes[0][0]) * 7 % shapes[0][0])[name]

    def forward():
        return op(*[x.mT if flip else x for x, flip in zip(leaves, flipped)])

    def run():
        for x in variables:
            x.grad = None
        value = forward()
        if variables:
            value.backward(upstream)
        return value

    upstream = operand("", 9, forward().shape)
    results = [run(), *(x.grad for x in variables)]
    check = sum(result.detach().abs().sum(dtype=torch.float64).item() for result in results)
    if not math.isclose(check, case["check"], rel_tol=1e-3):
        sys.exit(f"{case} is not what PyTorch computes, {check}")
    del results
    return 1e6 * seconds(run)


def main():
    with open(sys.argv[1]) as lines:
        timings = [json.loads(line) for line in lines]
    best = {}
    for case in timings:
        case["torch"] = microseconds(case)
        first = best.setdefault((case["op"], case["large"], case["strided"]), case)
        first |= {side: min(first[side], case[side]) for side in ("us", "torch")}
    cases = list(best.values())
    for case in cases:
        case["speed"] = case["torch"] / case["us"]
    print(f"{'µs: tapegrad, PyTorch':<22}" + "".join(
        f"{size + layout:>22}" for size in ("small", "large") for layout in ("", ", strided")
    ))
    for name in dict.fromkeys(case["op"] for case in cases):
        own = [case for case in cases if case["op"] == name]
        print(f"{name:<22}" + "".join(f"{c['us']:>13.1f}{c['torch']:>9.1f}" for c in own))
    for size, large, least in (("small", False, 1), ("large", True, 1 / 1.25)):
        for layout, strided in (("contiguous", False), ("strided", True)):
            group = [c for c in cases if (c["large"], c["strided"]) == (large, strided)]
            group.sort(key=lambda case: case["speed"])
            mean = statistics.geometric_mean(case["speed"] for case in group)
            behind = [f"{c['op']} {c['speed']:.2f}" for c in group if c["speed"] < least]
            print(
                f"{size}, {layout}: {len(group)} ops, geometric mean {mean:.2f} times PyTorch's"
                f" speed, least {group[0]['speed']:.2f}; below {least:.2f}: {', '.join(behind) or 'none'}"
            )


if __name__ == "__main__":
    main()
