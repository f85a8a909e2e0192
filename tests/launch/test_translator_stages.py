import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from cad2real.data import InputError, read_dataset
from cad2real.launch import train, translate
from cad2real.translation import Translator
from cad2real.translation.journal import read_metrics


@pytest.fixture(scope="module")
def model(renders, photos, tiny, tmp_path_factory):
    return train(renders, photos, tmp_path_factory.mktemp("model"), tiny())


def test_after_kill_9_the_same_command_gives_the_uninterrupted_result(renders, photos, tiny, model, tmp_path):
    config = f"from ml_collections import ConfigDict\ndef get_config(): return ConfigDict({tiny().to_dict()!r})"
    (tmp_path / "tiny.py").write_text(config)
    command = [sys.executable, "-P", "-m", "cad2real.launch", "train", f"--source={renders}", f"--real={photos}"]
    command += [f"--config={tmp_path}/tiny.py", f"--workdir={tmp_path}/w"]
    with subprocess.Popen(command) as process:
        while not (tmp_path / "w/checkpoints/2").exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -9
    assert "Resuming from step" in subprocess.run(command, check=True, capture_output=True, text=True).stderr
    assert [row["generator"] for row in read_metrics(tmp_path / "w")] == [
        row["generator"] for row in read_metrics(model)
    ]


def test_more_steps_go_on_and_other_settings_or_inputs_are_refused(renders, photos, tiny, model, tmp_path):
    moved = shutil.copytree(model, tmp_path / "moved")
    with pytest.raises(InputError, match="another learning_rate"):
        train(renders, photos, moved, tiny(learning_rate=0.1))
    with pytest.raises(InputError, match="another real"):
        train(renders, renders, moved, tiny())
    train(renders, photos, moved, tiny(steps=8))
    assert read_metrics(moved)[:6] == read_metrics(model)
    assert len(read_metrics(moved)) == 8


def test_translation_keeps_names_sizes_and_labels(renders, model, tmp_path):
    assert translate(model, renders, tmp_path) == {"kept": 6, "unchecked": 0, "rejected": []}
    for before, after in zip(read_dataset(renders).frames, read_dataset(tmp_path).frames, strict=True):
        assert (before.name, before.size, before.names) == (after.name, after.size, after.names)
        np.testing.assert_allclose(before.boxes, after.boxes, atol=1e-3)
        assert before.digest != after.digest


def test_the_shards_of_a_translation_read_as_the_whole(renders, model, tmp_path):
    for out, shard in (("whole", None), ("joined", "0/2"), ("joined", "1/2")):
        translate(model, renders, tmp_path / out, shard=shard)
    whole, joined = (
        sorted((f.path.name, f.digest) for f in read_dataset(tmp_path / n).frames) for n in ("whole", "joined")
    )
    assert joined == whole


def test_a_format_1_translator_translates_as_it_did_and_resumes(tiny, tmp_path):
    stored = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "stored")
    translate(stored / "model", stored / "source", tmp_path / "out", gate=False)
    now, then = (
        read_dataset(folder).frames[0].load().image.astype(int)
        for folder in (tmp_path / "out", stored / "expected.png")
    )
    assert abs(now - then).max() <= 1 < abs(now - read_dataset(stored / "source").frames[0].load().image).mean()
    train(stored / "source", stored / "real", stored / "model", tiny(steps=8, learning_rate=0.01))
    assert [row["step"] for row in read_metrics(stored / "model")] == list(range(1, 9))


@pytest.mark.parametrize("gate", [True, False])
def test_a_rejected_image_falls_back_to_its_render(renders, model, tmp_path, monkeypatch, gate):
    monkeypatch.setattr(Translator, "__call__", lambda _, images, *__: [255 - images[0], *images[1:]])
    translate(model, renders, tmp_path, gate=gate)
    rejected = json.loads((tmp_path / "gate.json").read_text())["rejected"]
    assert rejected == [{"path": "images/000000.png", "reason": "the image is inverted"}] * gate
    before, after = (read_dataset(folder).frames for folder in (renders, tmp_path))
    assert (len(after), before[0].digest == after[0].digest) == (6, gate)
