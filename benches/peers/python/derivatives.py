"""The transforms of benches/derivatives.rs in jitted JAX, on the same numbers."""

import math
import statistics
import time

import jax
import jax.numpy as jnp
import numpy as np

ROWS = 256
SHAPES = [(32, 64), (32,), (10, 32), (10,)]


def seconds(call) -> float:
    """The median time of one call, over seven blocks of about 50 ms."""

    def block() -> float:
        start, calls = time.perf_counter(), 0
        while time.perf_counter() - start < 0.05:
            result = call()
            calls += 1
        # Waiting once a block lets dispatch overlap with the work.
        jax.block_until_ready(result)
        return (time.perf_counter() - start) / calls

    block()
    return statistics.median(block() for _ in range(7))


def wave(shape: tuple, scale: float) -> jax.Array:
    positions = np.arange(math.prod(shape), dtype=np.float64)
    return jnp.asarray(scale * np.sin(positions**2).reshape(shape), jnp.float32)


def logits(params, x):
    w1, b1, w2, b2 = params
    return jnp.tanh(x @ w1.T + b1) @ w2.T + b2


def loss(params, x, labels):
    picked = jax.nn.log_softmax(logits(params, x)) * jax.nn.one_hot(labels, 10)
    return -picked.sum(-1).mean()


def forward_over_reverse(params, vectors, xs, labels):
    return jax.jvp(lambda params: jax.grad(loss)(params, xs, labels), [params], [vectors])[1]


def reverse_over_reverse(params, vectors, xs, labels):
    return jax.vjp(lambda params: jax.grad(loss)(params, xs, labels), params)[1](vectors)


def report(name: str, ways: list, *arguments) -> None:
    """Prints the time of the fastest way, with waiting after each call or without."""
    times = []
    for way in ways:
        compiled = jax.jit(way)
        result = jax.block_until_ready(compiled(*arguments))
        times.append(seconds(lambda: compiled(*arguments)))
        times.append(seconds(lambda: jax.block_until_ready(compiled(*arguments))))
    check = sum((np.asarray(leaf, np.float64) ** 2).sum() for leaf in jax.tree.leaves(result))
    print(f"{name:<24}{1e6 * min(times):>9.1f} µs   {check:.4e}")


def main() -> None:
    params, vectors = ([wave(shape, scale) for shape in SHAPES] for scale in (0.2, 1.0))
    xs, labels = wave((ROWS, 64), 1.0), jnp.arange(ROWS) % 10
    jacobians = [mode(logits, argnums=1) for mode in (jax.jacrev, jax.jacfwd)]
    report("per-sample gradients", [jax.vmap(jax.grad(loss), (None, 0, 0))], params, xs, labels)
    report("jacobian, one row", jacobians, params, xs[0])
    report("jacobian, each row", [jax.vmap(way, (None, 0)) for way in jacobians], params, xs)
    products = [forward_over_reverse, reverse_over_reverse]
    report("hessian-vector product", products, params, vectors, xs, labels)


if __name__ == "__main__":
    main()
