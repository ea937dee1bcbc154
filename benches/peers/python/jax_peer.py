"""The workloads in JAX with optax, compiled a step at a time or as a whole loop.

A model maps (weights, running statistics, inputs) to (outputs, new running statistics).
"""

from functools import partial
from itertools import cycle

import jax
import numpy as np
import optax
from jax import numpy as jnp
from workloads import BATCHES, BLOCKS, HEADS, VISCOSITY, WIDTH, Workload

ACTIVATIONS = {"relu": jax.nn.relu, "tanh": jnp.tanh, "sigmoid": jax.nn.sigmoid}
LOSSES = {
    "ce": optax.softmax_cross_entropy_with_integer_labels,
    "bce": optax.sigmoid_binary_cross_entropy,
    "mse": optax.squared_error,
}
OPTIMIZERS = {"sgd": optax.sgd, "adam": optax.adam}
NORM_EPSILON, NORM_MOMENTUM = 1e-5, 0.1


def linear(p, name, x):
    return x @ p[f"{name}.weight"] + p[f"{name}.bias"]


def head(workload, p, x):
    last = len(workload.widths) - 2
    for i in range(last):
        x = ACTIVATIONS[workload.activation](linear(p, f"layers.{i}", x))
    return linear(p, f"layers.{last}", x)


def convolve(x, kernel, padding):
    layouts = "NHWC", "HWIO", "NHWC"
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), padding, dimension_numbers=layouts)


def max_pool(x):
    n, height, width, channels = x.shape
    return x.reshape(n, height // 2, 2, width // 2, 2, channels).max((2, 4))


def layer_norm(p, name, x):
    return jax.nn.standardize(x, epsilon=NORM_EPSILON) * p[f"{name}.weight"] + p[f"{name}.bias"]


def mlp(workload, p, statistics, x):
    return head(workload, p, x), statistics


def lenet(workload, p, statistics, x):
    for i in range(2):
        x = convolve(x, p[f"convs.{i}.weight"], "VALID") + p[f"convs.{i}.bias"]
        x = max_pool(jax.nn.relu(x))
    return head(workload, p, x.reshape(len(x), -1)), statistics


def convnet(workload, p, statistics, x):
    seen = []
    for i in range(2):
        x = convolve(x, p[f"convs.{i}.weight"], "SAME")
        mean = x.mean((0, 1, 2))
        variance = (x * x).mean((0, 1, 2)) - mean * mean
        count = x.size // len(mean)
        seen.append((mean, variance * (count / (count - 1))))
        scale = jax.lax.rsqrt(variance + NORM_EPSILON) * p[f"norms.{i}.weight"]
        x = max_pool(jax.nn.relu((x - mean) * scale + p[f"norms.{i}.bias"]))
    statistics = optax.incremental_update(seen, statistics, NORM_MOMENTUM)
    return head(workload, p, x.reshape(len(x), -1)), statistics


def lstm(workload, p, statistics, x):
    def advance(state, projected):
        h, c = state
        i, f, g, o = jnp.split(projected + h @ p["lstm.weight_hh_l0"], 4, axis=1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        return (jax.nn.sigmoid(o) * jnp.tanh(c), c), None

    bias = p["lstm.bias_ih_l0"] + p["lstm.bias_hh_l0"]
    projected = x.swapaxes(0, 1) @ p["lstm.weight_ih_l0"] + bias
    zeros = jnp.zeros((len(x), WIDTH))
    (last, _), _ = jax.lax.scan(advance, (zeros, zeros), projected)
    return head(workload, p, last), statistics


def gpt(workload, p, statistics, x):
    x = p["tokens.weight"][x] + p["places.weight"]
    for block in (f"blocks.{i}" for i in range(BLOCKS)):
        qkv = linear(p, f"{block}.qkv", layer_norm(p, f"{block}.norm1", x))
        q, k, v = jnp.unstack(qkv.reshape(*x.shape[:2], 3, HEADS, -1), axis=2)
        mixed = jax.nn.dot_product_attention(q, k, v, is_causal=True)
        x += linear(p, f"{block}.out", mixed.reshape(x.shape))
        wide = linear(p, f"{block}.up", layer_norm(p, f"{block}.norm2", x))
        x += linear(p, f"{block}.down", jax.nn.gelu(wide))
    return head(workload, p, layer_norm(p, "norm", x)), statistics


def pinn(workload, p, statistics, x):
    def along(axis, f):
        return lambda x: jax.jvp(f, (x,), (jnp.zeros_like(x).at[:, axis].set(1),))

    def net(x):
        return head(workload, p, x)[:, 0]

    (u, u_x), (_, u_xx) = along(0, along(0, net))(x)
    _, u_t = along(1, net)(x)
    return u_t + u * u_x - VISCOSITY * u_xx, statistics


MODELS = {model.__name__: model for model in (mlp, lenet, convnet, lstm, gpt, pinn)}


def in_jax_layout(weights: dict, inputs: np.ndarray) -> tuple[dict, np.ndarray]:
    """Outputs last in weights and channels last in images, which XLA is built for."""
    if "convs.1.weight" in weights:
        inputs = np.moveaxis(inputs, 2, -1)
        first, channels = weights["layers.0.weight"], len(weights["convs.1.weight"])
        by_pixel = first.reshape(len(first), channels, -1).swapaxes(1, 2)
        weights["layers.0.weight"] = by_pixel.reshape(first.shape)
    for name, value in weights.items():
        if value.ndim > 1 and not name.startswith(("tokens", "places")):
            weights[name] = np.moveaxis(value, (1, 0), (-2, -1))
    return weights, inputs


class Training:
    def __init__(self, workload: Workload, weights, inputs, targets, rate: float, loop: bool):
        weights, inputs = jax.tree.map(jnp.array, in_jax_layout(weights, inputs))
        optimizer = OPTIMIZERS[workload.optimizer](rate)
        norms = [weights[f"norms.{i}.bias"] for i in range(2) if workload.model == "convnet"]
        statistics = [(jnp.zeros_like(bias), jnp.ones_like(bias)) for bias in norms]
        model = partial(MODELS[workload.model], workload)

        def loss(weights, statistics, x, y):
            outputs, statistics = model(weights, statistics, x)
            return LOSSES[workload.loss](outputs, y).mean(), statistics

        def step(state, x, y):
            weights, statistics, moments = state
            gradients, statistics = jax.grad(loss, has_aux=True)(weights, statistics, x, y)
            updates, moments = optimizer.update(gradients, moments)
            return optax.apply_updates(weights, updates), statistics, moments

        def steps(state, xs, ys, start, stop):
            return jax.lax.fori_loop(
                start, stop, lambda i, state: step(state, xs[i % BATCHES], ys[i % BATCHES]), state
            )

        self.state = weights, statistics, optimizer.init(weights)
        self.data, self.done, self.loop = (inputs, jnp.array(targets)), 0, loop
        self.batches = None if loop else cycle(list(zip(*self.data)))
        self.advance = jax.jit(steps if loop else step, donate_argnums=0)
        self.loss = jax.jit(loss)

    def run(self, steps: int) -> int:
        state = self.state
        if self.loop:
            state = self.advance(state, *self.data, self.done, self.done + steps)
        else:
            for _ in range(steps):
                state = self.advance(state, *next(self.batches))
        self.state = jax.block_until_ready(state)
        self.done += steps
        return steps

    def next_loss(self) -> float:
        batch = (part[self.done % BATCHES] for part in self.data)
        loss = float(self.loss(*self.state[:2], *batch)[0])
        self.run(1)
        return loss
