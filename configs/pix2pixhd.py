"""The paired method at the paper's size: 200 epochs of 400 whole frames at batch 16, for a GPU.

cad2real run --config=pix2pixhd --cad=meshes --real=BOP_SCENE --workdir=work
cad2real train --config=pix2pixhd --source=renders --real=photos --workdir=work
"""

from cad2real.configs import default, detectors
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = default.get_config()
    config.render.update(count=2000, look="plain")  # of new poses
    config.method = "paired"
    config.model = {
        "width": 64,
        "max_width": 512,
        "downsamplings": 8,
        "blocks": 9,
        "enhancer_blocks": 3,  # 0 leaves the global generator alone, at full resolution
        "skip": False,
        "outer_size": 7,  # of each network's first and last kernel
        "normalised": True,
        "remat": True,
        "encoder_width": 16,
        "encoder_downsamplings": 4,
        "environment_features": 4,
        "code_noise": 0.0,
        "discriminator_width": 64,
        "discriminators": 4,
        "matching_weight": 10.0,
        "l1_weight": 0.0,
        "cwssim_weight": 0.0,
    }
    config.paired = {
        "mirror": True,
        "rotation": 10.0,  # the greatest angle, in degrees
        "colours": 8,  # the regions to cluster, where the source has no masks
        "label_maps": False,  # True needs no pairs: it learns each photo from its own clustered colours
        "held_out": 20,  # pairs that are only scored; at most a fifth
        "equalise": True,  # this and the next two correct those pairs, as `score` does
        "match_colours": True,
        "camera": "",
    }
    config.update(steps=5000, batch_size=16, micro_batch=1, crop=0, learning_rate=5e-4, flat_share=0.2)
    config.update(average_decay=0.0, checkpoint_every=250, log_every=25)
    config.detector = detectors.DETECTORS["yolov8n"] | {"updates": 10_000}
    config.rounds = 1
    config.arms = {"translated": ("translated",), "baseline": ("renders",), "real": ("labelled",)}
    config.chosen = "translated"
    return config
