"""The `export` stage: a detector as an ONNX file, for an edge device."""

from pathlib import Path

from ...data.errors import InputError
from ...data.folders import PathLike, write_whole
from .process import check_settings, open_detector


def export(
    model: PathLike,
    out: PathLike | None = None,
    *,
    format: str = "onnx",
    standalone: bool = False,
    confidence: float | None = None,
) -> Path:
    """Writes `out`, by default beside the model. It takes frames of any size, and keeps the classes and the scale.

    A `standalone` file also scales each frame and runs NMS. `confidence` replaces the one that the detector stores.
    """
    check_settings(confidence)
    if format != "onnx" or Path(model).suffix != ".pt":
        raise InputError(f"{model} cannot be exported as {format!r}. Give a detector.pt, and --format=onnx.")
    out = Path(out or Path(model).with_suffix(".onnx"))
    if out.suffix != ".onnx":
        raise InputError(f"{out} is no name for an ONNX file. Give an --out that ends in .onnx.")
    if out.exists() and b"cad2real" not in out.read_bytes():
        raise InputError(f"{out} is not one of cad2real's exports, so it is left alone. Choose another --out.")
    with open_detector(model) as detector:
        content = detector.as_onnx(standalone, confidence)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_whole(out, content)
    return out
