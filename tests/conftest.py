"""Tests run on two CPU devices with strict dtype promotion, and keep their caches out of the user's."""

import base64
import contextlib
import http.server
import os
import tempfile
import threading
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["OMP_NUM_THREADS"] = "1"  # two tests run at once
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "2"
os.environ["JAX_NUMPY_DTYPE_PROMOTION"] = "strict"
_CACHE = tempfile.TemporaryDirectory()
os.environ["XDG_CACHE_HOME"] = os.environ["HF_HOME"] = _CACHE.name
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # tiny networks take longer to compile than to run

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public test data is not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def cad(tmp_path_factory):
    from cad2real.launch.stand_ins.demonstration import write_parts

    folder = tmp_path_factory.mktemp("cad")
    write_parts(folder)
    return folder


@pytest.fixture(scope="session")
def renders(cad, tmp_path_factory):
    from cad2real.data import render

    return render(cad, tmp_path_factory.mktemp("renders"), count=6, size=64, part_px=(20, 30))


@pytest.fixture(scope="session")
def photos(cad, tmp_path_factory):
    """Unlabelled."""
    from cad2real.data import render

    return render(cad, tmp_path_factory.mktemp("photos"), count=3, size=(100, 70), part_px=(20, 30), seed=1) / "images"


@pytest.fixture(scope="session")
def tiny_dinov2(tmp_path_factory):
    """A folder like the published one, with four narrow layers and random weights."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    shape = {"hidden_size": 128, "num_hidden_layers": 4, "num_attention_heads": 2, "image_size": 70}
    model, folder = transformers.Dinov2Model(transformers.Dinov2Config(**shape)), tmp_path_factory.mktemp("dinov2")
    for weights in model.parameters():
        weights.data += torch.randn_like(weights) * (0.05 if weights.ndim in (2, 4) else 0.3)
    model.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def tiny():
    """A recipe with networks and runs as small as they can be."""
    from cad2real.launch import load_config

    def config(recipe="default", **overrides):
        paired = "pix2pixhd" in recipe
        small = {"model.width": 8, "model.discriminator_width": 8, "rounds": 2 if recipe == "default" else 1}
        small |= {"model.downsamplings": 1, "model.blocks": 1, "model.enhancer_blocks": 1} if paired else {}
        small |= (
            {"model.encoder_width": 4, "model.encoder_downsamplings": 1, "model.discriminators": 2} if paired else {}
        )
        small |= {} if paired else {"model.dense_blocks": 1, "model.growth": 4}
        small |= {
            "crop": 64 if recipe == "pix2pixhd_small" else 32,
            "batch_size": 2,
            "steps": 6,
            "checkpoint_every": 2,
            "log_every": 1,
        }
        small |= {"render.count": 6, "render.size": 64, "render.part_px": (20, 30), "early_updates": 2}
        small |= {"teacher.weights": "none", "teacher.renders": 2, "teacher.steps": 3, "teacher.thresholds": (0.9, 0.8)}
        small |= {"detector.updates": 2, "detector.weights": "none", "detector.train.imgsz": 64}
        small |= {"model.residual_blocks": 1} if "cyclegan" in recipe else {}
        return load_config(recipe, small | {name.replace("__", "."): value for name, value in overrides.items()})

    return config


@pytest.fixture
def camera():
    """An HTTP camera on loopback, behind a password, that sends grey frames of its `level` until told to `drop`."""
    import numpy as np
    from cad2real.data.formats.images import encode

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] != f"Basic {base64.b64encode(b'admin:s3cret').decode()}":
                self.send_response(401)
                self.send_header("WWW-Authenticate", 'Basic realm="camera"')
                return self.end_headers()
            self.send_response(200)
            snapshot = self.path.endswith(".jpg")
            self.send_header("Content-Type", "image/jpeg" if snapshot else "multipart/x-mixed-replace; boundary=frame")
            if snapshot:
                self.send_header(
                    "Content-Length", len(picture := encode(np.full((48, 64, 3), server.level, np.uint8), ".jpg"))
                )
            self.end_headers()
            if snapshot:
                return self.wfile.write(picture)
            server.drop.clear()
            with contextlib.suppress(OSError):
                while not server.drop.wait(0.02):
                    picture = encode(np.full((48, 64, 3), server.level, np.uint8), ".jpg")
                    self.wfile.write(
                        b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"
                        % (len(picture), picture)
                    )

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.level, server.drop, server.url = (
            50,
            threading.Event(),
            f"http://admin:s3cret@127.0.0.1:{server.server_port}",
        )
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.drop.set()
        server.shutdown()
