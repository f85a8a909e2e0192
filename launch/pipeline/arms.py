"""What each arm's detector trains on, in which shares, and their training side by side."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from ...data import folders
from ...data.dataset import Dataset
from .stages import Source, Stages

Sources = dict[str, list[Source]]  # by the name that arms use
Detectors = dict[str, Path | None]  # by arm; None until it has had something to train on
log = logging.getLogger(__name__)


class Trained(NamedTuple):
    """What a chain leaves for the results."""

    detectors: Detectors
    sources: Sources  # of the last round
    translator: Path
    translations: Dataset  # whether or not they are among the sources
    rounds: list[Path]  # the chosen arm's folder in each
    facts: dict[str, Any]


def untrained_arms(stages: Stages) -> Detectors:
    """The chosen arm comes first. The others are trained only if there are photos to compare them on."""
    config = stages.config
    others = [arm for arm, uses in config.arms.items() if uses and stages.inputs.test]
    return dict.fromkeys([config.chosen, *others])


def photo_sources(labelled: Dataset, pseudo_labelled: Dataset, shares: ConfigDict) -> tuple[list[Source], list[Source]]:
    """The user's labels and the pseudo-labels. Each photo earns a share, so a few cannot outweigh the renders."""
    own = min(shares.each_labelled * _worth(labelled), shares.labelled)
    if not own:  # the user's photos of no parts, if any, join the others
        pseudo_labelled = replace(pseudo_labelled, frames=pseudo_labelled.frames + labelled.frames)
    theirs = min(shares.each_labelled * _worth(pseudo_labelled), shares.prelabelled) * (1 - own)
    return [Source(labelled, own)] * (own > 0), [Source(pseudo_labelled, theirs)] * (theirs > 0)


def translation_sources(translations: Dataset, config: ConfigDict) -> list[Source]:
    """Empty if the gate rejected too many translations, and the chosen arm has the renders to fall back on.

    A translator that damages many images cannot be relied on for the rest.
    """
    gate = folders.read_json(translations.root / "gate.json")
    rejected = len(gate["rejected"]) / max(len(gate["rejected"]) + gate["kept"], 1)
    if "renders" in config.arms[config.chosen] and rejected > config.most_rejected:
        log.warning("  The label gate rejected %.0f%% of the translations, so none is trained on.", 100 * rejected)
        return []
    return [Source(translations)]


def _worth(photos: Dataset) -> int:
    """Their number, in which those of no parts count for no more than the others."""
    return min(len(photos.frames), 2 * sum(bool(frame.names) for frame in photos.frames))


def train_arms(
    stages: Stages,
    folder: Path,
    sources: Sources,
    before: Mapping[str, Path | None],
    zoom: float | None,
    **changes: Any,
) -> Detectors:
    """Every arm gets the updates of the first. Arms that have had the same data so far share one detector."""
    trained: dict[Any, Path] = {}
    after: Detectors = dict.fromkeys(before)
    for arm, start in before.items():
        by_key = {source.images.key: source for use in stages.config.arms[arm] for source in sources.get(use, ())}
        if not by_key:
            continue
        if (*by_key, start) not in trained:
            out, weights = folder / f"detector-{arm}", str(start or stages.config.detector.weights)
            trained[*by_key, start] = stages.detector(list(by_key.values()), out, zoom, weights=weights, **changes)
            changes["updates"] = folders.read_json(out / "results.json")["updates"]
        after[arm] = trained[*by_key, start]
    return after
