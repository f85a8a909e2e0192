import numpy as np
import pytest
import trimesh
from cad2real.data import read_cad
from cad2real.data.rendering.bodies import is_safe_to_mirror, make_body, prepare_parts
from cad2real.data.rendering.renderer import Renderer
from cad2real.detection_bridge.evaluation import Detections
from cad2real.detection_bridge.self_training.calibration import calibrate, measure_elevation


@pytest.fixture(scope="module")
def parts(cad):
    return prepare_parts(read_cad(cad))


@pytest.mark.parametrize(("part_px", "zoom"), [(15, 2), (60, 1), (400, 0.2)])
def test_calibration_brackets_the_size_and_enlarges_small_parts_and_shrinks_large_ones(part_px, zoom):
    boxes = 0.9 * part_px * np.array([[0, 0, 2, 0.3], [0, 0, 0.4, 0.5]] * 3)
    result = calibrate([Detections(boxes, np.array(["rod", "nut"] * 3), np.ones(6))] * 20, {"rod": 2.0, "nut": 0.5})
    assert result.part_px[0] < part_px * result.zoom < result.part_px[1] < 2 * result.part_px[0]
    assert result.zoom == zoom


def test_small_boxes_count_only_if_they_are_trusted():
    found = [Detections(np.array([[0, 0, side, side]]), np.array(["nut"]), np.ones(1)) for side in (20, 80, 80) * 9]
    lows = [calibrate(found, {"nut": 1.0}, trusted).part_px[0] for trusted in (True, False)]
    assert lows[0] < 20 < 60 < lows[1]


@pytest.mark.parametrize("degrees", [20, 45, 90])
def test_the_cameras_tilt_is_found_from_the_shapes_of_boxes(parts, degrees):
    renderer = Renderer(parts, [], [], (256, 256), False, (36, 36), (degrees, degrees), 0)
    photos = [renderer.render(index) for index in range(12)]
    boxes, names = np.concatenate([photo.boxes for photo in photos]), [name for photo in photos for name in photo.names]
    low, high = measure_elevation(boxes, names, parts, (10, 90))
    assert low <= degrees <= high < low + 55


def test_a_left_hand_and_a_right_hand_part_are_noticed(parts):
    one = parts["bushing"][0]
    arms = [trimesh.creation.box(bounds=[(0, 0, 0), corner]) for corner in ((30, 3, 3), (3, 20, 3), (3, 3, 12))]
    tripod = trimesh.util.concatenate(arms)
    assert is_safe_to_mirror({name: parts[name] for name in ("bushing", "ring")})
    assert not is_safe_to_mirror({"tripod": [make_body("tripod", tripod.vertices, tripod.faces)]})
    assert not is_safe_to_mirror({"one": [one], "other": [make_body("other", one.vertices * [-1, 1, 1], one.faces)]})
