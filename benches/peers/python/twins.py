"""The programs of benches/programs in jitted JAX, from the same weights and data.

`python twins.py NAME FOLDER STEPS SEED` reads what that bench exported, and prints what it prints.
"""

import json
import statistics
import sys
import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.nn import relu
from jax.scipy.special import gammaln
from safetensors.numpy import load_file

BLOCKS = 10
INDICES = ["labels", "senders", "receivers"]


def linear(layer, x):
    return x @ layer["weight"] + layer["bias"]


def mlp(network, x, activation=relu):
    *hidden, last = in_order(network["layers"])
    for layer in hidden:
        x = activation(linear(layer, x))
    return linear(last, x)


def in_order(numbered: dict) -> list:
    return [numbered[str(number)] for number in range(len(numbered))]


def cross_entropy(logits, labels):
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def descend(optimizer, loss, weights, moments):
    value, gradients = jax.value_and_grad(loss)(weights)
    updates, moments = optimizer.update(gradients, moments)
    return value, optax.apply_updates(weights, updates), moments


def training(loss, rate: float, weights, key):
    """The first state, and the step from a state and a batch to the next state and the loss."""
    optimizer = optax.adam(rate)

    def step(state, batch):
        key, own = jax.random.split(state[2])
        value, *moved = descend(optimizer, lambda it: loss(it, own, **batch), *state[:2])
        return (*moved, key), value

    return (weights, optimizer.init(weights), key), step


def vae(weights, key):
    def loss(model, key, images, labels):
        mean, log_variance = jnp.split(mlp(model["encoder"], images), 2, axis=1)
        code = mean + jnp.exp(0.5 * log_variance) * jax.random.normal(key, mean.shape)
        errors = optax.sigmoid_binary_cross_entropy(mlp(model["decoder"], code), images)
        divergence = 0.5 * (mean**2 + jnp.exp(log_variance) - log_variance - 1).sum(1)
        return (errors.sum(1) + divergence).mean()

    return training(loss, 1e-3, weights, key)


def gan(weights, key):
    optimizer = optax.adam(2e-4, 0.5, 0.9)
    score = partial(mlp, activation=partial(jax.nn.leaky_relu, negative_slope=0.2))

    def step(state, batch):
        (generator, for_generator), (critic, for_critic), key = state
        real, (key, first, second, mix) = batch["images"], jax.random.split(key, 4)

        def draw(generator, key):
            return jax.nn.sigmoid(mlp(generator, jax.random.normal(key, (len(real), 32))))

        def critic_loss(critic):
            fake = draw(generator, first)
            between = real + jax.random.uniform(mix, (len(real), 1)) * (fake - real)
            slopes = jax.grad(lambda x: score(critic, x).sum())(between)
            penalty = ((jnp.linalg.norm(slopes, axis=1) - 1) ** 2).mean()
            return score(critic, fake).mean() - score(critic, real).mean() + 10 * penalty

        def generator_loss(generator):
            return -score(critic, draw(generator, second)).mean()

        loss, critic, for_critic = descend(optimizer, critic_loss, critic, for_critic)
        _, generator, for_generator = descend(optimizer, generator_loss, generator, for_generator)
        return ((generator, for_generator), (critic, for_critic), key), loss

    return (*((it, optimizer.init(it)) for it in in_order(weights)), key), step


def ode(weights, key, dt=0.025):
    def loss(model, key, starts, observed):
        field = partial(mlp, model, activation=jnp.tanh)

        def advance(y, _):
            k1 = field(y)
            k2 = field(y + dt / 2 * k1)
            k3 = field(y + dt / 2 * k2)
            k4 = field(y + dt * k3)
            y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
            return y, y

        _, states = jax.lax.scan(advance, starts, length=observed.shape[1])
        return ((states.swapaxes(0, 1) - observed) ** 2).mean()

    return training(loss, 3e-3, weights, key)


def graph(weights, key):
    def loss(model, key, features, labels, senders, receivers, weights):
        x = features
        for layer in in_order(model["layers"]):
            x = relu(jax.ops.segment_sum(linear(layer, x)[senders] * weights, receivers, len(x)))
        return cross_entropy(linear(model["head"], x), labels)

    return training(loss, 3e-3, weights, key)


def experts(weights, key, seats_each=80):
    count = len(weights["experts"])
    weights["experts"] = jax.tree.map(lambda *all: jnp.stack(all), *in_order(weights["experts"]))

    def loss(model, key, images, labels):
        x = relu(linear(model["embed"], images))
        preferences = jax.nn.softmax(linear(model["router"], x))
        gates, choices = jax.lax.top_k(preferences, 2)
        queues = jax.nn.one_hot(choices.ravel(), count, dtype=int)
        places = (queues.cumsum(0) * queues).sum(1).reshape(choices.shape) - 1
        seated = places < seats_each
        seats = choices, places * seated
        rooms = jnp.zeros((count, seats_each, x.shape[1]))
        rooms = rooms.at[seats].add(x[:, None] * seated[..., None])
        returned = jax.vmap(mlp)(model["experts"], rooms)[seats]
        mixed = (returned * (gates * seated)[..., None]).sum(1)
        imbalance = (queues.mean(0) * preferences.mean(0)).sum() * count
        return cross_entropy(linear(model["head"], x + mixed), labels) + 0.01 * imbalance

    return training(loss, 1e-3, weights, key)


def likelihood(*_):
    """Its state is its answer: the count of iterations, then the standard errors."""
    optimizer = optax.lbfgs(memory_size=20)

    def fit(_, batch):
        x, y = batch["predictors"], batch["counts"]

        def loss(theta):
            r, log_odds = jnp.exp(theta[-1]), x @ theta[:-1] - theta[-1]
            log_ways = gammaln(y + r) - gammaln(r) - gammaln(y + 1)
            return -(log_ways + y * log_odds - (y + r) * jax.nn.softplus(log_odds)).mean()

        def iterate(carry):
            theta, state = carry
            value, grad = optax.value_and_grad_from_state(loss)(theta, state=state)
            move, state = optimizer.update(grad, state, theta, value=value, grad=grad, value_fn=loss)
            return theta + move, state

        def goes_on(carry):
            count, grad = (optax.tree.get(carry[1], name) for name in ("count", "grad"))
            return (count == 0) | (count < 100) & (abs(grad).max() > 1e-6)

        start = jnp.zeros(x.shape[1] + 1)
        theta, state = jax.lax.while_loop(goes_on, iterate, (start, optimizer.init(start)))
        errors = jnp.sqrt(jnp.diag(jnp.linalg.inv(jax.hessian(loss)(theta) * len(y))))
        return jnp.append(optax.tree.get(state, "count"), errors), optax.tree.get(state, "value")

    return jnp.zeros(18), fit


TWINS = {twin.__name__: twin for twin in (vae, gan, ode, graph, experts, likelihood)}


def nested(arrays: dict, separator: str) -> dict:
    tree = {}
    for path, array in arrays.items():
        *parents, name = path.split(separator)
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        # Weights have their outputs last, which XLA is built for.
        array = array.T if name == "weight" else array
        branch[name] = jnp.array(array, int if name in INDICES else None)
    return tree


def call_by_call(step, batches: list, size: int):
    """A function that takes `size` steps from a state and a step's number, and gives their losses."""
    step = jax.jit(step, donate_argnums=0)

    def block(state, first):
        losses = []
        for number in range(first, first + size):
            state, loss = step(state, batches[number % len(batches)])
            losses.append(loss)
        return state, losses

    return block


def in_one_loop(step, batches: list, size: int):
    """The same, with no return to Python between the steps."""

    def block(stacked, state, first):
        def advance(state, number):
            return step(state, jax.tree.map(lambda all: all[number % len(all)], stacked))

        return jax.lax.scan(advance, state, first + jnp.arange(size))

    stacked = jax.tree.map(lambda *all: jnp.stack(all), *batches)
    return partial(jax.jit(block, donate_argnums=1), stacked)


def run(name: str, folder: str, steps: int, seed: int, way) -> dict:
    batches = in_order(nested(np.load(f"{folder}/{name}.npz"), "/"))
    weights = {} if name == "likelihood" else load_file(f"{folder}/{name}.safetensors")
    state, step = TWINS[name](nested(weights, "."), jax.random.key(seed))
    size, times, losses = steps // BLOCKS, [], []
    block = way(step, batches, size)
    for first in range(0, steps, size):
        start = time.perf_counter()
        # Waiting once a block lets dispatch overlap with the work.
        state, each = jax.block_until_ready(block(state, first))
        times.append(1e6 * (time.perf_counter() - start) / size)
        losses.append(float(np.mean(each)))
    return {
        "microseconds": statistics.median_high(times),
        "first_loss": losses[0],
        "loss": losses[-1],
        "answer": state.tolist() if name == "likelihood" else [],
    }


def main(name: str, folder: str, steps: str, seed: str) -> None:
    jax.config.update("jax_enable_x64", name == "likelihood")
    # Every fit is the same, so a loop could get away with one. Other seeds only give their loss.
    ways = [call_by_call] if name == "likelihood" or int(seed) else [call_by_call, in_one_loop]
    runs = [run(name, folder, int(steps), int(seed), way) for way in ways]
    print(json.dumps(min(runs, key=lambda it: it["microseconds"])))


if __name__ == "__main__":
    main(*sys.argv[1:])
