"""Plain renders of a BOP scene: at its own poses and camera, or at new poses near them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ..dataset import read_dataset
from ..errors import InputError, Problem
from ..folders import list_files, read_json
from ..formats.cad import Catalogue
from ..formats.labels import bop
from ..names import name_key
from ..sample import Sample
from .bodies import make_body
from .camera import Camera
from .layout import Placed
from .renderer import plain_sample
from .tracing import Scene

_ORBIT, _SPIN = np.radians([8, 12, 12]), np.radians(8)  # deviations: of the camera about each axis, and of each part
_DOLLY, _PAN, _SLIDE = 0.08, 0.06, 0.12  # as shares of the camera's distance, twice, and of a part's diameter


@dataclass(frozen=True)
class Shot:
    """One frame of a scene. The camera is at the origin, and lengths are in millimetres."""

    name: str
    camera: Camera
    placed: list[Placed]


@dataclass(frozen=True)
class PoseRenderer:
    shots: list[Shot]
    seed: int | None  # for new poses

    def name(self, index: int) -> str:
        return self.shots[index].name if self.seed is None else f"new-{index:06d}"

    def render(self, index: int) -> Sample:
        shot = self.shots[index % len(self.shots)]
        placed = shot.placed if self.seed is None else _moved(np.random.default_rng([self.seed, index]), shot.placed)
        return plain_sample(Scene(placed, shot.camera))


def _moved(rng: np.random.Generator, placed: list[Placed]) -> list[Placed]:
    """Each part turns and slides. The camera goes round them too, but mostly so little that the scenery still fits."""
    centre = np.mean([item.position for item in placed], axis=0)
    boldness = rng.random() ** 2
    orbit = Rotation.from_rotvec(boldness * rng.normal(0, _ORBIT))
    new_centre = centre + centre[2] * boldness * rng.normal(0, [_PAN, _PAN, _DOLLY])
    return [
        replace(
            item,
            rotation=((orbit * Rotation.from_rotvec(rng.normal(0, _SPIN, 3))).as_matrix() @ item.rotation).astype("f"),
            position=(
                new_centre + orbit.apply(item.position - centre) + rng.normal(0, _SLIDE * item.body.diameter, 3)
            ).astype("f"),
        )
        for item in placed
    ]


def scene_files(root: Path) -> list[Path]:
    """The pose and camera files of the scene at `root`, or of each scene below it."""
    poses = [path for path in list_files(root) if bop.is_pose_file(path)]
    if not poses or root.is_file():
        raise InputError(
            f"{root} is no BOP scene. Give the folder that holds scene_gt.json, scene_camera.json and rgb."
        )
    return [file for path in poses for file in (path, bop.companion(path, "scene_camera.json"))]


def read_shots(root: Path, catalogue: Catalogue) -> tuple[list[Shot], list[Problem]]:
    """Every frame that has a picture and shows a part of the catalogue."""
    bodies = {name_key(p.name): make_body(p.name, p.vertices, p.faces, p.colours) for p in catalogue.parts}
    files, shots, missing = scene_files(root), [], set()
    for pose_file, camera_file in zip(files[::2], files[1::2], strict=True):
        folder = pose_file.parent
        # One camera of several has a folder of its own, which its frames are named after.
        folder = folder if pose_file.name == "scene_gt.json" else bop.picture_folder(pose_file)
        prefix = f"{folder.relative_to(root).as_posix()}/" if len(files) > 2 and folder != root else ""
        try:
            poses, cameras = read_json(pose_file), read_json(camera_file)
            for frame in (f for f in read_dataset(folder, labels=False).frames if f.path.stem.isdigit()):
                number, placed = str(int(frame.path.stem)), []
                for pose in poses.get(number, ()):
                    if body := bodies.get(name := f"obj_{pose['obj_id']:06d}"):
                        rotation, position = np.reshape(pose["cam_R_m2c"], (3, 3)), np.reshape(pose["cam_t_m2c"], 3)
                        placed.append(
                            Placed(
                                body,
                                (rotation @ body.axes).astype("f"),
                                (rotation @ body.centre + position).astype("f"),
                            )
                        )
                    else:
                        missing.add(name)
                if placed:
                    shots.append(Shot(prefix + frame.path.stem, _camera(cameras[number]["cam_K"], frame.size), placed))
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"The poses or cameras in {folder} are not in BOP's format ({error!r}).") from None
    if not shots:
        raise InputError(
            f"No frame of {root} shows one of {list(catalogue.classes)}. Name the meshes after the scene's objects, "
            f"such as {min(missing, default='obj_000001')}.ply, and keep the frames in its rgb folder."
        )
    return shots, [Problem(str(root), f"shows {name}, which has no mesh and is left out.") for name in sorted(missing)]


def _camera(matrix: list[float], size: tuple[int, int]) -> Camera:
    (focal_x, _, x), (_, focal_y, y), _ = np.reshape(matrix, (3, 3))
    centre = np.array([x + 0.5, y + 0.5], "f")  # BOP counts from the middle of the first pixel
    return Camera(np.zeros(3, "f"), np.eye(3, dtype="f"), np.array([focal_x, focal_y], "f"), centre, size)
