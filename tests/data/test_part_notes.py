import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh
from cad2real.data import InputError, read_cad, read_dataset, render
from cad2real.data.formats.cad import cad_key
from cad2real.data.rendering.bodies import prepare_fixtures, prepare_parts


@pytest.fixture
def folder(tmp_path):
    """`assembly.step` has a red plate with one blue face, and three copies of a pin, all turned."""
    (cad := tmp_path / "cad").mkdir()
    shutil.copy(Path(__file__).with_name("assembly.step"), cad)
    trimesh.creation.icosphere(2, radius=5).export(cad / "Ball 1.0.stl")
    return cad


def noted(folder, text, encoding="utf-8"):
    (folder / "parts.toml").write_text(text, encoding)
    return read_cad(folder).checked()


def test_a_step_body_with_faces_of_two_colours_keeps_both(folder):
    (part,) = read_cad(folder / "assembly.step").checked().parts
    assert {(1, 0, 0), (0, 0, 1)} < set(map(tuple, part.colours.tolist()))


def test_an_assembly_splits_into_each_named_part_once_as_it_was_drawn(folder):
    catalogue = noted(folder, "[assembly]\nsplit = true")
    extents = {part.name: part.extents.round().tolist() for part in catalogue.parts}
    assert extents == {"base plate": [30, 20, 5], "pin_1": [6, 6, 12], "Ball 1.0": [10, 10, 10]}
    assert (len(catalogue.parts), catalogue.problems) == (3, ())


def test_a_fixture_has_no_class_and_keeps_its_proportion(folder):
    catalogue = noted(folder, '[assembly]\nsplit = true\n["BALL 1.0"]\r\ndetect = false', "utf-8-sig")
    parts = prepare_parts(catalogue)
    (fixture,) = prepare_fixtures(catalogue, parts)
    assert (sorted(parts), fixture.name) == (["base plate", "pin_1"], None)
    assert fixture.diameter / parts["pin_1"][0].diameter == pytest.approx(10 / np.hypot(6, 12), rel=0.01)


@pytest.mark.parametrize("material", ["metal", "plastic"])
def test_renders_show_the_given_colours_and_label_no_fixture(folder, tmp_path, material):
    before = cad_key(folder)
    noted(folder, f'[assembly]\ndetect = false\n["Ball 1.0"]\nmaterial = "{material}"\ncolor = "lime"')
    renders = read_dataset(render(folder, tmp_path / "out", count=8, size=96, part_px=(20, 20)))
    samples = [frame.load() for frame in renders.frames]
    red, green, blue = np.median(np.vstack([sample.image[sample.mask > 0] for sample in samples]), axis=0)
    assert (renders.classes, green > 1.3 * max(red, blue), cad_key(folder) != before) == (("Ball 1.0",), True, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[asembly]\nsplit = true", "names 'asembly'"),
        ("[assembly]\nmaterial = 'wood'", "must be one of"),
        ("[assembly]\ndetect = 'no'", "must be one of"),
        ("[assembly]\ncolour = 'shiny'", "#c0a040"),
        ("[Ball_1.0]\ndetect = false", "needs quotes"),
        ("material = 'metal'\n[", "is not TOML"),
        ("material = 'metal'", "under a heading"),
        ('["Ball 1.0"]\nsplit = true', "only a STEP"),
        ('["Ball 1.0"]\ndetect = false\n[assembly]\ndetect = false', "no part to detect"),
    ],
)
def test_a_mistake_is_named(folder, text, message):
    with pytest.raises(InputError, match=f"parts.toml.*{message}"):
        noted(folder, text)
