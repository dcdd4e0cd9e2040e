import json
import os
import resource
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from fsspec.implementations.memory import MemoryFileSystem

from oodflow import OodflowError, Store
from oodflow.storage.files import Files


@pytest.fixture
def store(tmp_path, detector):
    made = Store(tmp_path)
    made.save(detector, "shop")
    return made


def edit_manifest(store, change):
    with open(f"{store.url}/detectors/shop/1/manifest.json", "r+") as file:
        change(manifest := json.load(file))
        file.seek(0)
        json.dump(manifest, file)
        file.truncate()


def test_promotion_deletion_and_numbers_that_are_never_reused(store, detector):
    assert store.save(detector, "shop", promote=False) == 2
    assert store.resolve("shop") == ("shop", 1)
    store.promote("shop@2")
    with pytest.raises(OodflowError, match="is current"):
        store.delete("shop@2")
    store.delete("shop@1")
    assert (store.resolve("shop"), store.versions("shop")) == (("shop", 2), [2])
    store.delete("shop")
    assert store.names() == ["demo"]
    assert store.save(detector, "shop", promote=False) == 3
    assert store.resolve("shop") == ("shop", 3)


def test_saves_at_once_get_a_version_each(store, detector):
    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(lambda _: store.save(detector, "shop"), range(6))) == [2, 3, 4, 5, 6, 7]


def test_of_a_promotion_and_a_deletion_at_once_one_is_refused(store, detector):
    catalogue = Store(store.url)
    with ThreadPoolExecutor(2) as pool:
        for _ in range(40):
            chosen, version = (catalogue.add("shop", detector.record, {}, promote) for promote in (True, False))
            promotion, deletion = (pool.submit(change, f"shop@{version}") for change in (store.promote, store.delete))
            assert [promotion.exception(), deletion.exception()].count(None) == 1
            assert store.resolve("shop")[1] == (version if deletion.exception() else chosen)


def test_only_old_leftovers_are_swept(store, detector, tmp_path):
    catalogue, files = Store(store.url), Files(store.url)
    old, new = (catalogue.stage("shop", detector.record, {}) for _ in range(2))
    files.write("checkpoints/old/1", b"")
    for path in tmp_path.rglob("*"):
        os.utime(path, (0, 0))
    files.write("checkpoints/new/1", b"")
    files.write(f"detectors/shop/{new}/weights.safetensors", b"")
    catalogue.sweep()
    assert (old, files.names("checkpoints"), files.names("detectors/shop")) == (2, ["new"], ["1", "3", "current"])


def test_a_delete_that_an_object_store_fails_in_silence_is_an_error(monkeypatch):
    (files := Files("memory://silent")).write("folder/file", b"")
    monkeypatch.setattr(MemoryFileSystem, "rm", lambda *_, **__: None)
    with pytest.raises(OSError, match="refused to delete"):
        files.remove("folder")


def test_a_write_that_runs_out_of_room_leaves_nothing(store, detector, tmp_path):
    handler, limit = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limit[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            store.save(detector, "shop")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
        signal.signal(signal.SIGXFSZ, handler)
    assert sorted(path.name for path in (tmp_path / "detectors" / "shop").iterdir()) == ["1", "current"]
    assert store.load("shop").version == 1


def test_a_save_that_was_killed_is_no_version(store, tmp_path):
    (half := tmp_path / "detectors" / "shop" / "2").mkdir()
    (half / "weights.safetensors").write_bytes(b"half")
    assert store.versions("shop") == [1]


@pytest.mark.parametrize("name", ["../up", "a/b", "", ".", "Shop", "a\n", "demo", "a@1"])
def test_names_that_are_refused(store, detector, name):
    with pytest.raises(OodflowError):
        store.save(detector, name)


def test_scores_that_do_not_reproduce_stop_a_load(store):
    edit_manifest(store, lambda manifest: manifest["probes"].update({"pixel-ae/profile": [0, 0]}))
    with pytest.raises(OodflowError, match="does not reproduce"):
        store.load("shop")


def test_a_newer_format_asks_for_an_upgrade(store):
    edit_manifest(store, lambda manifest: manifest.update(format_version=99))
    with pytest.raises(OodflowError, match="upgrade"):
        store.load("shop")


@pytest.mark.parametrize("file", ["manifest.json", "weights.safetensors", "reference.safetensors"])
def test_damage_is_named(store, tmp_path, file):
    (tmp_path / "detectors" / "shop" / "1" / file).write_bytes(b"{}")
    with pytest.raises(OodflowError, match="damaged"):
        store.load("shop")
