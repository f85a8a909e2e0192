"""`default_gpu` for 4 GPUs, on one node or several: 16 images on each. Its time and accuracy are unmeasured.

cad2real train --config=default_gpu4 --source=renders --real=photos --workdir=work
"""

from cad2real.configs import default_gpu
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = default_gpu.get_config()
    config.update(batch_size=64, steps=5000, learning_rate=3e-4, average_decay=0.998, checkpoint_every=500)
    return config
