"""The teacher's trained part: a small dense head on frozen patch features.

For each cell of half a patch it predicts an objectness, the distances to the four edges of the part's box, the
class and the camera's tilt. Objectness has no class, so a part that cannot be named is still found.
"""

import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from ...translation.compiler import quick_jit, tuned_jit
from ...translation.layers.convolutions import depth_to_space
from ...translation.layers.modules import Conv, choose_compute
from .camera import TILTS

_WIDTH, _BLOCKS, _CELL_WIDTH = 128, 3, 96
_USUAL_REACH_PX = 20.0
_PRIOR = 0.02  # the objectness that training starts from
_DROPOUT = 0.2
_WEIGHT_DECAY = 0.05


class Targets(NamedTuple):
    """For each cell of a batch."""

    reach: Any  # (..., 4) pixels to the left, top, right and bottom edge of the cell's part
    classes: Any  # (..., classes) all 0 where there is no part, or its class is unknown
    tilt: Any  # (..., tilts) all 0 where the camera's is unknown
    exact: Any  # 1 where the boxes are exact enough to be learnt, else 0
    part: Any  # the weight of a cell on a part, else 0
    background: Any  # 1 on the background; in an ignore region both are 0


class Head(nn.Module):
    classes: int

    @nn.compact
    def __call__(self, features: jax.Array) -> tuple[jax.Array, ...]:
        """The logit of objectness, the reach in pixels, and the logits of the classes and the tilts."""
        ops, init = choose_compute().convolutions, nn.initializers.lecun_normal()

        def dense(x: jax.Array, width: int, **options: Any) -> jax.Array:
            return nn.Dense(width, **options)(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], width)

        x = dense(features, _WIDTH)
        for _ in range(_BLOCKS):
            x += nn.relu(Conv(ops, _WIDTH, kernel_init=init)(nn.LayerNorm()(x)))
        x = nn.LayerNorm()(x)
        cells = nn.relu(depth_to_space(dense(x, 4 * _CELL_WIDTH)))
        y = dense(cells, 4 + len(TILTS) + self.classes, kernel_init=nn.initializers.normal(0.01))
        reach, tilts, logits = jnp.split(y, [4, 4 + len(TILTS)], axis=-1)
        # One softmax over the classes and the background, so that clutter must be like some one class to be a part.
        objectness = nn.logsumexp(logits, axis=-1) + math.log(_PRIOR / self.classes)
        return objectness, _USUAL_REACH_PX * jnp.exp(jnp.minimum(reach, 4)), logits, tilts


def init_head(classes: int, features: int, seed: int) -> Any:
    return jax.jit(Head(classes).init)(jax.random.key(seed), jnp.zeros((1, 4, 4, features)))


def generalised_iou(a: jax.Array, b: jax.Array) -> jax.Array:
    """Of boxes that are given by their reach from one point."""

    def area(reach: jax.Array) -> jax.Array:
        return (reach[..., 0] + reach[..., 2]) * (reach[..., 1] + reach[..., 3])

    shared, hull = area(jnp.minimum(a, b)), area(jnp.maximum(a, b))
    union = area(a) + area(b) - shared
    return shared / union - (hull - union) / hull


def head_loss(outputs: tuple[jax.Array, ...], targets: Targets) -> jax.Array:
    """The quality focal loss (Li et al., 2020) on objectness, GIoU on the box, and cross-entropy on class and tilt."""
    logit, reach, class_logits, tilts = outputs
    giou = generalised_iou(reach, targets.reach)
    quality = jnp.where(targets.part > 0, jnp.maximum(jax.lax.stop_gradient(giou), 0.05), 0)
    focal = optax.sigmoid_binary_cross_entropy(logit, quality) * (nn.sigmoid(logit) - quality) ** 2
    on_parts = focal + targets.exact * (1 - giou) + 0.5 * optax.softmax_cross_entropy(class_logits, targets.classes)
    on_parts += 0.2 * optax.softmax_cross_entropy(tilts, targets.tilt)
    return 10 * (targets.part * on_parts + targets.background * focal).mean()


def _optimiser(rate: Any) -> optax.GradientTransformation:
    return optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(rate, b2=0.99, weight_decay=_WEIGHT_DECAY))


@functools.cache
def _step() -> Any:
    def step(params: Any, state: Any, features: jax.Array, targets: Targets, rate: jax.Array, key: jax.Array) -> Any:
        kept = jax.random.bernoulli(key, 1 - _DROPOUT, (len(features), 1, 1, features.shape[-1]))
        x, head = jnp.where(kept, features.astype(jnp.float32) / (1 - _DROPOUT), 0), Head(targets.classes.shape[-1])
        gradients = jax.grad(lambda params: head_loss(head.apply(params, x), targets))(params)  # type: ignore[arg-type]
        with jax.numpy_dtype_promotion("standard"):  # Optax mixes its integer count with floats
            updates, state = _optimiser(rate).update(gradients, state, params)
        return optax.apply_updates(params, updates), state

    return tuned_jit(step)


def fit_head(params: Any, batches: Iterable[tuple[np.ndarray, Targets]], steps: int, rate: float, seed: int) -> Any:
    """The rate rises over the first tenth of the steps, and then falls to zero."""
    state = _optimiser(rate).init(params)
    rates = np.interp(np.arange(steps) + 0.5, [0, steps / 10, steps], [0, rate, 0]).astype(np.float32)
    for now, key, batch in zip(rates, jax.random.split(jax.random.key(seed), steps), batches, strict=False):
        params, state = _step()(jax.block_until_ready(params), state, *batch, now, key)
    return params


@functools.cache
def _prediction(classes: int) -> Any:
    def predict(params: Any, features: jax.Array) -> Any:
        logit, reach, class_logits, tilts = Head(classes).apply(params, features[None].astype(jnp.float32))  # type: ignore[misc]
        return nn.sigmoid(logit[0]), reach[0], nn.softmax(class_logits[0]), nn.softmax(tilts[0])

    return quick_jit(predict)


def predict_cells(params: Any, features: np.ndarray, classes: int) -> list[np.ndarray]:
    """Each cell's objectness, reach, classes and tilts. Sizes are rounded up, so that few are compiled."""
    rows, columns = features.shape[:2]
    padded = np.pad(features, ((0, -rows % 24), (0, -columns % 24), (0, 0)))
    return [np.asarray(output)[: 2 * rows, : 2 * columns] for output in _prediction(classes)(params, padded)]
