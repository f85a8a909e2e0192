"""Pre-labels go into a labelling tool, and come back in the layout that the tool exports."""

import json
import zipfile

import numpy as np
import pytest
from cad2real.data import InputError, read_dataset
from cad2real.data.formats.labels.prelabels import Prelabels, write_prelabels
from lxml import etree
from PIL import Image

CLASSES, SIZE = ["bolt", "nut"], (3000, 40)
BOXES = np.array([[10.3, 5, 50, 30], [2900, 0, 3000.6, 40]])
PHOTOS = ["untouched", "moved", "deleted", "renamed", "added", "empty"]


@pytest.fixture
def written(tmp_path):
    for folder in ("photos", "out"):
        (tmp_path / folder).mkdir()
    prelabels = []
    for name in PHOTOS:
        Image.new("L", SIZE).save(tmp_path / f"photos/{name}.png")
        count = 0 if name == "empty" else 2
        prelabels.append(Prelabels(name, f"{name}.png", SIZE, CLASSES[:count], BOXES[:count]))
    write_prelabels(tmp_path / "out", prelabels, CLASSES)
    return tmp_path / "photos", tmp_path / "out"


def edited_in_cvat(archive):
    """By photo, each shape's class and edges, in another order and with CVAT's two decimals."""
    shapes = {}
    with zipfile.ZipFile(archive) as files:
        for name in files.read("ImageSets/Main/default.txt").decode().splitlines():
            parts = etree.fromstring(files.read(f"Annotations/{name}.xml")).findall("object")[::-1]
            shapes[name] = [[p.findtext("name"), *(round(float(e.text), 2) for e in p.find("bndbox"))] for p in parts]
    shapes["moved"][0][1] += 1
    shapes["deleted"].pop()
    shapes["renamed"][0][0] = "bolt"
    shapes["added"].append(["nut", 100, 5, 130, 30])
    return shapes


def as_cvat(shapes, verified=()):
    box, image = '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>', '<image name="{}.png">{}{}</image>'
    tag = '<tag label="verified"/>'
    images = [
        image.format(n, "".join(box.format(*r) for r in rows), tag * (n in verified)) for n, rows in shapes.items()
    ]
    return {"annotations.xml": f"<annotations>{''.join(images)}</annotations>"}


def as_voc(shapes):
    part = (
        "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
    )
    files = {"labelmap.txt": "background:0,0,0::\nbolt:1,2,3::\n", "ImageSets/Main/default.txt": "\n".join(shapes)}
    return files | {
        f"Annotations/{name}.xml": f"<annotation>{''.join(part.format(*row) for row in rows)}</annotation>"
        for name, rows in shapes.items()
    }


def as_coco(shapes):
    entries = [
        {"image_id": name, "category_id": kind, "bbox": np.round([left, top, right - left, bottom - top], 2).tolist()}
        for name, rows in shapes.items()
        for kind, left, top, right, bottom in rows
    ]
    images, categories = [{"id": n, "file_name": f"{n}.png"} for n in shapes], [{"id": n, "name": n} for n in CLASSES]
    coco = {"images": images, "categories": categories, "annotations": entries}
    return {"annotations/instances_default.json": json.dumps(coco)}


def as_yolo(shapes):
    def row(kind, left, top, right, bottom):
        values = np.divide([(left + right) / 2, (top + bottom) / 2, right - left, bottom - top], SIZE * 2)
        return f"{CLASSES.index(kind)} {' '.join(f'{value:.6f}' for value in values)}\n"

    files = {f"obj_train_data/{name}.txt": "".join(row(*shape) for shape in rows) for name, rows in shapes.items()}
    return files | {"obj.names": "\n".join(CLASSES)}


def labelled(photos, export):
    for name, text in export.items():
        (photos / name).parent.mkdir(parents=True, exist_ok=True)
        (photos / name).write_text(text)
    return {f.name: f for f in read_dataset(photos).checked().without_uncorrected().frames if f.labelled}


@pytest.mark.parametrize("export", [as_cvat, as_voc, as_coco, as_yolo])
def test_only_photos_that_were_changed_in_cvat_count_as_labelled(written, export):
    photos, out = written
    assert labelled(photos, export(edited_in_cvat(out / "cvat.zip"))).keys() == {"moved", "deleted", "renamed", "added"}


def test_a_second_export_adds_its_corrections_to_the_firsts_and_must_not_contradict_them(written):
    photos, out = written
    first, second = (edited_in_cvat(out / "cvat.zip") for _ in range(2))
    second["untouched"].pop()
    second["moved"] = first["untouched"]
    exports = {f"{n}/annotations.xml": as_cvat(shapes)["annotations.xml"] for n, shapes in enumerate([first, second])}
    frames = labelled(photos, exports)
    assert (frames.keys(), len(frames["untouched"].names)) == (set(PHOTOS) - {"empty"}, 1)
    second["renamed"][0][1] -= 20
    with pytest.raises(InputError, match="Keep one of them"):
        labelled(photos, {"1/annotations.xml": as_cvat(second)["annotations.xml"]})


def test_a_prelabel_file_counts_as_a_label_once_it_is_corrected_or_verified(written):
    photos, out = written
    edits = {"untouched": ("", ""), "empty": ("", ""), "moved": ("<xmin>10", "<xmin>11"), "added": ('"no"', '"yes"')}
    files = {f"{name}.xml": (out / f"{name}.xml").read_text().replace(*edit) for name, edit in edits.items()}
    assert labelled(photos, files).keys() == {"moved", "added"}


def test_untouched_prelabels_are_no_test_set(written):
    photos, out = written
    with pytest.raises(InputError, match="6 pre-label files"):
        read_dataset(out, images=photos).labelled()


def test_a_tag_confirms_a_photo_that_was_right(written):
    photos, out = written
    assert labelled(photos, as_cvat(edited_in_cvat(out / "cvat.zip"), ["untouched", "empty"])).keys() == set(PHOTOS)


def test_only_tasks_that_were_submitted_in_label_studio_count_as_labelled(written):
    photos, out = written
    tasks = json.loads((out / "label_studio.json").read_text())
    for task in tasks:
        task["annotations"] = task["predictions"] if task in (tasks[0], tasks[-1]) else []
    frames = labelled(photos, {"project-1.json": json.dumps(tasks)})
    assert {name: frame.names for name, frame in frames.items()} == {"untouched": ("bolt", "nut"), "empty": ()}
    np.testing.assert_allclose(frames["untouched"].boxes, [[10, 5, 50, 30], [2900, 0, 3000, 40]])
