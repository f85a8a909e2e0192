import json

import cv2
import numpy as np
import pytest
from cad2real.data import InputError, Sample, read_dataset, render
from cad2real.data.builders import PairedDomain, open_records, prepare
from cad2real.data.dataset import write_sample
from cad2real.data.instances import box_iou
from cad2real.data.paired.compositing import composite
from cad2real.data.paired.pairs import pair_up
from cad2real.data.paired.regions import choose_regions
from cad2real.data.pipeline import Augmentation, Pipeline


def folder(root, names, size=8):
    for name in names:
        write_sample(root, name, Sample(np.zeros((size, size, 3), np.uint8)), None)
    return read_dataset(root)


def test_files_pair_by_name_and_those_without_a_partner_are_named(tmp_path):
    one = folder(tmp_path / "one", ["a", "B", "c", "x/1", "y/1"])
    other = folder(tmp_path / "other", ["rgb/b", "rgb/c", "rgb/d", "x/rgb/1", "y/rgb/1"])
    pairs, problems = pair_up(one, other)
    assert [(a.name, b.name) for a, b in pairs] == [
        ("B", "rgb/b"),
        ("c", "rgb/c"),
        ("x/1", "x/rgb/1"),
        ("y/1", "y/rgb/1"),
    ]
    assert [problem.where[-5:] for problem in problems] == ["a.png", "d.png"]


@pytest.mark.parametrize(
    ("names", "size", "message"),
    [(["b"], 8, "matched by file name"), (["a"], 9, "one size"), (["x/a", "y/a"], 8, "has a partner")],
)
def test_what_cannot_be_paired_is_refused(tmp_path, names, size, message):
    with pytest.raises(InputError, match=message):
        pair_up(folder(tmp_path / "one", ["a"]), folder(tmp_path / "other", names, size))


def test_a_pair_and_its_regions_are_cropped_mirrored_and_turned_together(renders, tmp_path):
    source = read_dataset(renders)
    for frame in source.frames:
        write_sample(
            tmp_path / "real",
            frame.name,
            Sample(np.dstack([255 * np.uint8(frame.load().mask > 0), frame.load().image[..., :2]])),
            None,
        )
    real = read_dataset(tmp_path / "real")
    domain = PairedDomain(pair_up(source, real).pairs, choose_regions(source, real, 8, False), 64, "key", 32, tmp_path)
    batch = next(
        Pipeline({"pairs": open_records(prepare(domain))}, 32, 12, 0, None, Augmentation(True, 30)).batches_from(0)
    )
    np.testing.assert_array_equal(batch["source"][..., :2], batch["real"][..., 1:])
    assert ((batch["regions"][..., 0] > 0) == (batch["real"][..., 0] > 127)).mean() > 0.98
    assert set(np.unique(batch["regions"][..., 1])) == {0, 1, 2, 3}


def test_label_maps_of_one_scene_in_old_and_new_materials_are_alike(tmp_path):
    scene = np.zeros((96, 96), int)
    scene[:30], scene[50:70, 20:40], scene[60:90, 60:90] = 1, 2, 3
    for name, colours in (
        ("old", [(20, 20, 20), (200, 0, 0), (0, 200, 0), (240, 240, 240)]),
        ("new", [(250, 250, 90), (0, 0, 90), (130, 130, 130), (0, 90, 0)]),
    ):
        write_sample(tmp_path / name, name, Sample(np.uint8(colours)[scene]), None)
    old, new = (read_dataset(tmp_path / name) for name in ("old", "new"))
    regions = choose_regions(old, new, 4, label_maps=True)
    from_old, from_new = regions.of_source(old.frames[0].load()), regions.of_pair(new.frames[0], new.frames[0].load())
    assert (from_old[0] == from_new[0]).mean() > 0.99
    assert len(np.unique(from_old[1])) == 4


def test_composites_keep_the_parts_and_take_the_rest_from_a_photo_without_its_own(tmp_path):
    def square(root, left, colour, floor):
        mask = np.zeros((64, 64), np.uint8)
        mask[20:40, left : left + 20] = 1
        image = np.uint8([[floor] * 3, [colour] * 3])[mask]
        write_sample(
            root, "a", Sample(image, boxes=np.array([[left, 20, left + 20, 40.0]]), names=("0",), mask=mask), ["0"]
        )
        return read_dataset(root)

    pairs = pair_up(square(tmp_path / "render", 4, 0, 0), square(tmp_path / "photo", 4, 255, 90)).pairs
    image = (
        read_dataset(composite(square(tmp_path / "new", 40, 200, 0), pairs, tmp_path / "out", 0)).frames[0].load().image
    )
    assert [*image[[30, 5], [14, 5], 0].tolist(), int(image.max())] == pytest.approx([90, 90, 200], abs=20)
    left, top, width, height = cv2.boundingRect(np.uint8(image[..., 0] > 130))
    np.testing.assert_allclose(
        read_dataset(tmp_path / "out").frames[0].boxes, [[left, top, left + width, top + height]], atol=3
    )


def test_renders_at_a_bop_scenes_poses_have_its_names_and_boxes(shared, tmp_path):
    scene = shared / "linemod/val/000002"
    rendered = read_dataset(render(shared / "linemod/models", tmp_path, poses=scene))
    pairs, problems = pair_up(rendered, read_dataset(scene))
    poses, infos = (json.loads((scene / f"scene_{name}.json").read_text()) for name in ("gt", "gt_info"))
    overlaps = []
    for ours, _ in pairs:
        for pose, info in zip(poses[str(int(ours.name))], infos[str(int(ours.name))], strict=True):
            if info["visib_fract"] > 0.9:
                box = np.cumsum(np.reshape(info["bbox_visib"], (2, 2)), axis=0).reshape(1, 4)
                overlaps.append(box_iou(box, ours.boxes[[ours.names.index(f"obj_{pose['obj_id']:06d}")]]).item())
    print(f"median IoU {np.median(overlaps):.3f} over {len(overlaps)} objects")
    assert (len(pairs), problems, np.median(overlaps) >= 0.9) == (15, [], True)
