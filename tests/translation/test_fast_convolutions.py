import jax
import numpy as np
import pytest
from cad2real.translation.layers import winograd
from cad2real.translation.layers.convolutions import PLAIN
from cad2real.translation.layers.fast_convolutions import FAST
from cad2real.translation.layers.gpu_convolutions import ON_A_GPU
from hypothesis import example, given, settings
from hypothesis import strategies as st


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32) / np.float32(np.prod(shape[:-1]) ** 0.25)


def assert_same_values_and_gradients(function, *arguments, form=FAST):
    def both(ops, *arguments):
        value, pull_back = jax.vjp(lambda *a: function(ops, *a), *arguments)
        return jax.tree.leaves((value, pull_back(normal(*value.shape))))

    compiled = jax.jit(both, static_argnums=0)
    for fast, plain in zip(compiled(form, *arguments), compiled(PLAIN, *arguments), strict=True):
        np.testing.assert_allclose(fast, plain, atol=2e-5 * float(abs(plain).max()))


@pytest.mark.parametrize(
    ("size", "stride", "inputs", "outputs"),
    [(7, 1, 1, 8), (7, 1, 8, 1), (7, 1, 3, 8), (3, 1, 8, 9), (3, 2, 8, 9), (4, 2, 3, 8), (4, 1, 8, 1)],
)
@settings(max_examples=2)
@example(height=17, width=18)
@given(height=st.integers(7, 18), width=st.integers(8, 18))
def test_conv(size, stride, inputs, outputs, height, width):
    x, kernel = normal(2, height, width, inputs), normal(size, size, inputs, outputs)
    assert_same_values_and_gradients(lambda ops, x, kernel: ops.conv(x, kernel, stride), x, kernel)


@pytest.mark.parametrize(
    ("size", "stride", "padding", "inputs", "outputs"),
    [(7, 1, 0, 3, 16), (7, 1, 0, 16, 3), (4, 2, 1, 3, 16), (4, 2, 2, 6, 16), (4, 1, 1, 16, 1), (4, 1, 2, 16, 1)],
)
@settings(max_examples=2)
@example(height=8, width=16)
@given(height=st.integers(7, 12), width=st.integers(7, 26))
def test_a_gpus_conv(size, stride, padding, inputs, outputs, height, width):
    x, kernel = normal(2, height, width, inputs), normal(size, size, inputs, outputs)
    assert_same_values_and_gradients(lambda ops, *a: ops.conv(*a, stride, padding), x, kernel, form=ON_A_GPU)


@pytest.mark.parametrize("size", [2, 3, 4])
def test_winograd(size):
    def conv(ops, x, kernel):
        return winograd.conv(x, kernel) if ops is FAST else ops.conv(x, kernel, 1)

    assert_same_values_and_gradients(conv, normal(2, 9, 14, 5), normal(size, size, 5, 3))


def test_winograd_is_chosen_for_wide_layers_with_many_pixels():
    assert winograd.pays((2, 34, 34, 256), (3, 3, 256, 256))
    assert not winograd.pays((1, 4, 6, 256), (3, 3, 256, 256))
    assert not winograd.pays((2, 33, 33, 12), (2, 2, 12, 64))


@pytest.mark.parametrize("shape", [(1, 1), (5, 8), (14, 17)])
def test_conv_transpose(shape):
    assert_same_values_and_gradients(lambda ops, *a: ops.conv_transpose(*a), normal(2, *shape, 8), normal(3, 3, 8, 5))


@pytest.mark.parametrize("shape", [(8, 12), (5, 3)])
def test_dense_convs(shape):
    kernels = [normal(3, 3, 8 + 4 * i, 4 if i < 4 else 8) for i in range(5)]
    biases = [normal(kernel.shape[-1]) for kernel in kernels]
    assert_same_values_and_gradients(lambda ops, *a: ops.dense_convs(*a), normal(2, *shape, 8), kernels, biases)
