"""Counts on a video that pans across labelled photos: python tests/benchmarks/counting_accuracy.py DETECTOR PHOTOS"""

import collections
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from cad2real.data import read_dataset
from cad2real.detection_bridge import watch

WIDTH, STEP = 384, 20  # pixels: of the view, and of its move from frame to frame

model, frames = sys.argv[1], read_dataset(sys.argv[2]).labelled().frames
height = max(frame.size[1] for frame in frames)
belt = np.hstack([frame.load().padded(0, height).image for frame in frames])
belt = np.pad(belt, ((0, 0), (WIDTH, WIDTH), (0, 0)), "edge")
with tempfile.TemporaryDirectory() as folder:
    writer = cv2.VideoWriter(
        video := str(Path(folder, "belt.avi")), cv2.VideoWriter.fourcc(*"MJPG"), 30, (WIDTH, height)
    )
    for left in range(0, belt.shape[1] - WIDTH, STEP):
        writer.write(cv2.cvtColor(belt[:, left : left + WIDTH], cv2.COLOR_RGB2BGR))
    writer.release()
    *_, last = watch(model, video, count_line=(WIDTH / 2, 0, WIDTH / 2, height))
for name, count in collections.Counter(name for frame in frames for name in frame.names).items():
    print(f"{name}: {last['counts'][name]} counted, {count} labelled ({last['counts'][name] / count - 1:+.1%})")
