"""The training of `ensemble` in JAX: one `lax.scan` over the steps, mapped over the members.

It keeps two defaults that favour it: TF32 products on a GPU, and batches drawn with replacement.
"""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import optax

from secondguess.nn.optimiser import compute_rate_factor


def build_trainer(problem, settings, step_count, mapping, unroll):
    """Return a function that trains `settings.members` networks, and returns their weights.

    `mapping` is `vmap` or `map`, and `unroll` is passed to `lax.scan`.
    """
    table = jnp.column_stack([problem.x, problem.y.mean, problem.y.scatter])
    widths = [problem.x.shape[1], *settings.hidden, 2]
    activate = getattr(jax.nn, settings.activation)
    rates = settings.learning_rate * jnp.array(
        [compute_rate_factor(step, step_count) for step in range(step_count)]
    )
    optimiser = optax.adamw(lambda step: rates[step], b2=0.99, weight_decay=settings.weight_decay)

    def compute_loss(layers, batch):
        values, mean, scatter = batch[:, :-2], batch[:, -2], batch[:, -1]
        for weight, bias in layers[:-1]:
            values = activate(values @ weight + bias)
        predicted_mean, raw_variance = (values @ layers[-1][0] + layers[-1][1]).T
        variance = jax.nn.softplus(raw_variance) + 1e-12
        nll = jnp.log(variance) + ((mean - predicted_mean) ** 2 + scatter) / variance
        return jnp.mean(nll * jax.lax.stop_gradient(variance) ** settings.beta)

    def run_step(carry, rows):
        layers, state = carry
        gradients = jax.grad(compute_loss)(layers, table[rows])
        updates, state = optimiser.update(gradients, state, layers)
        return (optax.apply_updates(layers, updates), state), None

    def train_member(key):
        batch_key, *layer_keys = jax.random.split(key, len(widths))
        layers = []
        for layer_key, (fan_in, fan_out) in zip(layer_keys, pairwise(widths), strict=True):
            values = jax.random.uniform(layer_key, (fan_in + 1, fan_out), minval=-1) / fan_in**0.5
            layers.append((values[:-1], values[-1]))
        rows = jax.random.randint(batch_key, (step_count, settings.batch_size), 0, len(table))
        return jax.lax.scan(run_step, (layers, optimiser.init(layers)), rows, unroll=unroll)[0][0]

    mappings = {"vmap": jax.vmap(train_member), "map": lambda keys: jax.lax.map(train_member, keys)}
    train_members = jax.jit(mappings[mapping])

    def train_ensemble():
        layers = train_members(jax.random.split(jax.random.key(problem.seed), settings.members))
        weights = {}
        for index, (weight, bias) in enumerate(layers):
            weights[f"weight.{index}"] = np.asarray(weight).mT
            weights[f"bias.{index}"] = np.asarray(bias)[..., None]
        return weights

    return train_ensemble
