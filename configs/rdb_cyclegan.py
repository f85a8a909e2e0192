"""RDB-CycleGAN at the paper's size: 200 epochs of 3,000 images, for a GPU.

    cad2real train --config=rdb_cyclegan --source=renders --real=photos --workdir=work

The paper's two ablation switches are --config.model.dense=False and --config.model.ssim_weight=0.
"""

from cad2real.configs import default
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = default.get_config()
    config.render.update(count=3000, size=256, look="plain", elevation=(22.0, 90.0))
    config.teacher.weights = "none"
    config.method = "cycle"
    config.model = {
        "width": 64,
        "dense": True,
        "dense_blocks": 5,
        "residual_blocks": 9,  # used when `dense` is off
        "growth": 32,
        "discriminator_width": 64,
        "gan_loss": "log",
        "cycle_weight": 1.0,
        "identity_weight": 0.0,
        "ssim_weight": 0.2,
        "ssim": "windowed",  # or "whole_image", the paper's formula as printed
    }
    config.update(steps=75_000, batch_size=8, crop=256, learning_rate=2e-4, average_decay=0.0)
    config.update(checkpoint_every=1000, log_every=50)
    config.detector.train.update(model="yolov8n.yaml", imgsz=256, batch=8, lr0=0.01)
    config.detector.mirror = False
    config.update(rounds=1, translated_images=0)
    config.arms = {"translated": ("translated", "photos"), "baseline": ("renders",)}
    config.chosen = "translated"
    return config
