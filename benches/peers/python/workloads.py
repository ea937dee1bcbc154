"""The workloads: which ones each suite runs, and the weights and data they start from."""

import math
import random
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import save_file

RATE = 1e-4
BATCHES = 8
VOCAB, CONTEXT, WIDTH, HEADS, BLOCKS = 65, 64, 64, 4, 2
VISCOSITY = 0.01 / math.pi
TIME_STEPS, FEATURES = 100, 8

# The speed-up over the fastest peer that each workload should reach.
TABLE = {
    "2-4-1:tanh:mse:sgd:4": 3.0,
    "30-20-10-1:relu:bce:adam:200": 3.0,
    "400-25-10:sigmoid:bce:sgd:1": 1.5,
    "400-25-10:sigmoid:bce:sgd:5000": 2.2,
    "4-32-16-4:tanh:mse:adam:10000": 2.0,
    "784-128-10:relu:ce:adam:64": 1.5,
    "784-1024-1024-10:relu:ce:adam:256": 1.1,
    "lenet:64": 3.0,
    "gpt:16": 1.6,
    "pinn:1024": 2.5,
}
DIRECT = dict.fromkeys(list(TABLE)[:7], 2.0) | {"784-1024-1024-10:relu:ce:adam:256": 1.3}
MODELS = dict.fromkeys(
    "lenet:16 lenet:256 gpt:4 gpt:64 pinn:256 pinn:8192 convnet:64 lstm:32".split(), 1.5
)
ONE_OF_EACH_MODEL = ["lenet:64", "gpt:16", "pinn:1024", "convnet:64", "lstm:32"]
PREDICTION = "30-20-10-1:relu:bce:adam:1"


def random_mlps() -> list[str]:
    # Python promises the same stream in every version for `random()` alone.
    uniform = random.Random(0).random

    def pick(*choices):
        return choices[int(uniform() * len(choices))]

    def draw() -> str:
        widths = [round(1500 ** uniform()) for _ in range(pick(1, 2, 3, 4, 5, 6) + 1)]
        activation = pick("relu", "tanh", "sigmoid")
        # Cross-entropy over one class is always zero.
        loss = pick("ce", "bce", "mse") if widths[-1] > 1 else pick("bce", "mse")
        optimizer, batch = pick("sgd", "adam"), round(20000 ** uniform())
        return f"{'-'.join(map(str, widths))}:{activation}:{loss}:{optimizer}:{batch}"

    return [draw() for _ in range(30)]


class Workload(NamedTuple):
    """A model, with the widths and activation of its stack of linear layers named `layers`."""

    model: str
    widths: list[int]
    activation: str
    loss: str
    optimizer: str
    batch: int


def parse(name: str) -> Workload:
    match name.split(":"):
        case ["lenet", batch]:
            return Workload("lenet", [256, 120, 84, 10], "relu", "ce", "adam", int(batch))
        case ["convnet", batch]:
            return Workload("convnet", [32 * 7 * 7, 10], "relu", "ce", "adam", int(batch))
        case ["gpt", batch]:
            return Workload("gpt", [WIDTH, VOCAB], "relu", "ce", "adam", int(batch))
        case ["pinn", batch]:
            return Workload("pinn", [2, 32, 32, 32, 1], "tanh", "mse", "adam", int(batch))
        case ["lstm", batch]:
            return Workload("lstm", [WIDTH, 1], "tanh", "mse", "adam", int(batch))
        case [
            widths,
            "relu" | "tanh" | "sigmoid" as activation,
            "ce" | "bce" | "mse" as loss,
            "sgd" | "adam" as optimizer,
            batch,
        ] if "-" in widths:
            widths = [int(width) for width in widths.split("-")]
            return Workload("mlp", widths, activation, loss, optimizer, int(batch))
    raise ValueError(f"{name!r} is neither WIDTHS:ACTIVATION:LOSS:OPTIMIZER:BATCH nor MODEL:BATCH")


def write(name: str, path: Path) -> None:
    """Saves the first weights, under PyTorch's names and layouts, and the batches."""
    workload, rng = parse(name), np.random.default_rng(0)
    tensors = weights(workload, rng) | batches(workload, rng)
    save_file({key: value.astype(np.float32, copy=False) for key, value in tensors.items()}, path)


def weights(workload: Workload, rng: np.random.Generator) -> dict[str, np.ndarray]:
    tensors = {}

    def layer(name: str, *shape: int, bias: bool = True, suffix: str = "") -> None:
        bound = math.prod(shape[1:]) ** -0.5
        tensors[f"{name}.weight{suffix}"] = rng.uniform(-bound, bound, shape)
        if bias:
            tensors[f"{name}.bias{suffix}"] = rng.uniform(-bound, bound, shape[0])

    def norm(name: str, width: int) -> None:
        tensors[f"{name}.weight"], tensors[f"{name}.bias"] = np.ones(width), np.zeros(width)

    for i, (fan_in, fan_out) in enumerate(pairwise(workload.widths)):
        layer(f"layers.{i}", fan_out, fan_in)
    match workload.model:
        case "lenet":
            layer("convs.0", 6, 1, 5, 5)
            layer("convs.1", 16, 6, 5, 5)
        case "convnet":
            for i, (fan_in, fan_out) in enumerate(pairwise([1, 16, 32])):
                layer(f"convs.{i}", fan_out, fan_in, 3, 3, bias=False)
                norm(f"norms.{i}", fan_out)
        case "lstm":
            layer("lstm", 4 * WIDTH, FEATURES, suffix="_ih_l0")
            layer("lstm", 4 * WIDTH, WIDTH, suffix="_hh_l0")
        case "gpt":
            tensors["tokens.weight"] = rng.standard_normal((VOCAB, WIDTH))
            tensors["places.weight"] = rng.standard_normal((CONTEXT, WIDTH))
            norm("norm", WIDTH)
            for i in range(BLOCKS):
                norm(f"blocks.{i}.norm1", WIDTH)
                norm(f"blocks.{i}.norm2", WIDTH)
                layer(f"blocks.{i}.qkv", 3 * WIDTH, WIDTH)
                layer(f"blocks.{i}.out", WIDTH, WIDTH)
                layer(f"blocks.{i}.up", 4 * WIDTH, WIDTH)
                layer(f"blocks.{i}.down", WIDTH, 4 * WIDTH)
    return tensors


def batches(workload: Workload, rng: np.random.Generator) -> dict[str, np.ndarray]:
    def normal(*shape: int) -> np.ndarray:
        return rng.standard_normal((BATCHES, workload.batch, *shape), np.float32)

    def below(limit: int, *shape: int) -> np.ndarray:
        return rng.integers(0, limit, (BATCHES, workload.batch, *shape), np.int32)

    first, *_, last = workload.widths
    match workload.model, workload.loss:
        case "lenet" | "convnet", _:
            inputs, targets = normal(1, 28, 28), below(last)
        case "gpt", _:
            inputs, targets = below(VOCAB, CONTEXT), below(VOCAB, CONTEXT)
        case "pinn", _:
            inputs, targets = normal(first), normal()
        case "lstm", _:
            inputs, targets = normal(TIME_STEPS, FEATURES), normal(last)
        case _, "ce":
            inputs, targets = normal(first), below(last)
        case _:
            inputs, targets = normal(first), below(2, last)
    return {"inputs": inputs, "targets": targets}


def split(workload: Workload, tensors: dict) -> tuple[dict, np.ndarray, np.ndarray]:
    """A saved file's weights, inputs and targets, with indices as integers again."""
    inputs, targets = tensors.pop("inputs"), tensors.pop("targets")
    return (
        tensors,
        inputs.astype(np.int64) if workload.model == "gpt" else inputs,
        targets.astype(np.int64) if workload.loss == "ce" else targets,
    )
