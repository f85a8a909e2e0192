import pytest

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("shape", [(16, 144), (64, 32)])
def test_singular_values_come_near_one_and_directions_stay(shape):
    from cad2real.detection_bridge.yolo.muon import orthogonalised

    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalised(torch.stack([matrix, 1000 * torch.rand_like(matrix)]))[0] @ right.T
    assert 0.6 < values.diag().min() <= values.diag().max() < 1.25
    assert (values - values.diag().diag()).abs().max() < 1e-3


def test_it_fits_a_convolution_and_its_bias():
    from cad2real.detection_bridge.yolo.muon import Muon

    torch.manual_seed(0)
    target, student, x = torch.nn.Conv2d(16, 16, 1), torch.nn.Conv2d(16, 16, 1), torch.randn(8, 16, 4, 4)
    optimiser, errors = Muon([{"params": list(student.parameters()), "lr": 0.02}]), []
    for _ in range(100):
        optimiser.zero_grad()
        errors.append((student(x) - target(x).detach()).square().mean())
        errors[-1].backward()
        optimiser.step()
    assert errors[-1] < 0.01 * errors[0]
