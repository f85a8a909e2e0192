import numpy as np
import pytest
import trimesh
from cad2real.data import InputError, read_cad


@pytest.mark.parametrize(
    ("file", "units", "extents"),
    [
        ("trimesh/featuretype.STEP", "", (127, 63.5, 34.9)),
        ("trimesh/featuretype.3MF", "", (127, 63.5, 34.9)),
        ("trimesh/featuretype.STL", "in", (127, 63.5, 34.9)),
        ("trimesh/featuretype.ply", "featuretype.ply=in", (127, 63.5, 34.9)),
        ("trimesh/pins.glb", "cm", (254, 254, 25.4)),
        ("rparak/Metal_Blank.stp", "", (50, 50, 14)),
        ("rparak/Metal_Blank.obj", "m", (50, 50, 14)),
        ("rparak/T_Joint.stp", "", (47.5, 58.4, 36.6)),
        ("o2ac/15_SLBNR6.stl", "", (5, 11.5, 10)),
    ],
)
def test_real_exports_have_their_size(shared, file, units, extents):
    (part,) = read_cad(shared / "cad-formats" / file, units).parts
    np.testing.assert_allclose(sorted(part.extents), sorted(extents), rtol=0.01)


@pytest.mark.parametrize(("suffix", "side"), [("stl", 2), ("obj", 2), ("ply", 2), ("glb", 2000), ("3mf", 2)])
def test_each_mesh_format_loads(tmp_path, suffix, side):
    trimesh.creation.box((2, 2, 2)).export(tmp_path / f"größe 1.{suffix}")
    (part,) = read_cad(tmp_path).parts
    assert (part.name, part.extents.tolist(), part.colours) == ("größe 1", [side] * 3, None)


def test_folders_are_classes_and_their_files_variants(tmp_path):
    for name in ("pin/short.stl", "pin/long.stl", "cap.stl"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        trimesh.creation.box().export(tmp_path / name)
    assert [part.name for part in read_cad(tmp_path).parts] == ["cap", "pin", "pin"]


def test_mixed_units_are_pointed_out_with_the_flag_that_settles_them(tmp_path):
    trimesh.creation.box((30, 20, 10)).export(tmp_path / "a.stl")
    trimesh.creation.box((0.03, 0.02, 0.01)).export(tmp_path / "b.stl")
    assert "--units=b.stl=" in str(read_cad(tmp_path).problems[0])
    assert not read_cad(tmp_path, "b.stl=m").problems


@pytest.mark.parametrize("name", ["bad.stl", "bad.step", "bad.glb", "bad.obj", "bad.ply", "bad.3mf"])
def test_an_unreadable_mesh_is_named(tmp_path, name):
    trimesh.creation.box().export(tmp_path / "good.stl")
    (tmp_path / name).write_text("not a mesh")
    with pytest.raises(InputError, match=f"{name}: is not a readable mesh"):
        read_cad(tmp_path).checked()


def test_a_mesh_over_the_limit_is_refused_from_its_header(tmp_path):
    with (tmp_path / "huge.stl").open("wb") as file:
        file.write(bytes(80) + (20_000_000).to_bytes(4, "little"))
        file.truncate(84 + 50 * 20_000_000)
    with pytest.raises(InputError, match="over the limit of 10,000,000 triangles"):
        read_cad(tmp_path)
