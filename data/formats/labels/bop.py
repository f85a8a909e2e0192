"""BOP scenes. With several cameras, every file and folder ends in its camera's name, as in `scene_gt_cam1.json`."""

import re
from pathlib import Path

from ...errors import Problem
from ...folders import read_json
from .annotations import Annotation, Box, Labels, from_xywh


def is_pose_file(path: Path) -> bool:
    return bool(re.fullmatch(r"scene_gt(?!_info|_coco)(_\w+)?\.json", path.name))


def companion(pose_file: Path, kind: str) -> Path:
    """The same camera's file or folder of another kind, such as `scene_camera.json` or `rgb`."""
    return pose_file.with_name(Path(kind).stem + pose_file.stem.removeprefix("scene_gt") + Path(kind).suffix)


def picture_folder(pose_file: Path) -> Path:
    rgb, grey = companion(pose_file, "rgb"), companion(pose_file, "gray")
    return grey if grey.is_dir() and not rgb.is_dir() else rgb


def read(path: Path) -> Labels:
    """Visible boxes, named like BOP's meshes. As in BOP's own scoring, objects under 10% visible do not count."""
    info_file, labels = companion(path, "scene_gt_info.json"), Labels()
    if not info_file.exists():
        labels.problems.append(Problem(str(path), f"gives no boxes, as there is no {info_file.name} beside it."))
        return labels
    infos, folder = read_json(info_file), picture_folder(path)
    for frame, objects in read_json(path).items():
        where = f"{path}: frame {frame}"
        boxes = [
            Box(f"obj_{pose['obj_id']:06d}", from_xywh(info["bbox_visib"]), where, info["visib_fract"])
            for pose, info in zip(objects, infos[frame], strict=True)
            if info["visib_fract"] >= 0.1
        ]
        labels.annotations.append(Annotation(path, (folder / f"{int(frame):06d}.png",), boxes))
    return labels
