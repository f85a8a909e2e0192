"""SSIM beside scikit-image's, and CW-SSIM beside NumPy's: python tests/benchmarks/time_score.py"""

import runpy
from pathlib import Path

import numpy as np
from cad2real.data import Sample
from cad2real.data.processes import keep_freed_memory
from cad2real.launch.benchmarks.timing import measure
from cad2real.launch.runtime import configure_jax
from cad2real.launch.stages.scoring import compare
from skimage.metrics import structural_similarity

configure_jax()
keep_freed_memory()
PEERS = {
    "ssim": lambda a, b: structural_similarity(
        a, b, channel_axis=2, gaussian_weights=True, use_sample_covariance=False
    ),
    "cwssim": runpy.run_path(str(Path(__file__).parents[1] / "translation/cwssim_in_numpy.py"))["cwssim_in_numpy"],
}
for count, height, width in ((32, 256, 256), (8, 480, 640), (2, 1080, 1920)):
    a, b = np.random.default_rng(0).integers(0, 256, (2, count, height, width, 3), np.uint8)
    for name, peer in PEERS.items():
        ours = measure(lambda: compare(zip(a, map(Sample, b), strict=True), [name]))[0]  # noqa: B023
        theirs = measure(lambda: list(map(peer, a, b)))[0]  # noqa: B023
        print(
            f"{name:<7} {width}×{height}: {1000 * ours / count:.1f} ms a pair, {theirs / ours:.1f}× its peer",
            flush=True,
        )
