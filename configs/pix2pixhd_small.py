"""The paired method, narrowed until it learns on two cores.

cad2real run --config=pix2pixhd_small --cad=meshes --real=BOP_SCENE --workdir=work
"""

from cad2real.configs import default, pix2pixhd
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = pix2pixhd.get_config()
    config.render.count = 300
    config.model.update(width=32, max_width=96, downsamplings=3, blocks=2, enhancer_blocks=1, outer_size=3, skip=True)
    # A norm over a crop round a part and one over a whole frame would see quite different things.
    config.model.update(normalised=False, remat=False, encoder_width=8, encoder_downsamplings=1, code_noise=5.0)
    config.model.update(discriminator_width=8, discriminators=2, l1_weight=200.0, cwssim_weight=200.0)
    config.paired.update(mirror=False, rotation=0.0, held_out=5)
    config.update(steps=2400, batch_size=4, micro_batch=0, crop=96, learning_rate=1e-3, average_decay=0.99)
    config.update(checkpoint_every=600, log_every=20)
    config.detector = default.get_config().detector
    config.detector.update(updates=400, mirror=False)
    config.detector.train.update(model="yolov8n.yaml", imgsz=384, lr0=0.01)
    config.arms = {"composited": ("composited",), "baseline": ("renders",), "real": ("labelled",)}
    config.chosen = "composited"
    return config
