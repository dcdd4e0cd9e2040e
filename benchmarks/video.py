"""Events in videos, the false alarms of a fit on video, and memory against a video's length.

Parts:
  bottles        a fixed camera on three bottles, which a hand takes away and puts back
  planted        a synthetic camera, with an object in view three times
  false-alarms   --fits small synthetic clips: fit on the start, and count the flags in the rest
  memory         `oodflow score` on 1,000 and on 10,000 frames
"""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from oodflow import Detector
from oodflow.inputs.data import Data
from oodflow.inputs.formats.multiframe import FrameSampling
from oodflow.monitoring.events import USUAL_PERSIST
from oodflow.scorer import Scorer
from oodflow_cli.events import of_videos, sightings
from parts import bench, judging, servers
from support.footage import video
from support.processes import OODFLOW

PARTS = ("bottles", "planted", "false-alarms", "memory")
_QUIET_BOTTLES = ((0, 5), (14, 15.4))
_DISTURBED_BOTTLES = ((5.5, 13.7), (15.8, 28.5), (30.7, 36.7))
"""Seconds in which a hand is in view or a bottle is gone. Model-labelled, from one frame a second."""
_PLANTED = ((10, 12), (25, 26), (45, 48))
_MEMORY_OF_LIGHT = 0.9


def camera(seed: int, size: tuple[int, int], planted: tuple = ()) -> Iterator[np.ndarray]:
    """Ten frames a second of a textured wall, under light that wanders, with a disc that swings before it."""
    wall = Image.fromarray(np.random.default_rng(0).integers(70, 190, (9, 16, 3), np.uint8)).resize(size, Image.BICUBIC)
    random, (width, height) = np.random.default_rng(seed), size
    wander = random.normal(size=3)
    for number in range(10**9):
        wander = _MEMORY_OF_LIGHT * wander + (1 - _MEMORY_OF_LIGHT**2) ** 0.5 * random.normal(size=3)
        pen = ImageDraw.Draw(frame := wall.copy())
        pen.circle((width * (0.5 + 0.12 * wander[0]), height * (0.6 + 0.05 * wander[1])), height / 7, (200, 180, 60))
        if any(start <= number / 10 < end for start, end in planted):
            pen.rectangle((0.2 * width, 0.2 * height, 0.24 * width, 0.27 * height), (40, 40, 50))
        lit = np.asarray(frame) * (1 + 0.04 * wander[2]) + random.normal(0, 3, (height, width, 3))
        yield lit.clip(0, 255).astype(np.uint8)


def events_in(detector, clip: object, truth: tuple, sampling: FrameSampling) -> dict:
    scorer, started = Scorer(detector), time.perf_counter()
    view = detector.manifest.view.model_copy(update={"resolution": None})
    data = Data(clip, sampling=sampling)
    seen = list(sightings(data, lambda given: (each.result.to_dict() for each in scorer.stream(given)), view, False))
    seconds, events = time.perf_counter() - started, [(each.start, each.end) for each in of_videos(seen, USUAL_PERSIST)]
    meets = np.array([[start <= last and first <= end for first, last in truth] for start, end in events], bool)
    meets = meets.reshape(len(events), len(truth))
    quiet = [each.row["ood"] for each in seen if not any(a - 0.5 <= each.row["time"] <= b + 0.5 for a, b in truth)]
    return {
        "events": events,
        "found": f"{meets.any(0).sum()} of {len(truth)}",
        "false_events": (~meets.any(1)).sum(),
        "quiet_frames_flagged": np.mean(quiet),
        "frames_a_second": len(seen) / seconds,
    }


def bottles(arguments) -> dict:
    clip = arguments.data / "video" / "bottles.mp4"
    quiet = (item for item in Data(clip) if any(start <= item.time < end for start, end in _QUIET_BOTTLES))
    detector, _ = judging.fitted(arguments.cache, f"{arguments.preset}-bottles", quiet, preset=arguments.preset)
    return events_in(detector, clip, _DISTURBED_BOTTLES, FrameSampling(fps=10))


def planted(arguments) -> dict:
    frames = list(islice(camera(0, (320, 180)), 600))
    detector, _ = judging.fitted(
        arguments.cache, f"{arguments.preset}-wall", video(frames, crf="20"), preset=arguments.preset
    )
    return events_in(
        detector, video(list(islice(camera(1, (320, 180), _PLANTED), 600)), crf="20"), _PLANTED, FrameSampling()
    )


def false_alarms(arguments) -> dict:
    rows = []
    for seed in range(1 if arguments.quick else arguments.fits):
        frames = Data(video(list(islice(camera(seed, (48, 32)), 3300)), crf="18"))
        items = iter(frames)
        detector = Detector.fit(islice(items, 300), spaces=["pixel-ae"], epochs=2, seed=seed)
        p_values, manifest = np.array([result.p_value for result in detector.score(items)]), detector.manifest
        rows.append([(rate := np.mean(p_values <= a), rate <= manifest.interval_at(a)[1]) for a in (0.05, 0.01)])
        bench.say(f"fit {seed}", [manifest.images.independent, rows[-1]])
    (at_5, held_5), (at_1, held_1) = np.mean(rows, 0)
    return {"0.05": {"flagged": at_5, "interval_held": held_5}, "0.01": {"flagged": at_1, "interval_held": held_1}}


def memory(_) -> dict:
    peaks, frames = {}, list(islice(camera(0, (320, 180)), 100))
    for count in (1000, 10_000):
        with tempfile.NamedTemporaryFile(suffix=".mp4") as file:
            file.write(video(frames * (count // 100), crf="25", preset="ultrafast"))
            file.flush()
            scoring = subprocess.Popen([*OODFLOW, "score", "demo", file.name, "--events"], stdout=subprocess.DEVNULL)
            peak = 0.0
            while scoring.poll() is None:  # the peak that `wait` reports starts from this process's own
                peak = max(peak, servers.peak_megabytes(scoring.pid))
                time.sleep(0.05)
            if scoring.returncode:
                raise RuntimeError("the scoring failed")
            peaks[f"megabytes_for_{count}"] = peak
    return peaks


def main() -> None:
    options = bench.parser(__doc__)
    options.add_argument("--part", action="append", choices=PARTS, help="may be repeated; the default is all")
    options.add_argument("--preset", default="fast")
    options.add_argument("--fits", type=int, default=20)
    options.add_argument("--cache", type=Path, default=bench.CACHE)
    arguments, figures = options.parse_args(), {}
    runs = dict(zip(PARTS, (bottles, planted, false_alarms, memory), strict=True))
    for part in arguments.part or (["false-alarms"] if arguments.quick else PARTS):
        bench.say(part, figures.setdefault(part, runs[part](arguments)))
    bench.finish(figures)


if __name__ == "__main__":
    main()
