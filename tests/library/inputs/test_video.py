import io
import shutil
import struct
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from oodflow.config import FitConfig
from oodflow.errors import InputError, LimitError
from oodflow.fitting.sample import Example
from oodflow.fitting.split import split_for_fit
from oodflow.inputs.data import Data
from oodflow.inputs.decode import decode, open_multiframe
from oodflow.inputs.formats.multiframe import FrameSampling
from oodflow.inputs.limits import DEFAULT_LIMITS, ImageLimits
from oodflow.scoring import conformal
from support.footage import camera, counting, video
from support.pictures import encoded, noisy, scenes

KINDS = [
    ("mp4", "libx264"), ("matroska", "libx264"), ("mpegts", "libx264"), ("avi", "libx264"), ("avi", "mpeg4"),
    ("h264", "libx264"), ("webm", "libvpx-vp9"), ("flv", "libx264"),
]  # fmt: skip


def number_in(picture):
    return round((decode(picture).overview.mean() - 20) / 5)


def read(images, limits=DEFAULT_LIMITS, **sampling):
    found = []
    for item in Data(images, limits, sampling=FrameSampling(**sampling)):
        try:
            found.append((item.name, item.time, number_in(item.read())))
        except InputError as error:
            found.append((item.name, item.time, str(error)))
    return found


@pytest.mark.parametrize(("container", "codec"), KINDS)
def test_each_frame_has_its_number_and_time_in_any_order(container, codec):
    file = video(counting(35), container, codec)
    assert read(file) == [(f"#{number}", pytest.approx(number / 10), number) for number in range(35)]
    reader = open_multiframe(io.BytesIO(file), DEFAULT_LIMITS)
    order = [33, 2, 21, 21, 20, 34, 9, 0]
    assert [number_in(reader.picture(number)) for number in order] == order


def test_a_stream_that_refreshes_in_strips_loses_no_frame():
    file = video([np.tile(each, (2, 4, 1)) for each in counting(45)], **{"x264-params": "intra-refresh=1:bframes=0"})
    assert [number for *_, number in read(file)] == list(range(45))
    assert number_in(open_multiframe(io.BytesIO(file), DEFAULT_LIMITS).picture(41)) == 41


def test_thinning_follows_a_variable_rate():
    times = [0, 0.1, 0.2, 0.3, 1.5, 1.6, 2.0, 2.1]
    file = video(counting(8), "matroska", times=times)
    assert [time for _, time, _ in read(file)] == pytest.approx(times)
    assert [[n for *_, n in read(file, **how)] for how in ({"every": 3}, {"fps": 1})] == [[0, 3, 6], [0, 4, 6]]
    assert len(list(FrameSampling(for_fit=True).numbers(np.arange(3000) / 30))) == 300


def test_start_and_end_cut_a_video_before_it_is_thinned():
    file = video(counting(30))
    assert read(file, start=1.1, end=1.4) == [("#11", 1.1, 11), ("#12", 1.2, 12), ("#13", 1.3, 13)]
    assert [number for *_, number in read(file, start=0.7, fps=1)] == [7, 17, 27]
    assert [number for *_, number in read(file, start=0.7, end=2, every=5)] == [7, 12, 17]
    assert "last frame is at 2.9 seconds" in read(file, start=3)[0][2]
    taken = list(FrameSampling(for_fit=True, start=50, end=80).numbers(np.arange(3000) / 30))
    assert (len(taken), taken[0], taken[-1]) == (300, 1500, 2399)
    for span in ({"start": -1}, {"start": 2, "end": 2}, {"end": np.nan}):
        with pytest.raises(InputError, match="time in seconds"):
            FrameSampling(**span)


def test_the_name_of_a_result_is_the_path_of_its_frame(tmp_path):
    clip = tmp_path / "clip#1.mp4"
    clip.write_bytes(video(counting(30)))
    assert read([f"{clip}#21", f"{clip}#3"], every=10) == [(f"{clip}#21", 2.1, 21), (f"{clip}#3", 0.3, 3)]
    np.save(tmp_path / "rows.npy", counting(4))
    assert read(f"{tmp_path}/rows.npy#2") == [(f"{tmp_path}/rows.npy#2", None, 2)]
    with pytest.raises(InputError, match="no picture #30: its pictures are #0 to #29"):
        read(f"{clip}#30")


@pytest.mark.parametrize("degrees", [90, 180, -90])
def test_a_phones_rotation_is_applied(degrees):
    upright = scenes(1, side=48)[0, :32]
    (item,) = Data(video([np.rot90(upright, -degrees // 90)], rotation=degrees))
    assert np.abs(decode(item.read()).overview - upright.astype(int)).mean() < 6


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_mirrored_video_is_shown_as_a_player_shows_it(degrees):
    stored = scenes(1, side=48)[0, :32]
    (item,) = Data(video([stored], prepare=lambda stream: stream.set_display_rotation(degrees, hflip=True)))
    shown = np.fliplr(np.rot90(stored, degrees // 90))
    assert np.abs(decode(item.read()).overview - shown.astype(int)).mean() < 6


@pytest.mark.parametrize(("aspect", "width"), [(Fraction(4, 3), 64), (Fraction(3, 4), 36)])
def test_pixels_that_are_not_square_are_made_so(aspect, width):
    file = video(counting(2), prepare=lambda stream: setattr(stream.codec_context, "sample_aspect_ratio", aspect))
    assert [decode(item.read()).size for item in Data(file)] == [(width, 32)] * 2


@pytest.mark.parametrize("starts", [(0, 0, 0), (4000, 2, 1)])
def test_joined_pieces_whose_clocks_step_back_keep_the_files_order(starts):
    pieces = zip(np.split(np.array(counting(45)), 3), starts, strict=True)
    file = b"".join(video(frames, "mpegts", times=start + np.arange(15) / 10) for frames, start in pieces)
    assert read(file) == [(f"#{number}", pytest.approx(number / 10), number) for number in range(45)]
    reader = open_multiframe(io.BytesIO(file), DEFAULT_LIMITS)
    order = [1, 44, 14, 15, 2, 41, 29]
    assert [number_in(reader.picture(number)) for number in order] == order


def test_a_frame_that_lost_a_packet_is_an_error_and_moves_no_other():
    file = video(noisy(np.array([np.tile(each, (3, 3, 1)) for each in counting(9)]), 9), "mpegts", bf="0")
    middle = len(file) // 376 * 188
    found = read(file[:middle] + file[middle + 188 :])
    assert (len(found), sum("damaged" in str(number) for *_, number in found)) == (9, 1)


@pytest.mark.parametrize(("container", "header"), [("vob", 40), ("vob", 1024), ("mpegts", 100)])
def test_a_recorders_own_header_is_passed_over(container, header):
    file = b"IMKH".ljust(header, b"\0") + video(counting(12), container)
    assert [number for *_, number in read(file)] == list(range(12))


@pytest.mark.parametrize("packing", [None, "zip", "tar"])
@pytest.mark.parametrize("padding", [b"", b"\0\0\0"])
def test_jpegs_in_a_row_are_a_video(tmp_path, packing, padding):
    (tmp_path / "in").mkdir()
    file = b"".join(encoded(frame, "JPEG") + padding for frame in counting(12))
    (tmp_path / "in" / "clip.jpg").write_bytes(file)
    source = shutil.make_archive(tmp_path / "packed", packing, tmp_path / "in") if packing else tmp_path / "in"
    for given in (source, file, tmp_path / "in" / "clip.jpg"):
        assert [number for *_, number in read(given)] == list(range(12))


def test_a_photograph_with_other_pictures_in_it_is_one_image():
    first, second = counting(2)
    preview = encoded(second, "JPEG")
    in_exif = encoded(first, "JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0\0\0\0\0\0\0" + preview + preview)
    appended = encoded(first, "JPEG") + encoded(second[::2, ::2], "JPEG")
    stereo = encoded(first, "MPO", save_all=True, append_images=[Image.fromarray(second)])
    assert read([in_exif, appended, stereo]) == [(f"#{position}", None, 0) for position in range(3)]


@pytest.mark.parametrize("handler", [b"vide", b"soun"])
def test_an_overstated_index_is_refused_before_ffmpeg_opens_it(monkeypatch, handler):
    file = video(counting(3)).replace(b"vide", handler)
    sizes = file.index(b"stsz") + 8
    file = file[:sizes] + struct.pack(">II", 1, 40_000_000) + file[sizes + 8 :]
    monkeypatch.delattr("av.open")
    with pytest.raises(LimitError):
        open_multiframe(io.BytesIO(file), DEFAULT_LIMITS)


def test_deep_frames_keep_their_levels():
    (item,) = Data(video([levels := np.arange(1024, dtype=np.uint16).reshape(32, 32)], "matroska", "ffv1"))
    assert np.array_equal(item.read().values[..., 0], levels)


@pytest.mark.parametrize(("container", "muxing"), [("matroska", {}), ("mp4", {"movflags": "frag_keyframe"})])
def test_a_file_cut_short_gives_what_it_has(container, muxing):
    file = video(camera(40), container, muxing=muxing, bf="0")
    found = [number for *_, number in read(file[: len(file) * 5 // 8])]
    assert 15 < sum(isinstance(each, int) for each in found) < 30
    assert container != "matroska" or "cut short" in found[-1]


def test_refusals_name_their_cause():
    file = video(counting(9))
    assert "cut short before its index" in read(file[:-600])[0][2]
    assert "limit of 8 frames" in read(file, ImageLimits(frames=8))[0][2]
    assert "megapixels" in read(file, ImageLimits(megapixels=0.001))[0][2]
    assert "not an image" in read(b"#EXTM3U\n#EXTINF:1,\nclip.ts\n#EXT-X-ENDLIST")[0][2]


@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
def test_a_video_among_other_files(tmp_path, packing):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "clip").write_bytes(video(counting(3)))
    source = shutil.make_archive(tmp_path / "packed", packing, tmp_path / "in") if packing else tmp_path / "in"
    assert read(source) == [(f"{source}/clip#{number}", number / 10, number) for number in range(3)]


def test_a_fit_holds_out_whole_stretches_of_a_video():
    frames = [Example(str(number), None, None, timed=True) for number in range(400)]
    stretches = [[int(each.name) for each in turn.calibration] for turn in split_for_fit(frames, FitConfig()).rounds]
    assert sorted(stretches) == np.arange(400).reshape(5, 80).tolist()


def test_frames_that_follow_each_other_count_for_less():
    noise = np.random.default_rng(0).normal(size=4000)
    assert conformal.independent_count(noise) > 3600
    assert conformal.independent_count(noise[:200].repeat(20)) == pytest.approx(200, rel=0.25)
    plain, wide = (conformal.false_alarm_interval(0.01, 300, independent=count) for count in (None, 20))
    assert wide[0] < plain[0] < plain[1] < 0.03 < 0.15 < wide[1]
