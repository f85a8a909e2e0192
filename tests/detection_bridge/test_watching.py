"""`watch`: counting, recording, and places on the table."""

import datetime
import json
import signal

import cv2
import pytest
from cad2real.data import InputError
from cad2real.data.formats.images import video_frames, write_image
from cad2real.detection_bridge import watch
from cad2real.launch.cli import main

LINE = (80, 0, 80, 96)


@pytest.fixture
def frames(scene, tmp_path):
    """Writes a folder with a frame for each list of squares."""

    def write(scenes):
        for number, parts in enumerate(scenes):
            write_image(tmp_path / "frames" / f"{number:03d}.png", scene(*parts))
        return tmp_path / "frames"

    return write


def write_video(path, images, rate=20):
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), rate, images[0].shape[1::-1])
    for image in images:
        video.write(image[..., ::-1].copy())
    video.release()
    return path


def printed_lines(capsys):
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


@pytest.mark.parametrize("speed", [6, 18])
def test_each_part_on_a_belt_is_counted_once(squares, scene, tmp_path, capsys, speed):
    """The first has crossed already, and the last never does. At 18 px a frame, its boxes barely overlap."""
    belt = [("red", 101, 5), ("green", 11, 61), ("red", -29, 31), ("red", -79, 5), ("green", -159, 61)]
    images = [scene(*((name, x + moved, y) for name, x, y in belt)) for moved in range(0, 200, speed)]
    video = write_video(tmp_path / "belt.avi", images)
    flags = [f"--model={squares}", f"--source={video}", "--count_line=80,0,80,96", f"--out={tmp_path}/seen.mp4"]
    assert main(["watch", *flags]) == 0
    *lines, last = printed_lines(capsys)
    assert last == {"counts": {"red": 2, "green": 1}}
    assert len({box["track"] for line in lines for box in line["boxes"]}) == len(belt)
    assert [line["video_s"] for line in lines] == [number / 20 for number in range(len(images))]
    recorded = list(video_frames(tmp_path / "seen.mp4"))
    assert (len(recorded), cv2.VideoCapture(f"{tmp_path}/seen.mp4").get(cv2.CAP_PROP_FPS)) == (len(images), 20)
    assert recorded[0][90, 80, 0] > images[0][90, 80, 0] + 50  # the line is drawn


@pytest.mark.parametrize(
    ("path", "line", "count"),
    [
        ([55, 61, 67, 73, 67, 61, 67, 73, 79], LINE, 1),  # there, back, and there again
        ([85, 79, 73, 67, 61], LINE, 1),
        ([49, 55, 61, None, None, 79, 85], LINE, 1),  # unseen as it crosses
        ([67, 69, 67, 69, 67], LINE, 0),  # at rest on the line
        ([55, 61, 67, 73, 79], (80, 60, 80, 96), 0),  # past its end
    ],
)
def test_a_part_counts_if_its_centre_goes_through_the_line(squares, frames, path, line, count):
    source = frames([[] if left is None else [("red", left, 31)] for left in path])
    assert list(watch(squares, source, count_line=line))[-1] == {"counts": {"red": count, "green": 0}}


def test_a_camera_that_is_stopped_still_gives_its_counts(squares, camera, capsys, monkeypatch):
    def dumps(line, plain=json.dumps):
        if "boxes" in line:
            signal.raise_signal(signal.SIGTERM)
        return plain(line)

    monkeypatch.setattr(json, "dumps", dumps)
    assert main(["watch", f"--model={squares}", f"--source={camera.url}/video", "--count_line=30,0,30,48"]) == 0
    assert printed_lines(capsys) == [{"counts": {"red": 0, "green": 0}}]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("500,0,500,96", "outside the 160×96 frame"),
        ("0,0,0,96", "outside the 160×96 frame"),
        ("5,5,5,5", "two different points"),
        ("1,2,3", "must be x1,y1,x2,y2"),
        ("1,2,3,nan", "must be x1,y1,x2,y2"),
        ("left", "not understood"),
    ],
)
def test_a_bad_count_line_is_an_error(squares, frames, capsys, line, message):
    assert main(["watch", f"--model={squares}", f"--source={frames([[]])}", f"--count_line={line}"]) == 2
    printed = capsys.readouterr()
    assert (printed.out, message in printed.err) == ("", True)


def test_each_line_has_the_time_of_its_frame(squares, frames):
    before = datetime.datetime.now(datetime.UTC)
    times = [datetime.datetime.fromisoformat(line["timestamp"]) for line in watch(squares, frames([[], []]))]
    assert before <= times[0] < times[1] <= datetime.datetime.now(datetime.UTC)


def test_no_file_is_overwritten(squares, frames, tmp_path):
    source, out = frames([[("red", 31, 31)]]), tmp_path / "out"
    list(watch(squares, source, out=out))
    for mine in (out / "000.jpg", tmp_path / "mine.mp4"):
        mine.write_text("mine")
    list(watch(squares, source, out=out))
    with pytest.raises(InputError, match=r"mine\.mp4 already exists"):
        list(watch(squares, source, out=tmp_path / "mine.mp4"))
    assert [(out / "000.jpg").read_text(), (tmp_path / "mine.mp4").read_text()] == ["mine"] * 2
    assert cv2.imread(str(out / "000-2.jpg")).shape == (96, 160, 3)


def test_frames_of_any_size_go_into_one_video(squares, scene, tmp_path):
    for name, size in (("a", (161, 97)), ("b", (90, 300)), ("c", (40, 40))):
        write_image(tmp_path / "frames" / f"{name}.png", scene(size=size))
    list(watch(squares, tmp_path / "frames", out=tmp_path / "all.avi"))
    assert [image.shape for image in video_frames(tmp_path / "all.avi")] == [(98, 162, 3)] * 3


def test_a_plane_gives_each_box_its_place(squares, frames, tmp_path):
    """Calibrated at twice the resolution, with half a millimetre to each of its pixels."""
    homography = [[0.5, 0, -10], [0, 0.5, -20], [0, 0, 1]]
    plane = {"cad2real_plane": 1, "size": [320, 192], "homography": homography, "distortion": 0}
    (tmp_path / "plane.json").write_text(json.dumps(plane))
    (line,) = watch(squares, frames([[("red", 31, 51)]]), plane=tmp_path / "plane.json")
    assert [box["pick_mm"] for box in line["boxes"]] == [[33, 43]]
