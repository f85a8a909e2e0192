import json
import runpy
from pathlib import Path

import cv2
import jax
import numpy as np
import pytest
import scipy.linalg
from cad2real.data.formats.images import decode
from cad2real.translation import cwssim, fid, kid, psnr, ssim
from jax.test_util import check_grads
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

cwssim_in_numpy = runpy.run_path(str(Path(__file__).with_name("cwssim_in_numpy.py")))["cwssim_in_numpy"]


def pictures(count, height, width):
    """Two batches that are partly alike."""
    rng = np.random.default_rng(0)
    a, b = cv2.GaussianBlur(rng.random((2 * count * height, width, 3)), (0, 0), 2).reshape(2, count, height, width, 3)
    return [(128 + 900 * (x - 0.5)).clip(0, 255).astype(np.uint8) for x in (a, 0.6 * a + 0.4 * b)]


def test_cwssim_gives_the_published_values(shared):
    expected = json.loads((shared / "cwssim/expected.json").read_text())
    images = np.array([decode(shared / "cwssim" / name) for name in expected])
    reference = np.broadcast_to(decode(shared / "cwssim/reference.png"), images.shape)
    np.testing.assert_allclose(cwssim(images, reference), list(expected.values()), atol=1e-3)


@pytest.mark.parametrize("size", [(64, 64), (75, 131)])
def test_pair_metrics_equal_independent_ones(size):
    a, b = pictures(2, *size)
    usual = {"channel_axis": 2, "gaussian_weights": True, "use_sample_covariance": False}
    for ours, theirs in [
        (ssim, lambda x, y: structural_similarity(x, y, **usual)),
        (psnr, peak_signal_noise_ratio),
        (cwssim, cwssim_in_numpy),
    ]:
        np.testing.assert_allclose(ours(a, b), list(map(theirs, a, b)), atol=1e-3)


def test_flat_and_identical_images_give_finite_values_and_gradients():
    flat, busy = np.full((1, 64, 64, 3), 0.3, np.float32), pictures(1, 64, 64)[0] / np.float32(255)
    values = [float(cwssim(flat, other)[0]) for other in (flat * 2, busy)]
    assert (values, float(psnr(busy, busy)[0])) == (pytest.approx([1, 0], abs=1e-3), 100)
    for metric in (cwssim, ssim):
        gradient = jax.jit(jax.grad(lambda a, b, metric=metric: metric(a, b).sum()))
        assert all(np.isfinite(gradient(flat, other)).all() for other in (flat, busy))


@pytest.mark.parametrize("metric", [ssim, cwssim])
def test_gradients_match_differences(metric):
    a, b = (x / np.float32(255) for x in pictures(1, 64, 64))
    check_grads(lambda x: metric(x, b), (a,), order=1, modes=["rev"], eps=1e-3, atol=1e-4, rtol=0.05)


@pytest.mark.parametrize("count", [6, 200])
def test_fid_and_kid_equal_their_formulas_for_few_images_and_many(count):
    rng = np.random.default_rng(0)
    a, b = rng.random((count, 20), np.float32), 1.5 * rng.random((count + 3, 20), np.float32)
    one, other = np.cov(a.T), np.cov(b.T)
    roots = np.sqrt(scipy.linalg.eigvals(one @ other).real.clip(0)).sum()
    assert float(fid(a, b)) == pytest.approx(
        ((a.mean(0) - b.mean(0)) ** 2).sum() + np.trace(one + other) - 2 * roots, 1e-3
    )
    aa, bb, ab = ((x @ y.T / 20 + 1) ** 3 for x, y in ((a, a), (b, b), (a, b)))
    within = [kernel[~np.eye(len(kernel), dtype=bool)].mean() for kernel in (aa, bb)]
    assert float(kid(a, b)) == pytest.approx(sum(within) - 2 * ab.mean(), 1e-3)


def test_inception_features_equal_timms_on_the_same_weights(tmp_path):
    timm, torch = pytest.importorskip("timm"), pytest.importorskip("torch")
    from cad2real.translation import load_inception
    from safetensors.torch import save_file

    torch.manual_seed(0)
    model, images = timm.create_model("inception_v3.tv_in1k", num_classes=0), pictures(1, 299, 299)[0]
    inputs = torch.from_numpy(images).permute(0, 3, 1, 2) / 127.5 - 1
    for layer in (module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)):
        layer.momentum = 1.0  # so that one pass gives it moments that keep the signal alive
        torch.nn.init.uniform_(layer.weight, 0.5, 1.5)
        torch.nn.init.normal_(layer.bias, 0.5, 0.2)
    with torch.no_grad():
        model(torch.cat([inputs, inputs.flip(2) * 0.5]))
        expected = model.eval()(inputs).numpy()
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    np.testing.assert_allclose(load_inception(tmp_path / "model.safetensors")(images), expected, atol=2e-3)
    assert (expected.std() > 0.1, model.pretrained_cfg["mean"], model.pretrained_cfg["std"]) == (
        True,
        (0.5,) * 3,
        (0.5,) * 3,
    )
