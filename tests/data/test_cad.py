import zipfile

import numpy as np
import pytest
import trimesh
from cad2real.data import InputError, read_cad
from cad2real.data.formats.cad import cad_key
from cad2real.launch.stages.inspection import inspect
from PIL import Image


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


@pytest.mark.parametrize(
    ("odd", "scale", "unit"), [("b.stl", 0.001, "m"), ("b.stl", 1 / 25.4, "in"), ("b.glb", 1, "mm")]
)
def test_mixed_units_are_pointed_out_with_the_flag_that_settles_them(tmp_path, odd, scale, unit):
    trimesh.creation.box((60, 20, 10)).export(tmp_path / "a.stl")
    trimesh.creation.box((20, 20, 2)).apply_scale(scale).export(tmp_path / odd)
    assert f"--units={odd}={unit} would make it 20 mm" in str(*read_cad(tmp_path).problems)
    settled = read_cad(tmp_path, f"{odd}={unit}")
    assert (settled.problems, settled.parts[1].extents.tolist()) == ((), pytest.approx([20, 20, 2]))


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


BLOCK = trimesh.creation.box((40, 20, 10))
BINARY, TEXT = BLOCK.export(file_type="stl"), BLOCK.export(file_type="stl_ascii").encode()
RED = (220, 20, 20)


@pytest.mark.parametrize(
    "content",
    [
        BINARY[:80] + bytes(4) + BINARY[84:],
        BINARY + b"\r\n",
        b"solid".ljust(80) + BINARY[80:] + bytes(100),
        TEXT.replace(b"endsolid", b"end solid"),
        TEXT.upper().replace(b"\n", b"\r").replace(b".", b","),
    ],
    ids=["no count", "trailing bytes", "solid and padded", "end solid", "upper case and commas"],
)
def test_an_stl_with_a_writers_slip_is_read(tmp_path, content):
    (tmp_path / "a.stl").write_bytes(content)
    (part,) = read_cad(tmp_path).checked().parts
    assert (part.extents.tolist(), len(part.faces)) == ([40, 20, 10], 12)


@pytest.mark.parametrize("content", [BINARY[:-60], TEXT + b"\n" + TEXT[:700]], ids=["binary", "second solid"])
def test_an_stl_that_is_cut_short_is_refused(tmp_path, content):
    (tmp_path / "a.stl").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.stl: .*cut short"):
        read_cad(tmp_path)


def textured(folder, reference, texture):
    folder.mkdir(exist_ok=True)
    corners = "v 0 0 0\nv 9 0 0\nv 0 9 0\nvt .5 .5\n"
    (folder / "a.obj").write_text(f"mtllib a.mtl\n{corners}usemtl m\nf 1/1 2/1 3/1\n")
    (folder / "a.mtl").write_text(f"newmtl m\nKd .8 .8 .8\nmap_Kd {reference}\n")
    (folder / texture).parent.mkdir(exist_ok=True)
    Image.new("RGB", (4, 4), RED).save(folder / texture)


@pytest.mark.parametrize(
    ("reference", "texture"),
    [
        ("maps\\t.png", "maps/t.png"),
        ("C:\\scans\\t.png", "t.png"),
        ("-s 1 1 1 -bm 0.5 my t.png", "my t.png"),
        ("Maps/T.PNG", "maps/t.png"),
        ("../maps/t.bmp", "../maps/t.bmp"),
    ],
)
def test_a_texture_is_found_and_is_in_the_key(tmp_path, reference, texture):
    textured(tmp_path / "part", reference, texture)
    catalogue, key = read_cad(tmp_path), cad_key(tmp_path)
    assert (catalogue.problems, (catalogue.parts[0].colours * 255).round().tolist()) == ((), [list(RED)])
    Image.new("RGB", (4, 4), "blue").save(tmp_path / "part" / texture)
    assert cad_key(tmp_path) != key


@pytest.mark.parametrize("lost", ["t.png", "a.mtl"])
def test_a_missing_material_or_texture_is_named(tmp_path, lost):
    textured(tmp_path, "t.png", "t.png")
    (tmp_path / lost).unlink()
    assert f"a.obj: refers to {lost}, which is missing" in str(read_cad(tmp_path).problems[0])


def test_a_texture_outside_the_cad_folder_is_not_opened(tmp_path):
    textured(tmp_path / "cad", "../t.png", "../t.png")
    assert read_cad(tmp_path / "cad").parts[0].colours is None


def test_a_plys_texture_is_in_the_key(tmp_path):
    (tmp_path / "a.ply").write_text("ply\nformat ascii 1.0\ncomment TextureFile t.png\nend_header\n")
    keys = set()
    for colour in ("red", "blue"):
        Image.new("RGB", (4, 4), colour).save(tmp_path / "t.png")
        keys.add(cad_key(tmp_path))
    assert len(keys) == 2


@pytest.mark.parametrize(("name", "options"), [("a.glb", {"extension_draco": True}), ("a.gltf", {})])
def test_gltf_is_read_compressed_or_with_its_buffers_beside_it(tmp_path, name, options):
    trimesh.Scene(BLOCK.copy().apply_scale(0.001)).export(tmp_path / name, **options)
    catalogue = read_cad(tmp_path)
    assert (catalogue.problems, catalogue.parts[0].extents.tolist()) == ((), pytest.approx([40, 20, 10], abs=0.05))


def test_a_3mf_has_the_colours_of_its_objects_and_triangles(tmp_path):
    model = """<model xmlns="http://schemas.microsoft.com/3dmanufacturing/core/2015/02" xmlns:m="materials"><resources>
        <basematerials id="1"><base displaycolor="#000000"/><base displaycolor="#FF0000FF"/></basematerials>
        <m:colorgroup id="2"><m:color color="#0000FF"/></m:colorgroup>
        <object id="3" pid="1" pindex="1"><mesh>
        <vertices><vertex x="0" y="0" z="0"/><vertex x="9" y="0" z="0"/><vertex x="0" y="9" z="0"/></vertices>
        <triangles><triangle v1="0" v2="1" v3="2"/><triangle v1="2" v2="1" v3="0" pid="2" p1="0"/></triangles>
        </mesh></object></resources><build><item objectid="3"/></build></model>"""
    with zipfile.ZipFile(tmp_path / "a.3mf", "w") as archive:
        archive.writestr("3D/3dmodel.model", model)
    assert read_cad(tmp_path).parts[0].colours.tolist() == [[1, 0, 0], [0, 0, 1]]


def test_a_folder_named_after_a_format_is_no_class_and_unread_files_are_named(tmp_path):
    for name in ("STL/block.stl", "STL/bolt.stl", "STL files/pin/long.stl"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        BLOCK.export(tmp_path / name)
    for name in ("nut.igs", "pin.SLDPRT", "README.md"):
        (tmp_path / name).write_text("?")
    catalogue = read_cad(tmp_path)
    assert catalogue.classes == ("block", "bolt", "pin")
    assert [problem.where for problem in catalogue.problems] == [
        str(tmp_path / "nut.igs"),
        str(tmp_path / "pin.SLDPRT"),
    ]


def test_the_sheet_of_a_cad_folder_shows_each_part(cad, tmp_path):
    count = len(inspect(cad, sheet=tmp_path / "sheet.png")["parts"])
    sheet = np.array(Image.open(tmp_path / "sheet.png").convert("L"))
    tiles = [
        sheet[top : top + 244, left : left + 244]
        for top in range(0, len(sheet), 244)
        for left in range(0, sheet.shape[1], 244)
    ]
    assert sum((tile < 170).mean() > 0.03 for tile in tiles) == count
