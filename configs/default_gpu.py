"""The default recipe with the sizes that a GPU affords. Its time and accuracy are unmeasured.

cad2real run --config=default_gpu --cad=parts --real=photos --workdir=work
"""

from cad2real.configs import default
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = default.get_config()
    config.render.update(count=8000)
    config.translated_images = 0
    config.model.update(width=64, dense_blocks=5, growth=32, discriminator_width=64)
    config.update(steps=10_000, batch_size=32, crop=128, learning_rate=2e-4, average_decay=0.999)
    config.update(checkpoint_every=2000, log_every=50)
    config.detector.updates = config.early_updates = 5000
    config.teacher.update(renders=1500, steps=3000, megapixels=200.0)
    config.detector.train.update(batch=32)
    return config
