import pytest
from cad2real.launch import load_config, study
from ml_collections import ConfigDict

pytest.importorskip("ultralytics")


def test_a_study_is_split_resumed_and_reported_with_equal_updates(cad, renders, photos, tiny, tmp_path):
    arms = {"<real>": {"real": 0}, "real+plain": {"real": 3, "plain": 6}}
    grid = load_config("rdb_study").study.to_dict() | {
        "seeds": (0, 1),
        "arms": arms,
        "translators": {},
        "chosen": "<real>",
    }
    config = ConfigDict(tiny(rounds=1).to_dict() | {"study": grid})
    given = {"cad": cad, "real": renders, "test": photos.parent, "workdir": tmp_path}
    assert study(config, **given, shard="1/2") == {"waiting": 2}
    done = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("detector.pt")}
    results = study(config, **given)
    assert done == {path: path.stat().st_mtime_ns for path in done}
    assert (list(results["arms"]), results["updates"]) == (list(arms), 2)
    assert results["arms"]["real+plain"]["images"] == {"real": 3, "plain": 6}
    assert all(len(arm["by_seed"]["map50"]) == 2 == len(arm["map50_interval"]) for arm in results["arms"].values())
    assert "&lt;real&gt;" in (tmp_path / "report.html").read_text()
