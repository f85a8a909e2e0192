"""CycleGAN as its authors' code trains it: 200 epochs of 3,000 images at batch 1, for a GPU.

    cad2real train --config=cyclegan --source=renders --real=photos --workdir=work

At 128 px, the original has --config.model.residual_blocks=6.
"""

from cad2real.configs import rdb_cyclegan
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = rdb_cyclegan.get_config()
    config.model.update(dense=False, gan_loss="least_squares", cycle_weight=10.0, identity_weight=5.0, ssim_weight=0.0)
    config.update(steps=600_000, batch_size=1, pool_size=50, checkpoint_every=5000, log_every=100)
    return config
