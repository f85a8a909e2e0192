import jax.numpy as jnp
import numpy as np
import pytest
from cad2real.translation.backbones.dinov2 import Dinov2


@pytest.mark.parametrize(("dtype", "error"), [(jnp.float32, 0.004), (jnp.bfloat16, 0.03)])
def test_features_equal_the_published_implementations_on_the_same_weights(tiny_dinov2, dtype, error):
    """The features are stored in bfloat16, whose rounding is the error that float32 has."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    image = np.random.default_rng(0).integers(0, 256, (42, 98, 3), np.uint8)
    pixels = (image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.no_grad():
        model = transformers.Dinov2Model.from_pretrained(tiny_dinov2)
        layers = model(torch.tensor(pixels).float().permute(2, 0, 1)[None], output_hidden_states=True).hidden_states
    taps = [torch.nn.functional.layer_norm(layers[number][0, 1:], (128,)) for number in (2, 3, 4)]
    theirs, ours = torch.cat(taps, dim=-1).numpy(), Dinov2(tiny_dinov2 / "model.safetensors", dtype)(image)
    assert ours.shape == (3, 7, 384)
    assert np.linalg.norm(ours.astype("f").reshape(theirs.shape) - theirs) < error * np.linalg.norm(theirs)
