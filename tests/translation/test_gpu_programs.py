"""What a GPU would be given to run, which can be read without one."""

import re

import jax
import jax.numpy as jnp
import pytest
from cad2real import translation
from cad2real.launch.benchmarks.timing import Case
from cad2real.launch.stages.translator_training import make_trainer
from cad2real.translation.devices import BatchAxis
from cad2real.translation.layers.gpu_convolutions import ON_A_GPU
from cad2real.translation.layers.modules import Compute


@pytest.mark.parametrize("recipe", ["default", "rdb_cyclegan", "pix2pixhd"])
def test_a_step_convolves_in_bfloat16_and_never_calls_the_host(tiny, monkeypatch, recipe):
    monkeypatch.setattr(translation, "choose_compute", lambda mode: Compute(ON_A_GPU, jnp.bfloat16))
    config = tiny(recipe)
    trainer, batch = make_trainer(config), Case("", config.to_dict(), (config.batch_size, 32, 32)).batch()
    step = jax.jit(trainer.step, static_argnums=2).trace(trainer.shapes(), batch, BatchAxis())
    program = step.lower(lowering_platforms=("cuda",)).as_text()
    assert set(re.findall(r"stablehlo\.convolution.*-> tensor<[\dx]+(\w+)>", program)) == {"bf16"}
    assert "callback" not in program
