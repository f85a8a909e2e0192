"""The default recipe, sized for a laptop. docs/results.md gives its figures.

    cad2real run --cad=parts --real=photos --workdir=work

Every other recipe is this one with some fields changed.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.seed = 0

    config.render = {
        "count": 800,
        "size": 320,
        "look": "randomized",
        "part_px": (16.0, 128.0),  # the length of a typical part in the photos, until it has been measured
        "elevation": (15.0, 90.0),
        "most_parts": 400,  # in one image
        "units": "",
    }

    config.classes_per_count = 12  # with more classes, `run` renders more in proportion, up to four times as many
    config.translated_images = 300  # of the last round's renders, that `run` translates; 0 is all
    config.most_rejected = 0.25  # if the label gate rejects a larger share of those, the detector trains on none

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
        "weights": "pretrained",  # or "none", or a file
        "fine_tuning": 0.25,  # the share of the rate that Muon gives the weights that it starts from
        "softmax_weight": 1.0,  # of a cross-entropy over each part's classes, beside Ultralytics' loss
        "updates": 1300,  # of the last round; if 0, one of the next two gives the length
        "epochs": 0,
        "updates_per_class": 0,
        "outlines": False,  # whether it also gives each part's mask, pick point and angle
        "mirror": True,  # `run` sets `fliplr` to 0.5, if each part is its own mirror image
        "train": {  # passed to Ultralytics; an epoch is 50 updates
            "model": "yolov8-resnet18.yaml",
            "imgsz": 320,
            "batch": 4,
            "optimizer": "Muon",
            "lr0": 0.006,
            "lrf": 0.02,
            "momentum": 0.9,
            "weight_decay": 0.0005,
            "warmup_epochs": 1.0,
            "warmup_bias_lr": 0.0,
            "mosaic": 0.0,  # its seams cut parts, which teaches the detector to box pieces
            "scale": 0.25,  # `run` lowers it where the camera's scale is fixed, as size may tell the class
            "hsv_h": 0.015,
            "hsv_s": 0.4,
            "hsv_v": 0.3,
            "fliplr": 0.0,
            "deterministic": False,
        },
    }

    # The teacher finds the parts in the photos before there is a detector.
    config.teacher = {
        "weights": "facebook/dinov2-small",  # or a folder with its model.safetensors, or "none"
        "renders": 300,  # of each of its two sets
        "steps": 600,  # on the first set; two thirds as many on the second, and a third for each self-training pass
        "learning_rate": 3e-3,
        "thresholds": (0.92, 0.85, 0.75),  # of a class's reference score: for each pass, then to measure the camera
        "spread": 0.17,  # the least spread of scales in its second set, as a natural logarithm
        "megapixels": 50.0,  # of photos that it looks at, at its own scale
    }
    config.camera = {
        "measures_scale": True,  # False takes `render.part_px` as known
        "measures_tilt": True,  # within `render.elevation`
        "part_px": 72.0,  # the size that a typical part is brought to for the detector, where the frames allow
    }
    config.pseudo_labels = {
        "student": 0.5,  # the threshold once the detector takes part, as a share of a class's reference score
        "least": 0.3,  # the objectness under which nothing is a pseudo-label
        "reference": 0.85,  # the quantile of a class's best objectness in each photo that is its reference score
        "weakest": 0.75,  # the least that it can be, as a share of that of all classes together
        "singly": 1 / 3,  # a class comes singly if under this share of the photos that show it have a second one
        "outranked": 0.6,  # then a box with under this share of the best one's objectness is a look-alike,
        "expected": 0.5,  # the thresholds fall as far as this share if most photos show the class,
        "look_alikes": 0.9,  # and they stay above this quantile of its look-alikes
        "ignored": 2.0,  # for each pseudo-label, how many of the next best proposals are ignore regions
        "named": 0.7,  # a part whose class is less likely than this, and than is usual for the class, is ignored too
        "photos": 300,  # the most that the detector labels
    }

    # Each round trains the detector further. After all but the last, it helps to label the photos again.
    config.rounds = 3
    config.early_updates = 600  # of each round but the last

    # If at most this share of the photos is added or relabelled, `run` adds one round at a share of the rate.
    config.updating = {"share": 0.34, "updates": 400, "rate": 0.4}

    # Of the detector's batches: what each photo adds, up to that of all the pseudo-labelled, or all the labelled ones;
    # and how much of either goes to collages or, where the photos have many parts, to mixed tiles.
    config.shares = {"prelabelled": 0.35, "each_labelled": 0.05, "labelled": 0.7, "collages": 0.5}

    # What each arm's detector trains on. The chosen one becomes detector.pt; the others are trained only with --test.
    config.arms = {
        "default": ("renders", "translated", "photos"),
        "untranslated": ("renders", "photos"),
        "baseline": ("renders",),
    }
    config.chosen = "default"
    return config
