"""The default detector's start from pretrained weights, and its loss."""

from types import SimpleNamespace

import numpy as np
import pytest
from cad2real.data import InputError
from cad2real.detection_bridge.yolo.architectures import RESNET_LAYERS
from cad2real.detection_bridge.yolo.training import put_detector

torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("YOLO_CONFIG_DIR", str(tmp_path_factory.mktemp("yolo")))
        patch.setenv("YOLO_OFFLINE", "true")
        tasks = pytest.importorskip("ultralytics.nn.tasks")
    return lambda layers=RESNET_LAYERS: tasks.DetectionModel(layers, nc=2, verbose=False)


def test_the_backbone_computes_what_imagenets_does_on_normalised_pixels(network, tmp_path):
    import safetensors.torch
    import torchvision
    from cad2real.detection_bridge.yolo.fine_tuning import load_resnet

    torch.manual_seed(0)
    resnet, ours, image = torchvision.models.resnet18().eval(), network().eval(), torch.rand(1, 3, 128, 128)
    resnet.bn1.running_var[:] = 1e-3
    safetensors.torch.save_file(resnet.state_dict(), tmp_path / "model.safetensors")
    load_resnet(ours, tmp_path / "model.safetensors")
    normalised = torchvision.transforms.functional.normalize(image, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    middle = np.s_[..., 10:-10, 10:-10]  # the padding differs
    theirs = torch.nn.Sequential(*list(resnet.children())[:5])(normalised)
    torch.testing.assert_close(ours.model[0](image)[5][middle], theirs[middle], rtol=1e-3, atol=1e-2)


def test_weights_of_another_architecture_are_refused(network):
    from cad2real.detection_bridge.yolo.fine_tuning import check_same_architecture

    check_same_architecture(network(), network())
    with pytest.raises(InputError, match="another architecture"):
        check_same_architecture(network("yolov8s.yaml"), network("yolov8n.yaml"))


def test_pretrained_weights_get_their_share_of_the_rate():
    from cad2real.detection_bridge.yolo.fine_tuning import slowed

    old, new = torch.zeros(1), torch.ones(1)
    groups = slowed([{"params": [old, new], "lr": 1.0}], {old}, 0.25)
    assert [(group["params"], group["lr"]) for group in groups] == [([new], 1), ([old], 0.25)]


def test_an_ignore_region_takes_the_gradient_off_its_anchors_alone(network):
    from cad2real.detection_bridge.yolo.loss import DetectorLoss

    model, images = network(), torch.rand(2, 3, 64, 96)
    model.args = SimpleNamespace(box=7.5, cls=0.5, dfl=1.5)
    predictions = model(images)
    left_third_of_the_second = {"cls": torch.tensor([[-1.0]]), "bboxes": torch.tensor([[1 / 6, 0.5, 1 / 3, 1]])}
    batch = left_third_of_the_second | {"img": images, "batch_idx": torch.ones(1)}
    loss, _ = DetectorLoss(model.init_criterion())(predictions, batch)
    (gradient,) = torch.autograd.grad(loss.sum(), predictions["scores"])
    trained = gradient[:, 0, :96].reshape(2, 8, 12) != 0
    assert (trained[0].all(), trained[1, :, 4:].all(), trained[1, :, :4].any()) == (True, True, False)


def test_the_softmax_lowers_a_parts_wrong_classes_by_as_much_as_it_raises_the_right_one(network):
    from cad2real.detection_bridge.yolo.loss import DetectorLoss

    model, images = network(), torch.rand(2, 3, 64, 64)
    model.args = SimpleNamespace(box=7.5, cls=0.5, dfl=1.5)
    batch = {"cls": torch.zeros(1, 1), "bboxes": torch.full((1, 4), 0.5), "img": images, "batch_idx": torch.zeros(1)}
    predictions = model(images)
    plain, with_softmax = (DetectorLoss(model.init_criterion(), weight)(predictions, batch)[0] for weight in (0, 1))
    (added,) = torch.autograd.grad((with_softmax - plain).sum(), predictions["scores"])
    assert added[0, 0].sum() < -1e-3
    assert added[0, 1:].sum().item() == pytest.approx(-added[0, 0].sum().item(), rel=1e-3)
    assert added[1].abs().max() < 1e-7  # the image with no part


def test_a_detector_that_the_user_put_there_is_kept_and_our_own_earlier_one_is_not_copied(tmp_path):
    first, second, out = (
        tmp_path / "training-1/detector.pt",
        tmp_path / "training-2/detector.pt",
        tmp_path / "detector.pt",
    )
    for file in (first, second):
        file.parent.mkdir()
        file.write_text(file.parent.name)
        put_detector(file, out)
    out.write_text("the user's")
    put_detector(second, out)
    assert sorted(file.read_text() for file in tmp_path.glob("*.pt")) == ["the user's", "training-2"]
    assert out.read_text() == "training-2"


def test_the_earlier_detector_is_the_one_that_was_replaced_whoever_made_it(tmp_path):
    new, out, earlier = tmp_path / "training-1/detector.pt", tmp_path / "detector.pt", tmp_path / "previous.pt"
    new.parent.mkdir()
    for file, text in ((new, "third"), (out, "second"), (earlier, "first")):
        file.write_text(text)
    put_detector(new, out, earlier)
    assert (out.read_text(), earlier.read_text()) == ("third", "second")
    assert sorted(file.read_text() for file in tmp_path.glob("detector-*.pt")) == ["first", "second"]


def test_the_loss_is_in_float32_whatever_the_network_computes_in(network):
    from cad2real.detection_bridge.yolo.loss import DetectorLoss

    model, images = network(), torch.rand(1, 3, 64, 64)
    model.args = SimpleNamespace(box=7.5, cls=0.5, dfl=1.5)
    batch = {"cls": torch.zeros(1, 1), "bboxes": torch.full((1, 4), 0.5), "img": images, "batch_idx": torch.zeros(1)}
    with torch.autocast("cpu", torch.bfloat16):
        predictions = model(images)
        mixed, _ = DetectorLoss(model.init_criterion())(predictions, batch)
    exact, _ = model.init_criterion()(torch.utils._pytree.tree_map(torch.Tensor.float, predictions), batch)
    torch.testing.assert_close(mixed, exact)


@pytest.mark.parametrize(("amp", "used"), [({}, "bf16"), ({"amp": False}, False)])
def test_on_a_gpu_the_users_amp_stands_and_running_out_of_memory_is_an_error(network, tmp_path, monkeypatch, amp, used):
    from cad2real.detection_bridge.yolo import trainer

    def start(self, overrides):
        assert (overrides["amp"], overrides["device"]) == (used, "0")
        self._oom_retries = 1  # as Ultralytics sets it, before it tries half the batch
        self._build_train_pipeline()

    monkeypatch.setenv("CAD2REAL_TRAINER", "")
    monkeypatch.setattr(trainer, "_gpus", lambda _: ["0"])
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda _: True)
    monkeypatch.setattr(trainer.Trainer, "__init__", start)
    settings = {"model": "yolov8n.yaml", "batch": 4, "pretrained": False, "fine_tuning": 1, "outlines": False}
    settings["softmax_weight"] = 0
    with pytest.raises(InputError, match="out of GPU memory"):
        trainer.train(settings | amp, 1, tmp_path / "data.yaml", tmp_path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "yolov8s.pt"}, "such as yolov8s.yaml"),
        ({"model": "yolov8n-obb.yaml"}, "ends in OBB"),
        ({"model": "yolov8n-seg.yaml"}, "ends in Segment"),
        ({"model": "yolov8n.yaml", "device": 99}, "device is 99"),
    ],
)
def test_what_cannot_be_trained_is_refused_before_training(network, settings, message):
    from cad2real.detection_bridge.yolo.trainer import check

    with pytest.raises(InputError, match=message):
        check(settings)


def test_a_gpu_that_is_counted_but_unusable_is_not_used_and_the_users_device_stands(network, monkeypatch):
    from cad2real.detection_bridge.yolo.trainer import _gpus

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert _gpus({}) == []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert [_gpus({"device": device}) for device in (None, "cpu", 1, "cuda:0")] == [["0", "1"], [], ["1"], ["0"]]
