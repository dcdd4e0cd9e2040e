"""False alarms and detection delay of the drift test with `demo`, and whether first reasons name the right change.

Images are scored once. Streams are then resampled from their signals, and tested as the drift route does it.
"""

import tempfile

import numpy as np

from oodflow import Store
from oodflow.inputs.data import Data
from oodflow.monitoring.drift import HISTORY, DriftTest
from oodflow.scorer import Scorer
from parts import bench, corruptions

_CHECK_EVERY = 50
_REPEATS = 30
_RIGHT_REASONS = {
    "blur": {("detail", "lower"), ("noise", "lower")},
    "noise": {("noise", "higher"), ("detail", "higher")},
    "dark": {("brightness", "lower"), ("highlights", "lower")},
}


def alarms(test: DriftTest, stream: np.ndarray, start: int = 0) -> np.ndarray:
    ends = range(start + _CHECK_EVERY, len(stream) + 1, _CHECK_EVERY)
    return np.array([test.assess(stream[max(0, end - HISTORY) : end]).drift for end in ends])


def false_alarms(test: DriftTest, stream: np.ndarray) -> dict:
    raised = alarms(test, stream)
    onsets = np.diff(raised.astype(int), prepend=0) == 1
    return {"images": len(stream), "alarms": int(onsets.sum()), "checks_in_alarm": int(raised.sum())}


def delays(test: DriftTest, normal: np.ndarray, changed: np.ndarray, share: float, streams: int) -> dict:
    """Each stream is 1,000 normal images, 600 after the change, and 400 normal again."""
    random, found, cleared = np.random.default_rng(0), [], []
    for _ in range(streams):
        stream = random.choice(normal, 2000)
        turned = 1000 + np.flatnonzero(random.random(600) < share)
        stream[turned] = random.choice(changed, len(turned))
        raised = alarms(test, stream, start=1000)
        found.append(_CHECK_EVERY * (1 + raised.argmax()) if raised.any() else 1000)
        cleared.append(not raised[-1])
    return {
        "within_300": np.mean(np.array(found) <= 300),
        "median_images": np.median(found),
        "cleared": np.mean(cleared),
    }


def reasons(detector, images: list) -> dict:
    figures = {}
    for name, right in _RIGHT_REASONS.items():
        results = detector.score(corruptions.apply(corruptions.MAIN[name], images), explain=True)
        firsts = [(result.reasons[0].measurement, result.reasons[0].direction) for result in results if result.ood]
        figures[name] = {"flagged": len(firsts), "right": np.mean([first in right for first in firsts])}
    return figures


def main() -> None:
    arguments = bench.parser(__doc__).parse_args()
    pool, length, streams, bursts = (2000, 50_000, 40, 100) if arguments.quick else (10_000, 1_000_000, 400, 1000)
    with tempfile.TemporaryDirectory() as store:
        detector = Store(store).load("demo")
    test, random = DriftTest(detector.record.reference), np.random.default_rng(0)

    def rows(images: list) -> np.ndarray:
        return test.rows([scored.values for scored in Scorer(detector).stream(Data(images))])

    images = bench.fashion_test(arguments, pool)
    normal, digits = rows(images), rows(bench.frames(arguments.data / "mnist_test.npz", pool))
    blurred = rows(corruptions.apply(corruptions.blur(0.5), images[:2000]))
    copies = rows(corruptions.apply(corruptions.noise(2), [each for each in images[:bursts] for _ in range(_REPEATS)]))
    in_bursts = random.choice(copies.reshape(bursts, _REPEATS, -1), length // _REPEATS).reshape(-1, len(test.keys))
    bench.finish(
        {
            "normal": false_alarms(test, random.choice(normal, length)),
            "normal_repeated": false_alarms(test, in_bursts),
            "tenth_mnist": delays(test, normal, digits, 0.1, streams),
            "blur_0.5": delays(test, normal, blurred, 1, streams),
            "first_reason": reasons(detector, images[: pool // 10]),
        }
    )


if __name__ == "__main__":
    main()
