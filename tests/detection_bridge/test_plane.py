"""`calibrate`, on chessboards rendered through a known camera."""

import cv2
import numpy as np
import pytest
from cad2real.data import InputError
from cad2real.data.formats.images import write_image
from cad2real.detection_bridge import calibrate
from cad2real.detection_bridge.live.plane import read_plane
from cad2real.launch.cli import main

SIZE, SQUARE = (800, 600), 20
CAMERA = np.array([[900, 0, 399.5], [0, 900, 299.5], [0, 0, 1.0]])


def photograph(path, squares=(10, 7), turn=(0.4, -0.2, 0.2), k1=0.0):
    """Returns where each of many pixels looks at the table, in millimetres from the board's first inner corner."""
    rotation = cv2.Rodrigues(np.array(turn, float))[0]
    shift = [0, 0, 380] - rotation[:, :2] @ (np.subtract(squares, 2) * SQUARE / 2)
    pixels = np.stack(np.meshgrid(*(np.arange(2 * side) + 0.5 for side in SIZE)), -1) / 2
    rays = cv2.undistortPoints(pixels.reshape(-1, 1, 2) - 0.5, CAMERA, np.array([k1, 0, 0, 0]))
    to_table = np.linalg.inv(np.column_stack([rotation[:, :2], shift]))
    places = cv2.perspectiveTransform(rays, to_table).reshape(pixels.shape)
    cells = np.floor(places / SQUARE) + 1
    black = ((cells >= 0) & (cells < squares)).all(-1) & (cells.sum(-1) % 2 == 0)
    write_image(path, cv2.resize(np.where(black, 30, 220).astype(np.uint8), SIZE, interpolation=cv2.INTER_AREA))
    return pixels[100:-100:50, 100:-100:50].reshape(-1, 2), places[100:-100:50, 100:-100:50].reshape(-1, 2)


@pytest.mark.parametrize(
    "view", [{}, {"squares": (6, 9), "turn": (-0.3, 0.1, -0.5)}, {"k1": -0.15}], ids=["tilted", "tall", "barrel"]
)
def test_places_on_and_round_the_board_are_within_half_a_millimetre(tmp_path, view):
    pixels, places = photograph(tmp_path / "board.png", **view)
    assert main(["calibrate", f"--image={tmp_path}/board.png", "--square_mm=20", f"--out={tmp_path}/plane.json"]) == 0
    plane = read_plane(tmp_path / "plane.json")
    assert np.linalg.norm(plane.to_mm(pixels, SIZE) - places, axis=1).max() < 0.5
    for size in ((800, 450), (600, 800)):
        with pytest.raises(InputError, match="calibrated on a 800×600"):
            plane.to_mm(pixels, size)


def test_bad_input_is_named_and_no_file_is_touched(tmp_path):
    photo, notes = tmp_path / "table.png", tmp_path / "notes.json"
    write_image(photo, np.random.default_rng(0).integers(0, 255, (120, 160, 3), np.uint8))
    notes.write_text("{}")
    for arguments, message in [
        ((photo, 20, tmp_path / "plane.json"), r"No chessboard is found in .*table\.png"),
        ((photo, 0, tmp_path / "plane.json"), "--square_mm is 0"),
        ((notes, 20, tmp_path / "plane.json"), "cannot be read as an image"),
        ((photo, 20, notes), "left alone"),
    ]:
        with pytest.raises(InputError, match=message):
            calibrate(*arguments)
    with pytest.raises(InputError, match="not a plane file"):
        read_plane(notes)
    assert (notes.read_text(), (tmp_path / "plane.json").exists()) == ("{}", False)
