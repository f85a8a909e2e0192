import re
from pathlib import Path

import pytest
from cad2real.data import InputError
from cad2real.launch import load_config
from cad2real.launch.recipes import flattened, recipe_names
from ml_collections import ConfigDict


@pytest.mark.parametrize("name", recipe_names())
def test_every_recipe_is_valid_and_locked(name):
    with pytest.raises(AttributeError, match="locked"):
        load_config(name).stpes = 1


def test_overrides_take_the_type_of_their_field():
    text = {
        "steps": "7",
        "learning_rate": "1",
        "model.dense": "False",
        "render.part_px": "(30, 60)",
        "render.units": "in",
    }
    config = load_config("rdb_cyclegan", text)
    values = config.steps, config.learning_rate, config.model.dense, config.render.part_px, config.render.units
    assert values == (7, 1.0, False, (30.0, 60.0), "in")


def test_fields_that_a_config_leaves_out_take_their_methods_defaults():
    config = load_config(
        ConfigDict({"method": "cycle", "model": {"width": 8}, "arms": {"translated": ("translated",)}})
    )
    assert (config.model.width, config.model.ssim_weight, config.micro_batch, list(config.arms)) == (
        8,
        0.2,
        0,
        ["translated"],
    )


def test_a_config_may_give_some_of_ultralytics_settings_or_none():
    some, none = (load_config(ConfigDict({"detector": d})).detector for d in ({"train": {"lr0": 0.1}}, {"updates": 9}))
    assert (some.train.lr0, some.train.imgsz, "optimizer" in some.train, some.mirror) == (0.1, 320, False, False)
    assert (none.train.optimizer, none.mirror) == ("Muon", True)


def test_a_config_file_is_loaded_and_its_misspelt_field_named(tmp_path):
    source = "from cad2real.configs import default\ndef get_config():\n c = default.get_config()\n c.{} = 3\n return c"
    (tmp_path / "good.py").write_text(source.format("steps"))
    (tmp_path / "bad.py").write_text(source.format("stpes"))
    assert load_config(tmp_path / "good.py").steps == 3
    with pytest.raises(InputError, match="unknown field stpes"):
        load_config(tmp_path / "bad.py")


def test_the_reference_names_every_field_and_no_other():
    page = (Path(__file__).parents[2] / "docs/config.md").read_text()
    named = {name for row in re.findall(r"^\| (`.*?) \|", page, re.MULTILINE) for name in re.findall("`(.*?)`", row)}
    fields = {name for recipe in recipe_names() for name in flattened(load_config(recipe))}
    assert named == {re.sub(r"^(arms|study|detector\.train)\..*", r"\1", name) for name in fields}
