import csv
import gzip
import io
import os
import shutil
import struct
import tarfile
import zipfile

import numpy as np
import pytest
import torch
from PIL import Image

from oodflow.errors import InputError, LimitError
from oodflow.inputs.data import Data
from oodflow.inputs.decode import decode
from oodflow.inputs.sources import zips
from oodflow.inputs.sources.reader import Reader
from oodflow.result_files import csv_lines
from support.pictures import encoded, npy, scenes, zip_bomb, zipped

IMAGES = scenes(5)
PNG = encoded(IMAGES[0])


def read(images):
    data, found = Data(images), {}
    for item in data:
        try:
            found[item.name] = decode(item.read(), data.limits).overview
        except InputError as error:
            found[item.name] = str(error)
    return found, data.skipped


@pytest.mark.parametrize("packing", [None, "zip", "tar", "gztar"])
def test_other_files_are_counted_and_a_broken_image_is_an_error(tmp_path, packing):
    good = ["A.PNG", "no-extension", "wrong.txt", "sub/фото 写真.jpg"]
    files = dict.fromkeys([*good, ".DS_Store", "__MACOSX/._A.PNG"], PNG)
    files |= {"Thumbs.db": b"\xd0\xcf", "labels.csv": b"BMW,1\n", "P1.txt": b"P1 is fine", "cut.png": PNG[:99]}
    for name, data in files.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(data)
    source = shutil.make_archive(tmp_path / "packed", packing, tmp_path / "in") if packing else tmp_path / "in"

    found, skipped = read(source)
    assert skipped == 5
    assert "truncated" in found.pop(f"{source}/cut.png")
    assert sorted(found) == sorted(f"{source}/{name}" for name in good)
    assert all(np.array_equal(frame, IMAGES[0]) for frame in found.values())


def npz(**arrays):
    np.savez_compressed(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


IDX = b"\0\0\x08\x04" + struct.pack(">4I", *IMAGES.shape) + IMAGES.tobytes()
STACKS = {
    "npy": npy(IMAGES),
    "channels-first-floats": npy(IMAGES.transpose(0, 3, 1, 2) / np.float32(255)),
    "fortran": npy(np.asfortranarray(IMAGES)),
    "npz": npz(labels=np.arange(5), images=IMAGES),
    "idx": IDX,
    "idx-gz": gzip.compress(IDX),
}


@pytest.mark.parametrize("kind", STACKS)
def test_array_files_give_named_rows(tmp_path, kind):
    (path := tmp_path / "rows").write_bytes(STACKS[kind])
    found, _ = read(path)
    assert list(found) == [f"{path}#{row}" for row in range(5)]
    assert np.array_equal(list(found.values()), IMAGES)


def test_objects_in_memory_mix_freely():
    found, _ = read([PNG, Image.fromarray(IMAGES[1]), IMAGES[2], torch.tensor(IMAGES[3:]).permute(0, 3, 1, 2) / 255])
    assert list(found) == ["#0", "#1", "#2", "#3", "#4"]
    assert np.array_equal(list(found.values()), IMAGES)


def tarred(*headers):
    return b"".join(header.tobuf(tarfile.GNU_FORMAT) for header in headers)


def npy_header(text):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text


LONG_NAME = tarfile.TarInfo("a")
LONG_NAME.type, LONG_NAME.size = tarfile.GNUTYPE_LONGNAME, 2**32
BAD = {
    "truncated header": tarred(tarfile.TarInfo("a"), tarfile.TarInfo("b"))[:700],
    "bad checksum": tarred(tarfile.TarInfo("a"), tarfile.TarInfo("b")).replace(b"b\0", b"c\0") + bytes(1024),
    "header claims": tarred(LONG_NAME),
    "is not images": npy_header(b"{'descr': '|u1', 'fortran_order': False, 'shape': (-9, 8, 8)}"),
    "unhashable": npy_header(b"{[]: 1}"),
    "only plain arrays": b"\x93NUMPY\2\0\xff\xff\xff\xff",
    "called 'images'": npz(x=IMAGES),
    "white level": npy(np.array([{"never": "unpickled"}])),
    "one colour image or 3 grey": npy(IMAGES[:3, ..., 0]),
    "ends before": npy(IMAGES)[:-9],
    "directory is missing": zipped({"a.png": PNG})[:-30],
    "gzip file must hold": gzip.compress(b"text"),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_container_names_its_cause(tmp_path, cause):
    (tmp_path / "bad").write_bytes(BAD[cause])
    with pytest.raises(InputError, match=f"bad: .*{cause}"):
        read(tmp_path / "bad")


@pytest.mark.parametrize("encoding", ["cp437", "utf-8"])
def test_a_zip_name_without_the_flag_for_utf_8(tmp_path, encoding):
    name = "défaut".encode(encoding)
    path = tmp_path / "old.zip"
    path.write_bytes(zipped({f"sub\\{'X' * len(name)}.png": PNG}).replace(b"X" * len(name), name))
    assert list(read(path)[0]) == [f"{path}/sub/défaut.png"]


def test_a_zip_directory_that_would_fill_the_memory_is_not_read(monkeypatch):
    monkeypatch.setattr(zips, "_MOST_DIRECTORY_BYTES", 200)
    assert len(read(io.BytesIO(zipped({"a.png": PNG})))[0]) == 1
    with pytest.raises(LimitError, match="pack it as a tar"):
        read(io.BytesIO(zipped({f"{number}.png": PNG for number in range(9)})))


def test_a_damaged_jpeg_in_a_zip_is_an_error_whatever_its_name():
    jpeg = encoded(scenes(1, side=256)[0], "JPEG", quality=100)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("photo", jpeg)
    (error,) = read(io.BytesIO(file.getvalue().replace(jpeg[-40:-20], bytes(20))))[0].values()
    assert "CRC" in error


def test_zip64(monkeypatch, tmp_path):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    (path := tmp_path / "wide.zip").write_bytes(zipped({"a.png": PNG, "b.png": PNG}))
    assert b"PK\x06\x06" in path.read_bytes()
    assert np.array_equal(list(read(path)[0].values()), IMAGES[[0, 0]])


def test_a_bomb_is_refused_before_its_first_member():
    with pytest.raises(LimitError, match="too much"):
        next(Reader(budget=2**30, over_budget="too much").from_stream("bomb", io.BytesIO(zip_bomb(2))))


def test_loops_pipes_and_odd_names_in_a_folder(tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.png")
    (tmp_path / os.fsdecode(b"caf\xe9.png")).write_bytes(PNG)
    found, skipped = read(tmp_path)
    assert skipped == 1
    assert list(found) == [f"{tmp_path}/caf\\xe9.png", f"{tmp_path}/pipe.png"]
    assert "not a regular file" in found[f"{tmp_path}/pipe.png"]


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1"])
def test_a_name_cannot_become_a_formula(name):
    rows = list(csv.DictReader(csv_lines([{"filename": name, "error": "bad"}], [])))
    assert rows[0]["filename"] == "'" + name
