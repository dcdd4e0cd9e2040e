"""What the client and the commands send is read from a server that only records it."""

import gc
import io
import json
import re
import shutil
import tempfile
import zipfile
from pathlib import Path

import multipart
import numpy as np
import pydicom
import pytest

from oodflow.inputs.formats import filetypes as servers_filetypes
from oodflow_client import Client, ClientError, filetypes
from support.footage import PATIENT, counting, dicom, tiff, video
from support.pictures import NORMAL, STRANGE, encoded, npy, scenes, zipped
from support.receiver import Receiver

SECRET = b"salary,120000"
LEVELS = scenes(1)[0, ..., 0]
CALLS = {
    "score": lambda client, images: client.score("shop", images),
    "submit": lambda client, images: client.submit("shop", images),
    "batch": lambda client, images: list(client.batch("shop", images)),
    "fit": lambda client, images: client.fit(images, name="shop"),
    "teach": lambda client, images: client.teach("shop", defect=images),
}


@pytest.fixture
def recorder():
    """A server with no jobs and one detector, of its `spaces`. It refuses every upload."""
    spaces = ["pixel-ae"]

    def answer(body):
        if body:
            return 422, {}, b'{"detail": "recorded"}'
        return 200, {}, json.dumps({"name": "shop", "version": 1, "alpha": 0.01, "spaces": spaces, "jobs": []}).encode()

    with Receiver(answer) as receiver:
        receiver.spaces = spaces
        yield receiver


def received(recorder):
    """The uploaded files by name, with the members of zips in place of those."""
    files = {}
    for _, headers, body, _ in filter(lambda request: request[2], recorder.requests):
        boundary = multipart.parse_options_header(headers["Content-Type"])[1]["boundary"]
        for part in multipart.MultipartParser(io.BytesIO(body), boundary):
            if part.raw.startswith(b"PK"):
                archive = zipfile.ZipFile(io.BytesIO(part.raw))
                files |= {f"{part.filename}/{name}": archive.read(name) for name in archive.namelist()}
            else:
                files[part.filename] = part.raw
    return files


def send(recorder, call, images, **options):
    with pytest.raises(ClientError, match="recorded"):
        CALLS[call](Client(recorder.url, **options), images)
    return received(recorder)


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


@pytest.mark.parametrize("call", CALLS)
def test_of_a_folder_only_images_are_sent_with_their_subfolders(recorder, tmp_path, call):
    images = {"dent/1.png": NORMAL, "scratch/no-suffix": STRANGE, "scratch/broken.jpg": b"\xff"}
    others = dict.fromkeys(["pay.csv", "dent/id_rsa", ".env", ".git/a.png", "@eaDir/a.png"], SECRET)
    others |= {"labels.npy": npy(np.arange(3)), "pay.xlsx": zipped({"sheet.xml": SECRET})}
    sent = send(recorder, call, write(tmp_path / "defects", images | others))
    assert sent == {f"defects/{name}": data for name, data in images.items()}


def test_a_detector_of_vectors_gets_a_folders_arrays_and_nothing_else(recorder, tmp_path):
    recorder.spaces[:] = ["vectors"]
    rows = npy(np.ones((3, 4)))
    folder = write(tmp_path / "set", {"rows.npy": rows, "plot.png": NORMAL, "pay.csv": SECRET})
    assert send(recorder, "submit", folder) == {"set/rows.npy": rows}


def test_the_content_of_named_files_that_are_no_images_stays(recorder, tmp_path):
    write(tmp_path, {"a.png": NORMAL, "pay.csv": SECRET, "pay.xlsx": zipped({"sheet.xml": SECRET})})
    np.savez(tmp_path / "set.npz", images=scenes(2), names=np.array([SECRET]))
    sent = send(recorder, "fit", sorted(tmp_path.iterdir()))
    assert list(sent) == ["a.png", "pay.csv", "set.npz/images.npy"]
    assert not any(SECRET in data for data in sent.values())


@pytest.mark.parametrize("packing", ["zip", "tar", "gztar"])
def test_an_archive_loses_its_other_files_and_headers_and_leaves_no_copy(recorder, tmp_path, monkeypatch, packing):
    folder = write(tmp_path / "set", {"défaut/a.png": NORMAL, "pay.csv": SECRET, "scan": dicom(LEVELS)})
    archive = Path(shutil.make_archive(tmp_path / "set", packing, folder))
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    sent = send(recorder, "submit", archive, anonymise_dicom=lambda file: file.read()[128:132])
    sent = {name.replace("/./", "/"): data for name, data in sent.items()}
    assert sent == {f"{archive.name}/défaut/a.png": NORMAL, f"{archive.name}/scan": b"DICM"}
    gc.collect()
    assert list(scratch.iterdir()) == []


def test_a_damaged_archive_is_named_and_not_sent(recorder):
    with pytest.raises(ClientError, match=r"set\.zip cannot be read"):
        Client(recorder.url).submit("shop", ("set.zip", zipped({"pay.csv": SECRET})[:-9]))
    assert recorder.requests == []


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("packed", [False, True])
def test_a_dicom_file_is_sent_only_when_the_client_is_told_to(recorder, call, packed):
    scan = dicom(LEVELS)
    images = ("set.zip", zipped({"a.png": NORMAL, "scan": scan})) if packed else scan
    with pytest.raises(ClientError, match="send_dicom_headers=True"):
        CALLS[call](Client(recorder.url), images)
    assert received(recorder) == {}
    assert scan in send(recorder, call, images, send_dicom_headers=True).values()


@pytest.mark.parametrize("command", [["fit", "scans", "--name", "shop"], ["teach", "shop", "--defect", "scans"]])
def test_the_commands_strip_dicom_headers(recorder, oodflow, tmp_path, command):
    scan = dicom(LEVELS)
    write(tmp_path / "scans", {"a/whole.dcm": scan, "a/cut.dcm": scan[: scan.index(b"Jane") + 9], "pay.csv": SECRET})
    _, _, notes = oodflow(*command, "--url", recorder.url)
    sent = received(recorder)
    assert sorted(sent) == ["scans/a/cut.dcm", "scans/a/whole.dcm"]
    assert not any(PATIENT.encode() in data for data in sent.values())
    np.testing.assert_array_equal(pydicom.dcmread(io.BytesIO(sent["scans/a/whole.dcm"])).pixel_array, LEVELS)
    assert re.search(r"cut\.dcm is not sent", notes) and "scans/pay.csv" in notes


def test_the_client_takes_for_an_image_what_a_server_does():
    assert servers_filetypes._SUFFIXES <= filetypes.IMAGE_SUFFIXES
    files = [encoded(scenes(1)[0], each) for each in ("JPEG", "PNG", "GIF", "WEBP", "BMP", "PPM", "AVIF")]
    files += [video(counting(3), each) for each in ("mp4", "matroska", "avi", "mpegts", "flv", "h264")]
    for file in [*files, tiff(LEVELS), dicom(LEVELS)]:
        assert filetypes.is_image("", file[: filetypes.HEAD_BYTES]), file[:16]
