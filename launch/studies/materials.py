"""The images that a study's arms share, for one seed. No teacher helps to make them."""

from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from ...data.dataset import Dataset
from ..pipeline.paired import new_renders, paired_renders
from ..pipeline.stages import Stages
from ..pipeline.teaching import thresholds
from ..pipeline.unpaired import make_labeller, matched_renders, prepare_photos


class Materials:
    """Each method runs its stage in `folder`, or returns what an earlier job left there."""

    def __init__(self, stages: Stages, folder: Path) -> None:
        self.stages, self._folder, self._prepared = stages, folder, None
        self.photos, self.zoom = stages.inputs.photos, None
        if stages.config.method != "paired":
            labeller = make_labeller(stages)
            self._prepared = prepare_photos(stages, labeller, labeller.label({}, thresholds(stages, 1)), folder)
            self.photos, self.zoom = self._prepared.photos, self._prepared.zoom

    def renders(self, look: str = "") -> Dataset:
        own = look in ("", self.stages.config.render.look)
        if self._prepared:
            changes = {} if own else {"look": look}
            return matched_renders(
                self.stages, self._prepared, self._folder / ("renders" if own else look), 1, **changes
            )
        if own:
            return new_renders(self.stages, self._folder)
        return self.stages.render(self._folder / look, f"{look} scenes", 1, real=self.photos.root, look=look)

    def translator(self, config: ConfigDict) -> Path:
        return self.stages.translator(*self._examples(), self._folder, config, f"-{config.steps}")

    def translate(self, translator: Path, name: str, renders: Dataset | None = None, **options: Any) -> Dataset:
        return self.stages.translate(translator, renders or self.renders(), self._folder / name, **options)

    def composite(self, translated: Dataset, name: str) -> Dataset:
        return self.stages.composite(translated, self._examples(), self._folder / name)

    def _examples(self) -> tuple[Dataset, Dataset]:
        return self.renders() if self._prepared else paired_renders(self.stages, self._folder), self.photos
