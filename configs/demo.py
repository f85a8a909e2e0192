"""The default recipe, shrunk for the small stand-in parts of `cad2real demo`."""

from cad2real.configs import default
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = default.get_config()
    config.render.update(count=500, size=160)
    config.teacher.update(renders=150, steps=300, thresholds=(0.92, 0.75))
    config.camera.part_px = 40.0
    config.update(steps=500, translated_images=150, rounds=2, early_updates=250, scored_images=0)
    config.detector.updates = 350
    config.detector.train.update(imgsz=160, batch=8)
    config.arms.untranslated = ()
    return config
