import pytest
from cad2real.data import InputError, read_dataset
from cad2real.launch import load_config, study
from cad2real.launch.reports.study_report import _ratio_chart, summarise
from ml_collections import ConfigDict


def with_study(config, **grid):
    return ConfigDict(config.to_dict() | {"study": load_config("rdb_study").study.to_dict() | grid})


def test_a_study_is_split_resumed_and_reported_with_equal_updates(cad, renders, photos, tiny, tmp_path):
    pytest.importorskip("ultralytics")
    arms = {"<real>": {"real": 0}, "mixed": {"real": 3, "translated@2": 6}}
    config = with_study(tiny(rounds=1, steps=4), seeds=(1,), arms=arms, translators={"ours": {}}, chosen="mixed")
    given = {"cad": cad, "real": renders, "test": photos.parent, "val": photos.parent, "workdir": tmp_path}
    assert study(config, **given, shard="1/2") == {"waiting": 2}
    (done,) = [(path, path.stat().st_mtime_ns) for path in tmp_path.glob("seed-1/*/detector.pt")]
    results = study(config, **given, others={"idle": renders})
    assert done[0].stat().st_mtime_ns == done[1]
    assert (list(results["arms"]), results["updates"], len(list(tmp_path.rglob("translator-*")))) == (list(arms), 2, 1)
    assert results["arms"]["mixed"]["images"] == arms["mixed"]
    assert list(results["arms"]["mixed"]["map50_by_split"]) == ["train", "val", "test"]
    assert results["translators"]["ours"]["ssim"] > 0.9 > results["translators"]["idle"]["ssim"]
    assert results["started_from"] == ["scratch"]
    assert "&lt;real&gt;" in (tmp_path / "report.html").read_text()


def test_a_whole_run_is_shown_only_its_labels_and_says_when_there_is_no_teacher_to_be_had(
    cad, renders, photos, tiny, tmp_path
):
    pytest.importorskip("ultralytics")
    config = with_study(
        tiny(steps=2, teacher__weights="facebook/dinov2-small"),
        seeds=(0,),
        arms={},
        translators={},
        runs={"few": 2},
        chosen="few",
    )
    results = study(config, cad=cad, real=renders, test=photos.parent, workdir=tmp_path)
    shown = read_dataset(tmp_path / "seed-0/runs-few/round-1/photos").frames
    assert (list(results["arms"]), len(shown), sum(frame.labelled for frame in shown)) == (["few"], 6, 2)
    assert "no pretrained teacher" in (tmp_path / "seed-0/runs-few/report.html").read_text()


def test_an_arm_that_wants_more_photos_than_there_are_is_refused_before_any_work(cad, renders, photos, tmp_path):
    with pytest.raises(InputError, match="wants 200 real images, but there are 6"):
        study("rdb_study", cad=cad, real=renders, test=photos.parent, workdir=tmp_path / "work")
    assert not (tmp_path / "work").exists()


def test_the_ratio_chart_needs_two_mixtures_of_one_source():
    arms = {n: {"images": {"real": 4, "plain": n}, "map_by_iou": [0.5] * 10} for n in (4, 8)}
    assert _ratio_chart(arms).startswith("data:image/")
    assert _ratio_chart({4: arms[4]}) is None


def job(name, score):
    figures = dict.fromkeys(("map50", "map50_95", "precision", "recall", "f1"), score)
    return {"group": "arms", "name": name, "splits": {"test": figures}, "resampled": [score - 0.1, score + 0.1] * 50}


def test_seeds_give_a_mean_and_a_spread():
    arm = summarise(load_config("rdb_study"), [job("a", score) for score in (0.4, 0.6, 0.8)])["arms"]["a"]
    assert [arm["map50"], arm["spread"]["map50"], *arm["map50_interval"]] == pytest.approx([0.6, 0.2, 0.5, 0.7])


@pytest.mark.parametrize(("real", "closed"), [(0.9, {"translated": pytest.approx(0.75)}), (0.1, {})])
def test_the_gap_closed_is_a_share_of_the_way_from_plain_to_real(real, closed):
    jobs = [job("plain", 0.1), job("translated", 0.7), job("real", real)]
    assert summarise(load_config("gap_study_small"), jobs)["gap_closed"] == closed


def test_arms_come_in_the_order_of_their_numbers():
    jobs = [job(name, 0.5) for name in ("a_112", "a_56", "a")]
    assert list(summarise(load_config("rdb_study"), jobs)["arms"]) == ["a", "a_56", "a_112"]
