"""The default recipe, shrunk for the small stand-in parts of `cad2real demo`."""

from cad2real.configs import default
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = default.get_config()
    config.render.update(count=600, size=128, part_px=(20.0, 56.0))
    config.update(steps=200, checkpoint_every=100)
    config.detector.update(weights="none", updates=300)
    config.detector.train.update(imgsz=128, batch=12)
    config.update(rounds=2, scored_images=0)
    config.scout.updates = 500
    config.arms.untranslated = ()
    return config
