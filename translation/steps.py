"""The training state and the pure steps that advance it. Batches arrive as uint8, by domain."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from .devices import BatchAxis
from .methods.definitions import Images, Method, Metrics, Params


class State(NamedTuple):
    step: jax.Array
    generator: Params
    discriminator: Params
    generator_optimiser: optax.OptState
    discriminator_optimiser: optax.OptState
    average: Any  # of the forward generator's weights over recent steps, or None
    pool: Images | None  # earlier fakes


def to_signed(images: Any) -> jax.Array:
    """uint8 to [−1, 1]."""
    return images.astype(jnp.float32) / 127.5 - 1


def to_inputs(batch: Images) -> Images:
    return batch | {domain: to_signed(batch[domain]) for domain in ("source", "real")}


def to_uint8(images: jax.Array) -> jax.Array:
    return jnp.round((images.clip(-1, 1) + 1) * 127.5).astype(jnp.uint8)


class Gradients(NamedTuple):
    generator: Params
    discriminator: Params
    metrics: Metrics


@dataclass(frozen=True)
class Trainer:
    method: Method
    steps: int
    batch_size: int
    crop: int
    learning_rate: float
    average_decay: float = 0.0
    pool_size: int = 0
    seed: int = 0
    flat_share: float = 0.5
    micro_batch: int = 0  # how many images a device takes at once, or 0 for its whole share

    @property
    def optimiser(self) -> optax.GradientTransformation:
        """Adam, at a rate that is flat for a share of the run and then falls linearly to zero."""
        flat = int(self.steps * self.flat_share)
        return optax.adam(optax.linear_schedule(self.learning_rate, 0, self.steps - flat, flat), b1=0.5)

    def init(self) -> State:
        return jax.jit(self._new_state)()

    def shapes(self) -> State:
        return jax.eval_shape(self._new_state)

    def _new_state(self) -> State:
        g, d = self.method.init(jax.random.key(self.seed))
        average = jax.tree.map(jnp.copy, g["real"]) if self.average_decay else None
        pool = {k: jnp.zeros((self.pool_size, self.crop, self.crop, 3)) for k in g} if self.pool_size else None
        return State(jnp.zeros((), jnp.int32), g, d, self.optimiser.init(g), self.optimiser.init(d), average, pool)

    def translator_weights(self, state: State) -> Any:
        return state.generator["real"] if state.average is None else state.average

    def step(self, state: State, batch: Images, axis: BatchAxis) -> tuple[State, Metrics]:
        """The generators first, then the discriminators on the same fakes."""
        state, gradients = self.gradients(state, self.with_noise(state, batch, axis), axis)
        state = self.discriminator_step(self.generator_step(state, gradients.generator), gradients.discriminator)
        return state._replace(step=state.step + 1), gradients.metrics

    def with_noise(self, state: State, batch: Images, axis: BatchAxis) -> Images:
        """Each image of the whole batch has a key, so its noise does not depend on the number of devices."""
        keys = axis.own_share(jax.random.split(self._key(state, 0), self.batch_size))
        return batch | {"noise": jax.vmap(lambda key: jax.random.normal(key, (*batch["source"].shape[1:3], 1)))(keys)}

    def gradients(self, state: State, batch: Images, axis: BatchAxis) -> tuple[State, Gradients]:
        """The mean over micro-batches and devices, and the state with its pool brought up to date."""
        if not 0 < self.micro_batch < len(batch["source"]):
            state, gradients = self._local_gradients(state, batch, axis)
            return state, axis.mean(gradients)
        count = len(batch["source"]) // self.micro_batch

        def add(mean: Gradients, piece: Images) -> tuple[Gradients, None]:
            return jax.tree.map(lambda a, b: a + b / count, mean, self._local_gradients(state, piece, axis)[1]), None

        pieces = jax.tree.map(lambda x: x.reshape(count, -1, *x.shape[1:]), batch)
        shapes = jax.eval_shape(lambda: self._local_gradients(state, jax.tree.map(lambda x: x[0], pieces), axis)[1])
        return state, axis.mean(jax.lax.scan(add, jax.tree.map(jnp.zeros_like, shapes), pieces)[0])

    def _local_gradients(self, state: State, batch: Images, axis: BatchAxis) -> tuple[State, Gradients]:
        batch, differentiate = to_inputs(batch), jax.value_and_grad(self.method.generator_loss, has_aux=True)
        (g_loss, (fakes, metrics)), g = differentiate(state.generator, state.discriminator, batch)
        state, fakes = self._mix_with_pool(state, fakes, axis)
        d_loss, d = jax.value_and_grad(self.method.discriminator_loss)(state.discriminator, batch, fakes)
        return state, Gradients(g, d, metrics | {"generator": g_loss, "discriminator": d_loss})

    def generator_step(self, state: State, gradients: Params) -> State:
        weights, optimiser = self._update(state.generator, state.generator_optimiser, gradients)
        if state.average is not None:
            step = state.step.astype(jnp.float32)
            decay = jnp.minimum(self.average_decay, step / (step + 9))  # so that a short run is not mostly its start
            state = state._replace(average=optax.incremental_update(weights["real"], state.average, 1 - decay))
        return state._replace(generator=weights, generator_optimiser=optimiser)

    def discriminator_step(self, state: State, gradients: Params) -> State:
        weights, optimiser = self._update(state.discriminator, state.discriminator_optimiser, gradients)
        return state._replace(discriminator=weights, discriminator_optimiser=optimiser)

    def _update(self, weights: Params, optimiser: optax.OptState, gradients: Params) -> tuple[Any, optax.OptState]:
        with jax.numpy_dtype_promotion("standard"):  # Optax mixes its integer count with floats
            updates, optimiser = self.optimiser.update(gradients, optimiser)
        return optax.apply_updates(weights, updates), optimiser

    def _key(self, state: State, purpose: int) -> jax.Array:
        return jax.random.fold_in(jax.random.fold_in(jax.random.key(self.seed), state.step), purpose)

    def _mix_with_pool(self, state: State, fakes: Images, axis: BatchAxis) -> tuple[State, Images]:
        """Every device keeps the same pool, of the whole batch's fakes."""
        if state.pool is None:
            return state, fakes
        pool, mixed, seen = {}, {}, state.step * self.batch_size
        for purpose, domain in enumerate(sorted(fakes), start=1):
            key = self._key(state, purpose)
            pool[domain], shown = swap_with_pool(key, state.pool[domain], seen, axis.gather(fakes[domain]))
            mixed[domain] = axis.own_share(shown)
        return state._replace(pool=pool), mixed


def swap_with_pool(key: jax.Array, pool: jax.Array, seen: jax.Array, fakes: jax.Array) -> tuple[jax.Array, jax.Array]:
    """CycleGAN's history: fakes fill the pool, and after that half of them change places with a random earlier one."""

    def swap(pool: jax.Array, inputs: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        fake, number, draw = inputs
        filling, swapping = number < len(pool), draw < len(pool)
        slot = jnp.where(filling, number, draw % len(pool))
        shown = jnp.where(swapping & ~filling, pool[slot], fake)
        return pool.at[slot].set(jnp.where(swapping | filling, fake, pool[slot])), shown

    draws = jax.random.randint(key, (len(fakes),), 0, 2 * len(pool))
    return jax.lax.scan(swap, pool, (fakes, seen + jnp.arange(len(fakes)), draws))
