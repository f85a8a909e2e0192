"""`default_gpu` for 8 GPUs, on one node or several: 16 images on each. Its time and accuracy are unmeasured.

cad2real train --config=default_gpu8 --source=renders --real=photos --workdir=work
"""

from cad2real.configs import default_gpu
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = default_gpu.get_config()
    config.update(batch_size=128, steps=2500, learning_rate=4e-4, average_decay=0.996, checkpoint_every=500)
    return config
