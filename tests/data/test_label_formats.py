import json

import numpy as np
import pytest
import trimesh
from cad2real.data import InputError, read_cad, read_dataset
from cad2real.data.rendering.poses import read_shots
from PIL import Image

BOLT, WASHER = [48, 33, 112, 127], [160, 40, 200, 80]
TURNED = [48.07, 32.7, 111.93, 127.3]  # 100×16 about (80, 80), by 60°
ROW = f"0 {80 / 240} 0.5 {64 / 240} {94 / 160}"


def read(root, files, below=""):
    """None stands for a 240×160 picture, which is `a.png` unless `files` has another."""
    for name, content in (files if None in files.values() else files | {"a.png": None}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            Image.new("RGB", (240, 160)).save(root / name)
        else:
            (root / name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return read_dataset(root / below)


def cvat(*shapes):
    image = f'<image name="a.png" width="240" height="160">{"".join(shapes)}</image>'
    return {"annotations.xml": f"<annotations>{image}</annotations>"}


def voc(shape):
    return {"a.xml": f"<annotation><object><name>bolt</name>{shape}</object></annotation>"}


def coco(*entries, **image):
    return {
        "coco.json": {
            "images": [{"id": 1, "file_name": "a.png"} | image],
            "categories": [{"id": 1, "name": "bolt"}, {"id": 2, "name": "washer"}],
            "annotations": [{"id": i, "image_id": 1, "category_id": 1} | entry for i, entry in enumerate(entries)],
        }
    }


def labelme(*shapes, group=None):
    shapes = [{"label": "bolt", "shape_type": kind, "points": points, "group_id": group} for kind, points in shapes]
    return {"a.json": {"shapes": shapes, "imagePath": "..\\old\\a.png", "imageWidth": 240, "imageHeight": 160}}


def label_studio(kind, cancelled=False, **value):
    result = {"id": "r", "original_width": 240, "original_height": 160, "value": value | {kind: ["bolt"]}}
    annotations = [{"result": [result], "was_cancelled": cancelled}]
    return {"project.json": [{"id": 1, "data": {"image": "/data/upload/1/0a1b2c3d-a.png"}, "annotations": annotations}]}


def yolo(row, names="names: [bolt]"):
    return {"a.txt": row, "data.yaml": names}


UNTURNED = "<bndbox><xmin>30</xmin><ymin>72</ymin><xmax>130</xmax><ymax>88</ymax></bndbox>"
ROTATION = "<attributes><attribute><name>rotation</name><value>60.0</value></attribute></attributes>"
CUBOID = " ".join(
    f'x{corner}{face}="{x + 4 * face}" y{corner}{face}="{y + 4 * face}"'
    for face in (1, 2)
    for corner, x, y in (("tl", 44, 29), ("bl", 44, 119), ("tr", 104, 29), ("br", 104, 119))
)
MASK = {"iscrowd": 1, "segmentation": {"size": [160, 240], "counts": [0, 38400]}}
MINIMAL = {"x": 20, "y": 25, "width": 50, "height": 50, "rectanglelabels": ["bolt"]}
SHAPES = {
    "CVAT ellipse": (cvat('<ellipse label="bolt" cx="80" cy="80" rx="47" ry="32" rotation="90"/>'), BOLT),
    "CVAT mask": (cvat('<mask label="bolt" rle="0, 6016" left="48" top="33" width="64" height="94"/>'), BOLT),
    "CVAT polygon": (cvat('<polygon label="bolt" points="48,33;112,40;60,127"/>'), BOLT),
    "CVAT cuboid": (cvat(f'<cuboid label="bolt" {CUBOID}/>'), BOLT),
    "CVAT turned": (cvat('<box label="bolt" xtl="30" ytl="72" xbr="130" ybr="88" rotation="60"/>'), TURNED),
    "VOC turned": (voc(UNTURNED + ROTATION), TURNED),
    "roLabelImg": (voc("<robndbox><cx>80</cx><cy>80</cy><w>100</w><h>16</h><angle>1.0472</angle></robndbox>"), TURNED),
    "LabelMe XML": (voc("<polygon><pt><x>48</x><y>33</y></pt><pt><x>112</x><y>127</y></pt></polygon>"), BOLT),
    "COCO turned": (coco({"bbox": [30, 72, 100, 16], "attributes": {"rotation": 60}}), TURNED),
    "COCO mask, turned": (coco({"bbox": [48, 33, 64, 94], "attributes": {"rotation": 60}} | MASK), BOLT),
    "COCO mask": (coco({"bbox": [48, 33, 64, 94]} | MASK), BOLT),
    "COCO polygon": (coco({"bbox": [], "segmentation": [[48, 33, 112, 40, 60, 127]]}), BOLT),
    "COCO text": (coco({"bbox": ["24", "16.5", "32", "47"], "image_id": "1"}, width="120", height="80"), BOLT),
    "labelme rectangle": (labelme(("rectangle", [[112, 127], [48, 33]])), BOLT),
    "labelme circle": (labelme(("circle", [[180, 60], [192, 76]])), WASHER),
    "labelme group": (labelme(("mask", [[48, 33], [60, 60]]), ("polygon", [[90, 90], [112, 127]]), group=0), BOLT),
    "Label Studio turned": (
        label_studio("rectanglelabels", x=50, y=25, width=25, height=10, rotation=90),
        [104, 40, 120, 100],
    ),
    "Label Studio ellipse": (label_studio("ellipselabels", x=75, y=37.5, radiusX=100 / 12, radiusY=12.5), WASHER),
    "Label Studio polygon": (label_studio("polygonlabels", points=[[20, 25], [70, 25], [50, 75]]), [48, 40, 168, 120]),
    "Label Studio minimal": (
        {"min.json": [{"image": "a.png", "annotation_id": 1, "label": [MINIMAL]}]},
        [48, 40, 168, 120],
    ),
    "YOLO keypoint": (yolo(f"{ROW} 0.3 0.3 2"), BOLT),
    "YOLO keypoints": (yolo(f"{ROW} 0.3 0.3 2 0 0 0"), BOLT),
    "YOLO bare keypoints": (yolo(f"{ROW} 0.3 0.3 0.4 0.4", "kpt_shape: [2, 2]\nnames: [bolt]"), BOLT),
    "YOLO polygon on the edge": (yolo("0 .5 .5 .5 .25 .25 .25 0 .5 .25 1"), [0, 40, 120, 160]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_shape_gives_its_bounds(tmp_path, shape):
    files, box = SHAPES[shape]
    dataset = read(tmp_path, files)
    assert (dataset.problems, dataset.frames[0].names) == ((), ("bolt",))
    np.testing.assert_allclose(dataset.frames[0].boxes, [box], atol=0.01)


@pytest.mark.parametrize(
    "files",
    [
        cvat('<polyline label="bolt" points="1,2;30,40"/>'),
        cvat('<skeleton label="bolt"><points label="tip" points="1,2"/></skeleton>'),
        cvat('<tag label="bolt"/>'),
        labelme(("point", [[1, 2]])),
        label_studio("keypointlabels", x=1, y=2, width=0.3),
        coco({"keypoints": [1, 2, 2]}),
    ],
)
def test_a_shape_with_no_area_is_named_and_its_photo_is_not_taken_for_empty(tmp_path, files):
    dataset = read(tmp_path, files)
    assert "of 'bolt' outlines no part" in str(*dataset.problems)
    assert not dataset.frames[0].labelled


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": "0 80 80 64 94"}, r"a\.txt:1: .*pixels"),
        ({"a.txt": "bolt .5 .5 .1 .1"}, r"a\.txt:1: 'bolt' is not a number"),
        (coco({"bbox": [1, 1, 9, 9], "category_id": 7}), r"coco\.json: annotation 0: its category_id is 7"),
        (coco({"bbox": [1, 1, 9, 9]}, width="wide"), r"coco\.json: .*'wide' is not a number"),
        ({"export.json": '{"images": [{"file_name": "a.png"'}, r"export\.json: .*line 1 is not JSON"),
        ({"export.json": [{"image": "a.png", "annotations": [{"label": "bolt"}]}]}, r"export\.json: .*not YOLO"),
        (cvat('<box label=" " xtl="1" ytl="1" xbr="9" ybr="9"/>'), r"annotations\.xml:1: its class has no name"),
        (voc("<bndbox><xmin>1</xmin></bndbox>"), r"a\.xml: .*line 1, a number is missing"),
        (label_studio("brushlabels", rle=[0, 1]), r"project\.json: .*brush mask of 'bolt'"),
        ({"a.txt": ROW, "classes.txt": "nut\n\nbolt\n"}, r"^\S*classes\.txt: .*line 2 is blank.*$"),
        (yolo(ROW, "names: [bolt"), r"^\S*data\.yaml: cannot be read as class names.*$"),
    ],
)
def test_labels_that_cannot_be_read_stop_training_with_the_file_and_the_cause(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, files).checked()


@pytest.mark.parametrize(
    ("crowd", "is_ignored"),
    [
        ({"bbox": [150, 20, 80, 80]} | MASK, True),
        ({"bbox": [0, 0, 240, 160], "category_id": 2} | MASK, True),
        ({"bbox": [150, 20, 80, 80], "category_id": 2, "iscrowd": 1}, True),
        ({"bbox": [150, 20, 80, 80], "attributes": {"occluded": False}} | MASK, False),
        ({"bbox": [150, 20, 80, 80], "category_id": 2} | MASK, False),
    ],
)
def test_a_crowd_is_an_ignore_region_and_a_mask_of_one_part_is_not(tmp_path, crowd, is_ignored):
    sample = read(tmp_path, coco({"bbox": [48, 33, 64, 94]}, crowd)).frames[0].load()
    assert (len(sample.boxes), len(sample.ignored)) == ((1, 1) if is_ignored else (2, 0))


def test_ignore_regions_are_in_the_key_and_go_with_the_labels(tmp_path):
    bolt, crowd = {"bbox": [48, 33, 64, 94]}, {"bbox": [150, 20, 80, 80], "iscrowd": 1}
    without, dataset = read(tmp_path, coco(bolt)), read(tmp_path, coco(bolt, crowd))
    assert dataset.key != without.key
    assert dataset.with_classes(["bolt"]).frames[0].ignored.tolist() == [[150, 20, 230, 100]]
    assert dataset.keeping_labels(0).key == without.keeping_labels(0).key


def test_a_skipped_label_studio_task_is_unlabelled(tmp_path):
    files = label_studio("rectanglelabels", cancelled=True, x=1, y=1, width=9, height=9)
    assert not read(tmp_path, files).frames[0].labelled


@pytest.mark.parametrize(
    ("image", "label"),
    [("pièce", "pi%C3%A8ce"), ("a", "0a1b2c3d-a"), ("a b", "0a1b2c3d__a%20b"), ("a b (2)", "0a1b2c3d-a_b_2")],
)
def test_label_studios_file_names_find_their_photos(tmp_path, image, label):
    names = {"classes.txt": "bolt", "notes.json": {"categories": [{"id": 0, "name": "bolt"}], "info": {}}}
    dataset = read(tmp_path, {f"images/{image}.png": None, f"labels/{label}.txt": ROW} | names)
    assert (dataset.problems, dataset.frames[0].names) == ((), ("bolt",))


@pytest.mark.parametrize(
    ("images", "labels", "given"),
    [
        ("test/images", "test/labels", "test"),
        ("images/test", "labels/test", "images/test"),
        ("images/test", "labels/test", "labels/test"),
    ],
)
def test_one_split_has_its_labels_and_the_class_names_above_it(tmp_path, images, labels, given):
    dataset = read(
        tmp_path, {f"{images}/a.png": None, f"{labels}/a.txt": ROW, "data.yaml": "names: [bolt, nut]"}, given
    )
    assert (dataset.classes, dataset.frames[0].names, dataset.problems) == (("bolt", "nut"), ("bolt",), ())


def test_the_images_folder_alone_stays_unlabelled(tmp_path):
    dataset = read(tmp_path, {"images/a.png": None, "labels/a.txt": ROW, "classes.txt": "bolt"}, "images")
    assert (dataset.classes, dataset.frames[0].labelled) == ((), False)


def test_stray_spaces_make_no_new_class(tmp_path):
    boxes = [f'<box label="{name}" xtl="1" ytl="1" xbr="9" ybr="9"/>' for name in ("hex nut ", "hex\u00a0nut")]
    assert read(tmp_path, cvat(*boxes)).frames[0].names == ("hex nut", "hex nut")


def test_each_camera_of_a_bop_scene_has_its_own_boxes_and_poses(tmp_path):
    files = {}
    for camera, left in (("cam1", 10), ("cam2", 20)):
        pose = {"obj_id": 1, "cam_R_m2c": np.eye(3).ravel().tolist(), "cam_t_m2c": [left, 0, 500]}
        files[f"scene/rgb_{camera}/000000.png"] = files[f"scene/depth_{camera}/000000.png"] = None
        files[f"scene/scene_gt_{camera}.json"] = {"0": [pose]}
        files[f"scene/scene_gt_info_{camera}.json"] = {"0": [{"bbox_visib": [left, 5, 9, 9], "visib_fract": 1}]}
        files[f"scene/scene_camera_{camera}.json"] = {"0": {"cam_K": [300, 0, 120, 0, 300, 80, 0, 0, 1]}}
    frames = read(tmp_path, files, "scene").checked().frames
    trimesh.creation.box().export(tmp_path / "obj_000001.stl")
    shots, _ = read_shots(tmp_path / "scene", read_cad(tmp_path / "obj_000001.stl"))
    expected = [("rgb_cam1/000000", 10), ("rgb_cam2/000000", 20)]
    assert [(frame.name, frame.boxes[0, 0]) for frame in frames] == expected
    assert [(shot.name, round(shot.placed[0].position[0])) for shot in shots] == expected
