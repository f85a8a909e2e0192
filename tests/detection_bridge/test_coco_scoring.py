"""Our mAP against pycocotools', on random scenes with doubles, wrong classes, empty photos and crowds."""

import numpy as np
import pytest
from cad2real.data.instances import Instances
from cad2real.detection_bridge.evaluation import evaluate, resampled_map50

CLASSES = ["bolt", "nut", "pin"]


def random_boxes(rng, count, longest=40):
    corners = rng.uniform(0, 160, (count, 2))
    return np.hstack([corners, corners + rng.uniform(longest / 4, longest, (count, 2))])


def scene(rng, crowds):
    boxes = random_boxes(rng, rng.integers(0, 12))
    names = rng.choice(CLASSES, len(boxes))
    seen = rng.integers(0, max(len(boxes), 1), 2 * len(boxes))
    ours = np.vstack([boxes[seen] + rng.normal(0, 1.2, (len(seen), 4)), random_boxes(rng, 8)])
    our_names = np.append(names[seen], rng.choice(CLASSES, 8))
    our_names = np.where(rng.random(len(ours)) < 0.1, "nut", our_names)
    scores = rng.random(len(ours))
    frame = Instances(boxes=boxes, names=tuple(names), ignored=random_boxes(rng, crowds, 120))
    return Instances(boxes=ours, names=tuple(our_names), scores=scores).select(np.argsort(-scores)), frame


def by_pycocotools(found, frames):
    """Average precision by IoU threshold and class."""
    coco, cocoeval = (pytest.importorskip(f"pycocotools.{name}") for name in ("coco", "cocoeval"))

    def row(image, name, box, **more):
        sides = box[2:] - box[:2]
        place = {"image_id": image, "category_id": CLASSES.index(name)}
        return place | {"bbox": [*box[:2], *sides], "area": sides.prod(), **more}

    labels, results = [], []
    for image, (ours, frame) in enumerate(zip(found, frames, strict=True)):
        labels += [row(image, name, box, iscrowd=0) for name, box in zip(frame.names, frame.boxes, strict=True)]
        labels += [row(image, name, box, iscrowd=1) for name in CLASSES for box in frame.ignored]
        results += [row(image, name, box, score=score) for box, name, score in zip(*ours, strict=True)]
    truth = coco.COCO()
    truth.dataset = {
        "images": [{"id": image} for image in range(len(frames))],
        "categories": [{"id": number} for number in range(len(CLASSES))],
        "annotations": [label | {"id": number} for number, label in enumerate(labels, 1)],
    }
    truth.createIndex()
    scorer = cocoeval.COCOeval(truth, truth.loadRes(results), "bbox")
    scorer.evaluate()
    scorer.accumulate()
    return scorer.eval["precision"][..., 0, -1].mean(axis=1)


@pytest.mark.parametrize(("seed", "crowds"), [(0, 0), (1, 0), (2, 1), (3, 3)])
def test_map_equals_pycocotools(seed, crowds):
    rng = np.random.default_rng(seed)
    found, frames = zip(*(scene(rng, crowds) for _ in range(20)), strict=True)
    ours, theirs = evaluate(found, frames), by_pycocotools(found, frames)
    assert 0.1 < theirs.mean() < 0.9
    assert (ours["map50"], ours["map50_95"]) == pytest.approx((theirs[0].mean(), theirs.mean()), abs=1e-9)
    np.testing.assert_allclose([ours["per_class"][name]["map_by_iou"] for name in CLASSES], theirs.T, atol=1e-9)


def test_a_box_in_an_ignore_region_is_no_false_alarm_in_any_figure():
    part, region = np.array([[0, 0, 10, 10.0]]), np.array([[0, 0, 100, 100.0]])
    found = Instances(boxes=np.vstack([part + 50, part]), names=("nut",) * 2, scores=np.array([0.9, 0.8]))
    frames = [
        Instances(boxes=part, names=("nut",), ignored=region),
        Instances(boxes=part[:0], names=(), ignored=region),
    ]
    scores = evaluate([found] * 2, frames)
    assert [scores[key] for key in ("map50_95", "precision", "recall", "false_alarms")] == [1, 1, 1, 0]
    assert np.nanmin(resampled_map50([found] * 2, frames)) == 1
