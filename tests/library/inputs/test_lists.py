import pytest

from oodflow.errors import InputError
from oodflow.inputs.data import Data
from support.footage import counting, video
from support.pictures import NORMAL

NAMES = ["img/1.png", "img/é, 2.png"]


@pytest.fixture(autouse=True)
def images(tmp_path):
    (tmp_path / "img").mkdir()
    for name in NAMES:
        (tmp_path / name).write_bytes(NORMAL)


def listed(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return [item.name.removeprefix(f"{path.parent}/") for item in Data(path)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", 'img\\1.png\r\n"img\\é, 2.png"\r\n'),
        ("a.csv", '\ufefffilename,label\r\nimg/1.png,ok\r\n"img/é, 2.png",ok\r\n'),
        ("a.CSV", "sep=;\nLine 4, Monday;;\n\nNo;Mask;File Name\n1;m.png;img/1.png\n;;\n2;m.png; img/é, 2.png \n"),
        ("a.csv", "Urteil;Bild\rok;img/1.png\rng;img/é, 2.png"),
        ("a.tsv", "ok\timg/1.png\nok\timg/é, 2.png\n"),
    ],
)
def test_lists_as_windows_and_spreadsheets_save_them(tmp_path, name, text):
    assert listed(tmp_path / name, text) == NAMES


@pytest.mark.parametrize(
    ("name", "text", "encoding", "cause"),
    [
        ("a.txt", "\n".join(NAMES), "cp1252", "must be saved as UTF-8"),
        ("a.csv", "filename\nimg/1.png", "utf-16", "must be saved as UTF-8"),
        ("a.csv", "a,b\n1,2\n", "utf-8", "no column holds paths"),
        ("a.csv", "img/1.png,masks/1.png\n", "utf-8", "several columns"),
        ("a.csv", "label,path\nok,img/1.png\nok\n", "utf-8", "line 3 has no path"),
    ],
)
def test_a_list_that_cannot_be_understood_gives_no_item(tmp_path, name, text, encoding, cause):
    (tmp_path / name).write_bytes(text.encode(encoding))
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        next(iter(Data(tmp_path / name)))


def test_a_list_may_name_frames_and_never_shows_a_password(tmp_path):
    (tmp_path / "clip.mp4").write_bytes(video(counting(5)))
    found = listed(tmp_path / "a.txt", "clip.mp4#3\nhttps://me:secret@127.0.0.1/secret/1.png?secret\n")
    assert found == ["clip.mp4#3", "https://127.0.0.1"]
