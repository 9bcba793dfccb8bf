import logging
import os
import threading

import pytest

from pyhook._process import disk_cache as _disk_cache


@pytest.fixture
def cache(tmp_path, monkeypatch):
    folder = tmp_path / "cache"
    monkeypatch.setenv("PYHOOK_CACHE_DIR", str(folder))
    return folder


def test_a_payload_is_found_by_its_key_only(cache):
    _disk_cache.store("key", b"payload")
    assert _disk_cache.load("key") == b"payload"
    assert _disk_cache.load(b"key") == b"payload"
    assert _disk_cache.load("other") is None


def test_the_folder_and_its_files_are_private(cache):
    _disk_cache.store("key", b"payload")
    assert [path.stat().st_mode & 0o077 for path in (cache, *cache.iterdir())] == [0, 0]


def test_another_users_file_is_not_loaded(cache, monkeypatch):
    _disk_cache.store("key", b"payload")
    monkeypatch.setattr(os, "geteuid", lambda: cache.stat().st_uid + 1)
    assert _disk_cache.load("key") is None


def test_the_default_folder_follows_xdg(tmp_path, monkeypatch):
    monkeypatch.delenv("PYHOOK_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert _disk_cache.folder() == tmp_path / "pyhook"


@pytest.mark.parametrize("setting", ["relative/folder", ""])
def test_a_relative_xdg_folder_is_ignored(tmp_path, monkeypatch, setting):
    monkeypatch.delenv("PYHOOK_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", setting)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert _disk_cache.folder() == tmp_path / ".cache/pyhook"


def test_off_reads_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYHOOK_CACHE_DIR", "off")
    _disk_cache.store("key", b"payload")
    assert _disk_cache.load("key") is None
    assert list(tmp_path.iterdir()) == []


def test_any_flipped_byte_or_cut_is_noticed(cache):
    _disk_cache.store("key", b"payload")
    (path,) = cache.iterdir()
    whole = path.read_bytes()
    for at in range(len(whole)):
        for damaged in (
            whole[:at],
            whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :],
        ):
            path.write_bytes(damaged)
            assert _disk_cache.load("key") is None
    _disk_cache.store("key", b"again")
    assert _disk_cache.load("key") == b"again"


def test_a_file_under_another_keys_name_is_not_loaded(cache):
    _disk_cache.store("first", b"1")
    (first,) = cache.iterdir()
    _disk_cache.store("second", b"2")
    (second,) = set(cache.iterdir()) - {first}
    first.replace(second)
    assert _disk_cache.load("second") is None


def test_the_least_recently_used_files_go_first(cache, monkeypatch):
    monkeypatch.setattr(_disk_cache, "MAX_BYTES", 3500)
    for key in "abc":
        _disk_cache.store(key, bytes(1000))
    for path in cache.iterdir():
        os.utime(path, (1, 1))
    (cache / "notes.txt").write_bytes(bytes(5000))
    _disk_cache.load("a")
    _disk_cache.load("c")
    _disk_cache.store("d", bytes(1000))
    _disk_cache.store("e", bytes(4000))
    assert [key for key in "abcde" if _disk_cache.load(key)] == ["a", "c", "d"]
    assert (cache / "notes.txt").exists()


def test_what_a_killed_writer_left_is_removed_once_it_is_old(cache):
    cache.mkdir()
    old, recent = cache / "a.pyhook-partial", cache / "b.pyhook-partial"
    old.touch()
    recent.touch()
    os.utime(old, (1, 1))
    _disk_cache.store("key", b"payload")
    assert (old.exists(), recent.exists()) == (False, True)


def test_readers_never_see_half_a_write(cache):
    payloads = [bytes([n]) * 100_000 for n in range(4)]
    _disk_cache.store("key", payloads[0])
    whole = []

    def write_and_read(payload):
        for _ in range(20):
            _disk_cache.store("key", payload)
            whole.append(_disk_cache.load("key") in payloads)

    threads = [threading.Thread(target=write_and_read, args=(p,)) for p in payloads]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert whole == [True] * 80


def test_an_unusable_folder_gets_one_warning(cache, caplog):
    cache.write_text("a file is in the way")
    with caplog.at_level(logging.WARNING, logger="pyhook"):
        _disk_cache.store("a", b"1")
        _disk_cache.store("b", b"2")
    assert _disk_cache.load("a") is None
    assert ["PYHOOK_CACHE_DIR" in message for message in caplog.messages] == [True]
