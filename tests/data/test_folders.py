import errno

import pytest
from cad2real.data import InputError
from cad2real.data.folders import STAMP, is_fresh, staged, work_folder, write_stamp


def write(out, key, name="a.txt", inputs=()):
    with staged(out, "test", key, inputs) as partial:
        (partial / name).write_text(key)


def test_a_result_is_fresh_for_its_own_key_alone_and_is_replaced_whole(tmp_path):
    write(tmp_path, "one")
    assert (is_fresh(tmp_path, "one"), is_fresh(tmp_path, "two")) == (True, False)
    write(tmp_path, "two", "b.txt")
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["b.txt"]
    (tmp_path / "b.txt").unlink()
    assert not is_fresh(tmp_path, "two")


def test_a_failed_stage_leaves_the_earlier_result(tmp_path):
    write(tmp_path, "one")
    with pytest.raises(FileNotFoundError):
        write(tmp_path, "two", "missing/a.txt")
    assert is_fresh(tmp_path, "one")


@pytest.mark.parametrize("earlier", [None, "a.txt", "b.txt"])
def test_what_a_user_put_there_is_never_replaced(tmp_path, earlier):
    if earlier:
        write(tmp_path, "one", earlier)
    (tmp_path / "a.txt").write_text("own")
    with pytest.raises(InputError, match=r"other things|added or edited"):
        write(tmp_path, "two")
    assert (tmp_path / "a.txt").read_text() == "own"


def test_an_edit_of_xml_that_keeps_its_size_is_noticed(tmp_path):
    write(tmp_path, "one", "a.xml")
    (tmp_path / "a.xml").write_text("own")
    with pytest.raises(InputError, match="added or edited"):
        write(tmp_path, "two")


def test_xml_that_an_earlier_release_stamped_by_its_size_is_still_fresh(tmp_path):
    (tmp_path / "a.xml").write_text("one")
    write_stamp(tmp_path, "test", key="one", files={"a.xml": "3"})
    assert is_fresh(tmp_path, "one")
    write(tmp_path, "two")


def test_nothing_is_written_in_an_input_even_through_a_link(tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "photos")
    with pytest.raises(InputError, match="lies in the input"):
        write(tmp_path / "link/out", "one", inputs=[tmp_path / "photos"])
    assert not list((tmp_path / "photos").iterdir())


def test_a_second_user_of_a_folder_is_refused(tmp_path):
    with work_folder(tmp_path, "test"), pytest.raises(InputError, match="Another cad2real"):
        write(tmp_path, "one")


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / STAMP).write_text('{"format": 99, "kind": "test"}')
    with pytest.raises(InputError, match="newer cad2real"):
        write(tmp_path, "one")


def test_a_full_disk_is_named_by_the_folder_that_was_being_written(tmp_path):
    with pytest.raises(OSError, match=f"Free some.*{tmp_path}"), staged(tmp_path, "test", "one"):
        raise OSError(errno.ENOSPC, "No space left on device")
