"""The default recipe, with a detector that also outlines its parts for a robot to pick.

    cad2real run --config=picking --cad=parts --real=photos --workdir=work

In the work folder of a default run, it repeats the last round's detector alone.
"""

from cad2real.configs import default
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = default.get_config()
    config.detector.outlines = True
    return config
