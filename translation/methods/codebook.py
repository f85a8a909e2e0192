"""The codes that a paired generator draws from when it has no photo to encode.

There are as many codes for each kind of region as there are kinds: row `kind * kinds + cluster` of the table.
"""

import collections
import functools
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import numpy as np
from scipy.cluster.vq import kmeans

from ..steps import to_signed
from .paired_networks import ENVIRONMENTS, PairedGenerator, chi_squared_noise


@functools.partial(jax.jit, static_argnums=0)
def _encode(generator: PairedGenerator, weights: Any, photo: jax.Array, regions: jax.Array) -> Any:
    codes = generator.apply(weights, to_signed(photo[None]), regions[None], method="encode")
    return jax.tree.map(lambda x: x[0], codes)


def with_codes(generator: PairedGenerator, weights: Any, batches: Iterable[Mapping[str, np.ndarray]]) -> Any:
    """Encodes training photos, and keeps the k-means of each kind's codes and the codes of the environments."""
    by_kind: dict[int, list[np.ndarray]] = collections.defaultdict(list)
    environments = []
    for batch in batches:
        for photo, regions in zip(batch["real"], batch["regions"], strict=True):
            objects, environment = jax.device_get(_encode(generator, weights, photo, regions))
            environments.append(environment)
            instances, firsts = np.unique(regions[..., 0], return_index=True)
            for instance, kind in zip(instances, regions[..., 1].flat[firsts], strict=True):
                by_kind[kind] += [objects[instance - 1]] if instance else []
    table = np.zeros((generator.kinds, generator.kinds, generator.objects.features), np.float32)
    for kind, codes in by_kind.items():
        if codes:
            centres = kmeans(np.array(codes), min(generator.kinds, len(codes)), seed=0)[0]
            table[kind] = np.resize(centres, table[kind].shape)
    picks = np.linspace(0, len(environments), ENVIRONMENTS, endpoint=False).astype(int)
    return weights | {"codes": {"of_objects": np.concatenate(table), "of_environments": np.array(environments)[picks]}}


def lit_like(generator: PairedGenerator, weights: Any, photo: np.ndarray) -> Any:
    """The weights with the environment of one RGB uint8 photo in place of all others."""
    environment = _encode(generator, weights, photo, np.zeros((*photo.shape[:2], 2), np.uint8))[1]
    return weights | {"codes": weights["codes"] | {"of_environments": np.tile(environment, (ENVIRONMENTS, 1))}}


def draw_hints(rng: np.random.Generator, kinds: int, regions: np.ndarray) -> np.ndarray:
    """What `PairedGenerator` takes beside the image: noise, one of its kind's codes for each part, an environment."""
    noise = chi_squared_noise(rng.standard_normal((*regions.shape[:2], 1), np.float32))
    clusters = rng.integers(kinds, size=int(regions[..., 0].max()) + 1)
    rows = regions[..., 1].astype(int) * kinds + clusters[regions[..., 0]]
    return np.dstack([noise, rows.astype(np.float32), np.full_like(noise, rng.integers(ENVIRONMENTS))])
