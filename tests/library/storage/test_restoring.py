"""A stored version is never lost, written again or mistaken for another, whatever fails or is restored."""

import hashlib
import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

from oodflow import Detector, OodflowError, Store
from oodflow.storage.files import Files
from oodflow_worker.jobs.records import Outcome, Submission
from oodflow_worker.jobs.store import JobStore, new_id
from support.pictures import scenes


@pytest.fixture
def store(tmp_path, detector):
    made = Store(tmp_path / "store")
    made.add("shop", detector.record, detector.weights(), promote=True)
    return made


def batch(store):
    return Submission(id=new_id(), request_id="-", detector="shop", version=1, alpha=0.01, chunks=[1])


def test_no_state_lives_in_an_empty_file(store, tmp_path):
    JobStore(store.url).submit(batch(store), "key")
    assert [path for path in tmp_path.rglob("*") if path.is_file() and not path.stat().st_size] == []


def test_a_copy_without_claims_and_index_loses_no_version_and_no_job(store, demo, tmp_path):
    job = JobStore(store.url).submit(batch(store), None)
    for folder in ("detectors", "jobs"):
        shutil.copytree(tmp_path / "store" / folder, tmp_path / "copy" / folder)
    copy = Store(tmp_path / "copy")
    assert copy.add("shop", demo.record, {}, promote=False) == 2
    assert copy.open("shop@1").key == store.open("shop@1").key

    jobs = JobStore(copy.url)
    jobs.sweep(3600)
    assert [each.id for each in jobs.unfinished()] == [job]


def test_a_number_that_a_restore_gives_to_another_version_is_read_again(store, detector, demo, tmp_path):
    shutil.copytree(tmp_path / "store", tmp_path / "backup")
    store.add("shop", detector.record, {}, promote=True)
    before = store.open("shop")
    shutil.rmtree(tmp_path / "store")
    shutil.copytree(tmp_path / "backup", tmp_path / "store")
    store.add("shop", demo.record, {}, promote=True)
    after = store.open("shop")
    assert (before.version, after.version) == (2, 2)
    assert after.record.manifest.created == demo.manifest.created
    assert after.key != before.key


@pytest.mark.parametrize("deleting", [False, True])
def test_current_names_a_whole_version_whichever_write_fails(detector, tmp_path, monkeypatch, deleting):
    """Each change to a file fails in turn, after it has taken effect, as when an answer is lost."""
    left = [0]

    def failing(change):
        def run(self, path, *arguments):
            change(self, path, *arguments)
            left[0] -= 1
            if left[0] == 0:
                raise OSError("the answer was lost")

        return run

    monkeypatch.setattr(Files, "write", failing(Files.write))
    monkeypatch.setattr(Files, "remove", failing(Files.remove))
    for step in range(1, 100):
        store = Store(tmp_path / str(step))
        left[0] = 0
        store.add("shop", detector.record, {}, promote=True)
        left[0] = step
        try:
            store.delete("shop") if deleting else store.add("shop", detector.record, {}, promote=True)
        except OSError:
            assert store.current("shop") in (store.versions("shop") + [None] * deleting)
        else:
            break
    assert 4 < step < 99


def test_a_conditional_write_whose_answer_is_lost_is_still_ones_own(store, detector, monkeypatch):
    put = Files._put

    def retried(self, path, data, exclusive):
        put(self, path, data, exclusive)
        put(self, path, data, exclusive)

    monkeypatch.setattr(Files, "_put", retried)
    jobs = JobStore(store.url)
    first = batch(store)
    assert jobs.submit(first, "key") == jobs.submit(batch(store), "key") == first.id
    assert jobs.ids() == [first.id]
    assert [jobs.keep_version(first.id, version) for version in (7, 8)] == [True, False]
    assert store.add("shop", detector.record, {}, promote=True) == 2


def test_python_and_the_command_keep_a_version_that_a_job_needs(store, oodflow):
    jobs = JobStore(store.url)
    job = jobs.submit(batch(store), None)
    for target in ("shop", "shop@1"):
        with pytest.raises(OodflowError, match=f"job {job} is using shop@1"):
            store.delete(target)
    assert job in oodflow("delete", "shop", "--store", store.url)[2]
    jobs.finish(job, Outcome(status="cancelled"))
    store.delete("shop")
    assert store.versions("shop") == []


def test_a_version_becomes_current_only_if_its_base_still_is(store, caplog):
    base = store.load("shop", device="cpu")
    first = base.teach(alpha=0.05)
    second = base.teach(alpha=0.1).teach(alpha=0.2)
    calibrated = base.calibrate(scenes(50, seed=3))
    assert [store.save(each, "shop") for each in (first, second, calibrated)] == [2, 3, 4]
    assert store.current("shop") == 2
    assert "shop@3 is saved but is not current, since it was made from shop@1" in caplog.text
    assert store.save(first.teach(alpha=0.1), "shop") == store.current("shop") == 5


def _without(key):
    return lambda parts: {name: each for name, each in parts.items() if name != key}


def _with(key, data):
    return lambda parts: parts | {key: np.frombuffer(data, np.uint8)}


def _only_the_records(parts):
    return {name: each for name, each in parts.items() if name.startswith("bundle.")}


def _flattened(parts):
    return {name: each.ravel()[:1].copy() for name, each in parts.items()} | _only_the_records(parts)


def _without_settings(parts):
    manifest = json.loads(parts["bundle.manifest"].tobytes())
    manifest["spaces"][0]["settings"] = {"shape": "square"}
    return _with("bundle.manifest", json.dumps(manifest).encode())(parts)


def test_a_malformed_file_with_a_valid_checksum_is_a_clear_error(detector, tmp_path):
    whole = detector.packed()
    parts = safetensors.numpy.load(whole[44:])
    changes = [_only_the_records, _flattened, _without_settings]
    changes += [_without(f"bundle.{part}") for part in ("about", "manifest", "reference")]
    changes += [_with(f"bundle.{part}", data) for part in ("about", "manifest", "reference") for data in (b"[]", b"{")]
    changes += [_with("bundle.about", b'{"name": 3, "version": "x"}')]
    for body in [b"", b"no tensors", *(safetensors.numpy.save(change(parts)) for change in changes)]:
        (tmp_path / "bad.oodflow").write_bytes(whole[:12] + hashlib.sha256(body).digest() + body)
        with pytest.raises(OodflowError, match=r"bad\.oodflow are damaged"):
            Detector.load(tmp_path / "bad.oodflow", device="cpu")
