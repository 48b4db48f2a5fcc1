import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from dualarray.backends import cache
from tests.processes import python

PROGRAM = """
import dualarray as xp
from dualarray.backends.cache import counts
assert xp.sum(xp.exp(xp.zeros(100_000))) == 100_000
print(counts["compiled"], counts["loaded"])
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("DUALARRAY_CACHE_DIR", str(tmp_path))
    return tmp_path


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def builds(source="source", toolchain="toolchain"):
    calls = []
    assert (
        cache.compiled(source, toolchain, lambda text: calls.append(text) or text.encode()) == source.encode()
    )
    return bool(calls)


def test_a_second_process_compiles_nothing(folder):
    assert [python(PROGRAM), python(PROGRAM)] == ["3 0", "0 3"]  # the runtime, the sum, and its totals


def test_the_key_has_the_source_and_the_toolchain(folder):
    assert [builds(), builds(), builds("other"), builds(toolchain="other")] == [True, False, True, True]


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?"])
def test_a_damaged_file_is_replaced(folder, damage):
    builds()
    (path,) = files(folder)
    path.write_bytes(damage(path.read_bytes()))
    assert [builds(), builds()] == [True, False]


def test_a_folder_that_cannot_be_made_is_done_without(folder):
    (folder / "kernels").write_text("in the way")
    assert [builds(), builds()] == [True, True]


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="needs POSIX permissions")
def test_a_folder_that_others_can_write_is_not_trusted(folder):
    builds()
    assert (folder / "kernels").stat().st_mode & 0o777 == 0o700
    (folder / "kernels").chmod(0o777)
    assert builds()


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="needs POSIX permissions")
def test_all_that_it_makes_is_private_and_only_that_is_read(folder, monkeypatch):
    monkeypatch.setenv("DUALARRAY_CACHE_DIR", str(folder / "new"))
    builds()
    assert not any(path.stat().st_mode & 0o077 for path in folder.rglob("*"))
    files(folder)[0].chmod(0o666)
    assert [builds(), builds()] == [True, False]


def test_the_key_has_the_version(folder, monkeypatch):
    builds()
    monkeypatch.setattr(cache, "__version__", "another")
    assert builds()


def test_a_file_under_another_name_is_not_taken(folder):
    builds()
    builds("other")
    first, second = files(folder)
    contents = first.read_bytes(), second.read_bytes()
    second.write_bytes(contents[0])
    first.write_bytes(contents[1])
    assert [builds(), builds("other")] == [True, True]


@pytest.mark.parametrize("failing", ["touch", "write_bytes", "replace"])
def test_a_full_or_read_only_disk_leaves_no_file(folder, failing, monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError("no room")

    monkeypatch.setattr(type(folder), failing, refuse)
    assert [builds(), builds(), files(folder)] == [True, True, []]


def test_writers_that_race_and_evict_each_other(folder, monkeypatch):
    monkeypatch.setattr(cache, "_FOLDERS", 1)
    monkeypatch.setattr(cache, "_FILES_PER_FOLDER", 3)
    with ThreadPoolExecutor(4) as threads:
        assert sum(threads.map(builds, [str(number // 4 % 5) * 10_000 for number in range(400)])) >= 5


def test_it_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("DUALARRAY_CACHE_DIR", "")
    assert [builds(), builds()] == [True, True]


def test_a_file_that_is_read_stays(folder, monkeypatch):
    monkeypatch.setattr(cache, "_FOLDERS", 1)
    for number in range(cache._FILES_PER_FOLDER):
        builds(str(number))
    for path in files(folder):
        os.utime(path, (0, 1 - path.read_bytes().endswith(b"10")))
    assert [builds("10"), builds("new"), builds("10")] == [False, True, False]


def test_the_folder_is_bounded(folder, monkeypatch):
    monkeypatch.setattr(cache, "_FOLDERS", 2)
    for number in range(150):
        builds(str(number))
    assert len(files(folder)) == 2 * cache._FILES_PER_FOLDER
