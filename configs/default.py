"""The default recipe, sized for a laptop. docs/results.md gives its figures.

    cad2real run --cad=parts --real=photos --workdir=work

Every other recipe is this one with some fields changed.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.seed = 0

    config.render = {
        "count": 600,
        "size": 384,
        "look": "randomized",
        "part_px": (16.0, 128.0),  # the length of a typical part in the photos, until it has been measured
        "elevation": (15.0, 90.0),
        "units": "",
    }

    # The translator.
    config.method = "anchored"
    config.model = {"width": 32, "dense_blocks": 3, "growth": 16, "discriminator_width": 32, "anchor_weight": 2.5}
    config.steps = 1000
    config.batch_size = 8  # over all devices
    config.micro_batch = 0  # images that a device takes at once, adding up their gradients; 0 is its whole share
    config.crop = 64
    config.learning_rate = 5e-4
    config.flat_share = 0.5  # of the steps, before the rate starts to fall
    config.average_decay = 0.99
    config.pool_size = 0
    config.compute = "auto"  # or "plain": XLA's own convolutions, in float32
    config.checkpoint_every = 250
    config.keep_checkpoints = 2
    config.log_every = 10
    config.scored_images = 32  # of each kind, for the FID and KID in the report; 0 leaves them out

    config.detector = {
        "weights": "coco",  # or "none", or a .pt file
        "updates": 1300,  # of the last round; if 0, one of the next two gives the length
        "epochs": 0,
        "updates_per_class": 0,
        "mirror": True,  # `run` sets `fliplr` to 0.5, if each part is its own mirror image
        "train": {  # passed to Ultralytics; an epoch is 50 updates
            "model": "yolov8n.yaml",
            "imgsz": 384,
            "batch": 4,
            "optimizer": "Muon",
            "lr0": 0.01,
            "lrf": 0.02,
            "momentum": 0.9,
            "weight_decay": 0.0005,
            "warmup_epochs": 1.0,
            "warmup_bias_lr": 0.0,
            "mosaic": 0.0,  # its seams cut parts, which teaches the detector to box pieces
            "scale": 0.25,
            "hsv_h": 0.015,
            "hsv_s": 0.4,
            "hsv_v": 0.3,
            "fliplr": 0.0,
            "deterministic": False,
        },
    }

    # Each round but the last trains a scout, whose boxes on the photos guide the next round.
    config.rounds = 3
    config.scout = {"updates": 800, "sure": 0.3, "doubtful": 0.08, "measures_size": True, "measures_tilt": True}

    # Of the detector's batches: what each photo adds, up to that of all the model-labelled, or all the labelled ones.
    config.shares = {"prelabelled": 0.35, "each_labelled": 0.05, "labelled": 0.7}

    # What each arm's detector trains on. The chosen one becomes detector.pt; the others are trained only with --test.
    config.arms = {
        "default": ("renders", "translated", "photos"),
        "untranslated": ("renders", "photos"),
        "baseline": ("renders",),
    }
    config.chosen = "default"
    return config
