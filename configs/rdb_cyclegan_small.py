"""RDB-CycleGAN's structure, narrowed until it trains on two cores.

cad2real train --config=rdb_cyclegan_small --source=renders --real=photos --workdir=work
"""

from cad2real.configs import rdb_cyclegan
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = rdb_cyclegan.get_config()
    config.render.count = 600
    config.model.update(width=16, dense_blocks=2, growth=16, discriminator_width=16)
    # At the paper's weights, a tenth of these, so short a run dissolves the parts into blots.
    config.model.update(cycle_weight=10.0, ssim_weight=2.0)
    config.update(steps=2500, batch_size=1, crop=64, learning_rate=6e-4, checkpoint_every=500, log_every=10)
    return config
