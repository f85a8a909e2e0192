"""RDB-CycleGAN's structure and losses, narrowed until it trains on two cores. docs/results.md shows what it learns.

cad2real train --config=rdb_cyclegan_small --source=renders --real=photos --workdir=work
"""

from cad2real.configs import rdb_cyclegan
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = rdb_cyclegan.get_config()
    config.render.count = 600
    config.model.update(width=16, dense_blocks=3, growth=16, discriminator_width=24)
    config.update(steps=2000, batch_size=2, crop=96, checkpoint_every=500, log_every=10)
    return config
