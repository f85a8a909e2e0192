"""Pick points and angles against exact masks: python tests/benchmarks/picking_accuracy.py DETECTOR PHOTOS MASKS [ZOOM]

MASKS is a folder of `cad2real render`. For a BOP scene, PHOTOS is the scene and MASKS its `render --poses`, whose masks
know nothing of clutter that hides a part. For renders, give the same folder twice, and a ZOOM of 1.
"""

import sys

import numpy as np
from cad2real.data import read_dataset
from cad2real.detection_bridge import open_detector
from cad2real.detection_bridge.evaluation import match
from cad2real.detection_bridge.yolo.outlines import long_axis

model, photos, masks, *zoom = sys.argv[1:]
truths, on_part, centred, errors = {frame.path.stem: frame for frame in read_dataset(masks).frames}, [], [], []
with open_detector(model) as detector:
    for frame in read_dataset(photos, labels=False).frames:
        truth, found = truths[frame.path.stem].load(), detector(frame.load().image, None, *map(float, zoom))
        rows = match(found.boxes, truth.boxes)[:, 0]
        for outline, box, row in zip(detector.outlines(found), found.boxes, rows, strict=True):
            if row >= 0:
                mask = truth.mask == row + 1
                on_part.append(mask[int(outline.pick[1]), int(outline.pick[0])])
                centred.append(mask[int(box[1::2].mean()), int(box[::2].mean())])
                if None not in (angles := (outline.angle, long_axis(np.argwhere(mask)[:, ::-1]))):
                    errors.append(abs((angles[0] - angles[1] + 90) % 180 - 90))
print(f"Of {len(on_part)} parts that are found, the pick point is on {np.mean(on_part):.1%}.")
print(f"The centre of the box is on {np.mean(centred):.1%}.")
print(f"Over {len(errors)} with a long axis, the median error in angle is {np.median(errors):.1f}°.")
