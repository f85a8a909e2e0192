import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from cad2real.data import InputError, Sample, read_dataset
from cad2real.data.dataset import write_sample
from cad2real.data.paired.corrections import Corrections, Lens
from cad2real.launch import score
from cad2real.launch.cli.entry import main


def copied(renders, out, change, skip=0):
    for frame in read_dataset(renders).frames[skip:]:
        write_sample(out, frame.name, Sample(change(frame.load())), None)
    return out


def test_folders_pair_by_name_and_the_json_is_strict(renders, tmp_path, capsys):
    assert (
        main(
            [
                "score",
                f"--images={copied(renders, tmp_path, lambda s: s.image, skip=1)}",
                f"--reference={renders}",
                "--json",
            ]
        )
        == 0
    )
    printed = capsys.readouterr()
    results = json.loads(printed.out, parse_constant=pytest.fail)
    assert [results[name]["min"] for name in ("ssim", "psnr", "cwssim", "cwssim_object")] == pytest.approx(
        [1, 100, 1, 1], 1e-4
    )
    assert (results["pairs"], "000000.png: has no partner" in printed.err) == (5, True)


def test_the_object_score_ignores_what_lies_outside_the_boxes(renders, tmp_path):
    blanked = copied(renders, tmp_path, lambda sample: sample.image * sample.region(sample.boxes)[..., None])
    results = score(blanked, renders, metrics=["cwssim"])
    assert results["cwssim"]["mean"] < 0.9 < 0.999 < results["cwssim_object"]["min"]


@pytest.mark.parametrize("correction", ["equalise", "match_colours"])
def test_a_correction_undoes_a_change_of_exposure(renders, tmp_path, correction):
    dimmed = copied(renders, tmp_path, lambda sample: sample.image // 4 * 3 + 50)
    before, after = (
        score(dimmed, renders, metrics=["psnr"], **{correction: on})["psnr"]["mean"] for on in (False, True)
    )
    assert after > before + 3


def test_undistortion_moves_pixels_and_boxes_together():
    image = np.zeros((100, 100, 3), np.uint8)
    image[15:25, 15:25] = 255
    sample, lens = (
        Sample(image, boxes=np.array([[15.0, 15, 25, 25]]), names=("a",)),
        Lens(np.array([[90.0, 0, 50], [0, 90, 50], [0, 0, 1]]), np.array([-0.4, 0, 0, 0])),
    )
    _, straight = Corrections(lens=lens)(image, replace(sample))
    left, top, width, height = cv2.boundingRect(np.uint8(straight.image[..., 0] > 127))
    assert left < 12
    np.testing.assert_allclose(straight.boxes[0], [left, top, left + width, top + height], atol=1.5)


def test_without_the_weights_it_says_where_to_put_them(renders, photos, monkeypatch):
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    with pytest.raises(InputError, match=r"put it at .*cad2real/inception_v3.tv_in1k/model.safetensors"):
        score(renders, photos, metrics=["fid"], download=False)
