"""What a training run records: `metrics.jsonl`, TensorBoard events and sample grids."""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image

# tensorboardX would load PyTorch for one type hint, which takes two seconds and a quarter of a gigabyte.
_torch_is_hidden = sys.modules.setdefault("torch", None) is None  # type: ignore[arg-type]
from tensorboardX import SummaryWriter  # noqa: E402

if _torch_is_hidden:
    del sys.modules["torch"]

METRICS = "metrics.jsonl"


def read_metrics(workdir: Path) -> list[dict[str, float]]:
    """One row for each logged step. A last line that a kill cut short is left out."""
    path = workdir / METRICS
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


class Journal:
    def __init__(self, workdir: Path, start: int) -> None:
        """Forgets what was logged after step `start`, which is about to be done again."""
        self._workdir = workdir
        kept = workdir / f".{METRICS}"
        kept.write_text("".join(json.dumps(row) + "\n" for row in read_metrics(workdir) if row["step"] <= start))
        kept.replace(workdir / METRICS)
        self._events = SummaryWriter(str(workdir.resolve() / "tensorboard"), purge_step=start + 1)

    def scalars(self, step: int, values: dict[str, float]) -> None:
        with (self._workdir / METRICS).open("a") as file:
            file.write(json.dumps({"step": step, **values}) + "\n")
        for name, value in values.items():
            self._events.add_scalar(name, value, step)

    def grid(self, step: int, rows: list[np.ndarray]) -> None:
        """Each row is a batch of uint8 images."""
        picture = np.concatenate([np.concatenate(list(row), axis=1) for row in rows])
        (self._workdir / "samples").mkdir(exist_ok=True)
        Image.fromarray(picture).save(self._workdir / "samples" / f"{step:07d}.png")
        self._events.add_image("renders, translations, photos", picture, step, dataformats="HWC")

    def close(self) -> None:
        self._events.close()
