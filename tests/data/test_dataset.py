import json

import cv2
import numpy as np
import pytest
from cad2real.data import InputError, Sample, read_dataset
from cad2real.data.dataset import write_classes, write_sample
from cad2real.data.formats.images import decode
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

ROW = "0 0.5 0.5 0.5 0.25\n"
BOX = [[10, 7.5, 30, 12.5]]


def folder(root, files):
    """A number stands for a 40×20 picture of that grey."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, int):
            Image.new("RGB", (40, 20), (content,) * 3).save(root / name)
        else:
            (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def test_files_as_people_save_them_read_alike(shared):
    root = shared / "ordinary-files"
    expected, picture = json.loads((root / "expected.json").read_text()), decode(root / "expected.png")
    ways = [path for path in root.iterdir() if path.is_dir()]
    assert len(ways) == 15
    for way in ways:
        dataset = read_dataset(way)
        (frame,) = dataset.frames
        assert (dataset.problems, list(frame.size)) == ((), expected["size"]), way
        assert frame.mean_grey == pytest.approx(expected["mean_grey"], abs=3), way
        assert list(frame.names) == [box["name"] for box in expected["boxes"]], way
        np.testing.assert_allclose(frame.boxes, [box["xyxy"] for box in expected["boxes"]], atol=1.5)
        greys = [np.float32(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)) for image in (frame.load().image, picture)]
        assert abs(greys[0] - greys[1]).mean() < 4, way


@pytest.mark.parametrize("export", ["voc", "yolo", "cvat"])
def test_exports_give_the_same_boxes(shared, export):
    def boxes(name):
        dataset = read_dataset(shared / "label-formats" / name, images=shared / "label-formats/images")
        assert not dataset.problems
        return sorted((f.name, n, *b.round()) for f in dataset.frames for n, b in zip(f.names, f.boxes, strict=True))

    assert len(boxes("coco")) == 273
    assert boxes(export) == boxes("coco")


def test_bop_scenes_give_visible_boxes_named_like_their_meshes(shared):
    first = read_dataset(shared / "linemod/val").labelled().frames[0]
    assert (first.names[0], first.boxes[0].tolist()) == ("obj_000001", [167, 384, 219, 448])


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff0 0.5 0.5 0.5 0.25\r\n\r\n",
        "\n  0\t0.5\t0.5\t0.5\t0.25  \r",
        "0 0,5 0,5 0,5 0,25",
        "# class x y w h\n0.0 .5 5e-1 0.5 0.25",
        "0 0.25 0.375 0.75 0.375 0.75 0.625",
    ],
)
def test_ordinary_spellings_of_a_row(tmp_path, text):
    dataset = read_dataset(folder(tmp_path, {"a.png": 9, "a.txt": text, "classes.txt": "nut\n"}))
    assert (dataset.problems, dataset.frames[0].boxes.tolist()) == ((), BOX)


@pytest.mark.parametrize(
    ("row", "cause"),
    [("0 20 10 20 5", "pixels"), ("1 .5 .5 .5 .5", "class 1"), ("0 .5 .5", "3 values"), ("0 nan .5 .5 .5", "nan")],
)
def test_a_bad_row_is_named_with_its_line_and_stops_training(tmp_path, row, cause):
    dataset = read_dataset(folder(tmp_path, {"a.png": 9, "a.txt": ROW + row, "classes.txt": "nut\n"}))
    assert dataset.frames[0].boxes.tolist() == BOX
    with pytest.raises(InputError, match=rf"a\.txt:2: .*{cause}"):
        dataset.checked()


def test_no_label_file_is_unlabelled_and_an_empty_one_shows_no_parts(tmp_path):
    frames = read_dataset(folder(tmp_path, {"images/a.png": 1, "images/b.png": 2, "labels/b.txt": ""})).frames
    assert [frame.labelled for frame in frames] == [False, True]


def test_one_stem_in_two_folders_stays_two_photos(tmp_path):
    files = {"day/images/a.png": 1, "night/images/a.png": 2, "night/labels/a.txt": ROW, "day/images/a.jpg": 3}
    frames = read_dataset(folder(tmp_path, files)).frames
    assert len({frame.name for frame in frames}) == 3
    assert [frame.path.parts[-3] for frame in frames if frame.labelled] == ["night"]


def test_classes_match_by_name_and_a_missing_one_is_named(tmp_path):
    files = {"a.png": 1, "a.txt": ROW + "1 .2 .2 .1 .1", "obj.names": "NUT\nshim\n"}
    dataset = read_dataset(folder(tmp_path, files)).with_classes(["pin", "Nut"])
    assert (dataset.frames[0].names, dataset.frames[0].boxes.tolist()) == (("Nut",), BOX)
    assert ["'shim'" in str(dataset.problems[0]), "'pin'" in str(dataset.problems[1])] == [True, True]


def test_a_data_yaml_is_only_data(tmp_path):
    text = f"download: touch {tmp_path}/ran\nnames:\n  1: 001\n  0: no\n"
    dataset = read_dataset(folder(tmp_path, {"images/a.png": 1, "labels/a.txt": ROW, "data.yaml": text}) / "data.yaml")
    assert (set(dataset.classes), dataset.frames[0].names) == ({"no", "001"}, ("no",))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("name", ["{}.png", "{}.tif"])
@pytest.mark.parametrize("shape", [(8, 8), (8, 8, 3)])
def test_deep_frames_share_one_scale(tmp_path, bits, name, shape):
    for stem, level in (("bright", 0.8), ("dark", 0.1)):
        cv2.imwrite(str(tmp_path / name.format(stem)), np.full(shape, level * (2**bits - 1), np.uint16))
    frames = read_dataset(tmp_path).frames
    assert [frame.load().image.mean() for frame in frames] == pytest.approx([204, 25.5], abs=1)
    assert [frame.mean_grey for frame in frames] == pytest.approx([204, 25.5], abs=1)


def test_a_corrupt_photo_is_skipped_and_named(tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)).save(tmp_path / "a.jpg")
    whole = (tmp_path / "a.jpg").read_bytes()
    dataset = read_dataset(folder(tmp_path, {"cut.jpg": whole[: len(whole) // 2], "empty.png": b""})).checked()
    assert [frame.name for frame in dataset.frames] == ["a"]
    assert [problem.where for problem in dataset.problems] == [str(tmp_path / "cut.jpg"), str(tmp_path / "empty.png")]


def test_an_image_over_the_limit_is_refused_from_its_header(tmp_path):
    (tmp_path / "huge.pgm").write_bytes(b"P5 20000 20000 255\n")
    with pytest.raises(InputError, match="20000×20000 pixels, over the limit"):
        read_dataset(tmp_path)


def test_a_video_is_a_source_of_photos(tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "belt.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 10, (32, 16))
    for grey in (40, 120, 200):
        writer.write(np.full((16, 32, 3), grey, np.uint8))
    writer.release()
    assert [f.load().image.mean() for f in read_dataset(tmp_path / "belt.avi").frames] == pytest.approx(
        [40, 120, 200], abs=4
    )


@given(st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=8), st.integers(0, 99))
def test_what_is_written_reads_back(tmp_path_factory, name, seed):
    root, rng = tmp_path_factory.mktemp("written"), np.random.default_rng(seed)
    sample = Sample(
        rng.integers(0, 256, (30, 50, 3), np.uint8),
        boxes=rng.uniform([0, 0, 26, 16], [25, 15, 50, 30])[None],
        names=(name,),
    )
    write_sample(root, "a b", sample, ["other class", name])
    write_classes(root, ["other class", name])
    loaded = read_dataset(root).frames[0].load()
    assert loaded.names == (name,)
    np.testing.assert_allclose(loaded.boxes, sample.boxes, atol=1e-3)
    np.testing.assert_array_equal(loaded.image, sample.image)


@pytest.mark.parametrize("lost", [{"day1/1.jpg": b"torn"}, {"day1/2.jpg": 5, "day1/2.txt": ROW}])
def test_a_label_whose_photo_is_lost_does_not_land_on_a_namesake(tmp_path, lost):
    frames = read_dataset(folder(tmp_path, {"day1/1.txt": ROW, "day2/1.jpg": 9} | lost)).frames
    assert (frames[-1].name, frames[-1].labelled) == ("day2/1", False)


def test_a_part_under_another_name_is_not_taught_as_background(tmp_path):
    files = {"a.png": 1, "a.txt": ROW, "b.png": 2, "b.txt": "1" + ROW[1:], "classes.txt": "nut\npin"}
    frames = read_dataset(folder(tmp_path, files)).with_classes(["hex nut", "pin"], for_training=True).frames
    assert [(frame.labelled, frame.names) for frame in frames] == [(False, ()), (True, ("pin",))]


def test_the_untouched_images_of_a_half_done_export_are_unlabelled(tmp_path):
    coco = {"images": [{"id": i, "file_name": f"{i}.png"} for i in range(8)], "categories": [{"id": 1, "name": "nut"}]}
    coco["annotations"] = [{"image_id": 0, "category_id": 1, "bbox": [10, 7.5, 20, 5]}]
    dataset = read_dataset(folder(tmp_path, {f"{i}.png": i for i in range(8)} | {"coco.json": json.dumps(coco)}))
    assert [frame.labelled for frame in dataset.frames] == [True] + [False] * 7
    assert "7 images" in str(dataset.problems[0])


def test_a_cameras_other_files_neither_stop_a_run_nor_count_as_labels(tmp_path):
    files = {"1.png": 1, "1.txt": "exposure=5", "1.MOV": b"live", "log.json": "{}\n{}", "info.txt": b"gr\xf6\xdfe"}
    assert [frame.labelled for frame in read_dataset(folder(tmp_path, files)).checked().frames] == [False]


def test_a_stuck_pixel_does_not_blacken_a_deep_frame(tmp_path):
    frame = np.full((200, 200), 800, np.uint16)
    frame[0, 0] = 65535
    cv2.imwrite(str(tmp_path / "a.png"), frame)
    assert np.median(read_dataset(tmp_path).frames[0].load().image) == 199


@pytest.mark.parametrize("other", ["a_depth.png", "a_depth.tif", "a_range.tif", "z.png"])
def test_a_depth_map_does_not_darken_the_photo_beside_it(tmp_path, other):
    cv2.imwrite(str(tmp_path / "a.tif"), np.full((8, 8), 3035, np.uint16))
    cv2.imwrite(str(tmp_path / other), np.full((8, 8), 40000, np.uint16))
    assert read_dataset(tmp_path).frames[0].load().image.mean() == 189


def test_a_range_map_does_not_darken_the_intensity_image_of_its_number(tmp_path):
    for name, value in (("0001_intensity", 3035), ("0001_range", 40000)):
        cv2.imwrite(str(tmp_path / f"{name}.png"), np.full((8, 8), value, np.uint16))
    assert read_dataset(tmp_path).frames[0].load().image.mean() == 189


def test_boxes_in_a_csv_file_do_not_pass_as_no_labels(tmp_path):
    rows = "filename,width,height,class,xmin,ymin,xmax,ymax\n1.png,40,30,nut,1,2,8,9\n"
    with pytest.raises(InputError, match="cannot be read as labels"):
        read_dataset(folder(tmp_path, {"1.png": 1, "_annotations.csv": rows})).checked()


def test_a_video_that_states_no_duration_gives_all_its_frames(tmp_path):
    av = pytest.importorskip("av")
    with av.open(tmp_path / "a.webm", "w", options={"live": "1"}) as video:
        stream = video.add_stream("libvpx", 10, width=32, height=16)
        for grey in range(0, 240, 20):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((16, 32, 3), grey, np.uint8))))
        video.mux(stream.encode())
    assert cv2.VideoCapture(str(tmp_path / "a.webm")).get(cv2.CAP_PROP_FRAME_COUNT) != 12
    assert [frame.mean_grey for frame in read_dataset(tmp_path).frames] == pytest.approx(range(0, 240, 20), abs=5)


def test_every_file_is_read_or_named(tmp_path):
    unread = ["b.HEIC", "c.CR2", "labels.csv", "labels.zip", "log.json", "notes on a.txt"]
    folder(tmp_path, {"a.avif": 9, "g.gif": 9, "depth/a.png": 9, "Thumbs.db": "?"} | dict.fromkeys(unread, "{}"))
    Image.new("L", (8, 8)).save(tmp_path / "s.tif", save_all=True, append_images=[Image.new("L", (8, 8))])
    dataset = read_dataset(tmp_path).checked()
    assert [frame.name for frame in dataset.frames] == ["a", "g", "s"]
    assert {problem.where for problem in dataset.problems} == {str(tmp_path / n) for n in [*unread, "depth", "s.tif"]}
