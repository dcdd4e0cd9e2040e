import numpy as np
import pytest

from oodflow.monitoring.drift import DriftTest
from oodflow.scoring.reference import Reference
from oodflow.scoring.statistics import Statistics

KEYS = ["pixel-ae/brightness", "pixel-ae/detail", "pixel-ae/likelihood", "pixel-ae/profile"]


@pytest.fixture
def random():
    return np.random.default_rng(0)


def against(normal):
    values = dict(zip(KEYS, normal.T, strict=True))
    statistics = {key: Statistics.of(values[key], low_is_strange=True) for key in KEYS[2:]}
    return DriftTest(Reference(statistics, values, np.zeros(len(normal))))


@pytest.fixture
def drift(random):
    return against(random.normal(size=(2000, 4)))


@pytest.mark.parametrize("repeats", [1, 30])
@pytest.mark.parametrize("calibration", [30, 2000])
def test_normal_traffic_raises_no_alarm(random, repeats, calibration):
    drift = against(random.normal(size=(calibration, 4)))
    streams = (random.normal(size=(300, 4)).repeat(repeats, 0) for _ in range(100))
    found = [drift.assess(rows + random.normal(0, 0.02, rows.shape), window=None) for rows in streams]
    assert not any(each.drift for each in found)
    # Each stream has 300 different images. Without a window, repeats that were counted would show too.
    assert all(295 <= each.count <= 305 for each in found)


@pytest.mark.parametrize("repeats", [1, 10])
def test_a_normal_set_raises_no_alarm_wherever_its_repeats_lie(drift, random, repeats):
    for _ in range(30):
        rows = random.permutation(random.normal(size=(300 // repeats, 4)).repeat(repeats, 0))
        assert not drift.assess_set(rows + random.normal(0, 0.02, rows.shape)).drift


def test_the_order_of_a_set_does_not_matter(drift, random):
    rows = random.normal(size=(300, 4)) - [1, 0, 0, 0]
    found = drift.assess_set(rows)
    assert found.drift
    assert drift.assess_set(rows[rows[:, 0].argsort()]).moved == found.moved


def test_one_jittery_signal_does_not_turn_a_burst_into_many_images(drift, random):
    rows = random.normal(size=(137, 4)).repeat(30, 0)
    rows[-60:-30, 3] = random.normal(-6, 3, 30)
    assert not drift.assess(rows).drift


@pytest.mark.parametrize(("strays", "expected"), [(7, False), (15, True)])
def test_a_handful_of_strays_in_a_short_window_is_no_drift(drift, random, strays, expected):
    rows = random.normal(size=(130, 4))
    rows[: 8 * strays : 8, 3] = -8
    assert drift.assess(rows).drift == expected


def test_a_shift_too_small_to_flag_images_is_named_with_its_direction(drift, random):
    found = drift.assess(random.normal(size=(300, 4)) - [0, 1, 0, 0])
    assert [(shift.signal, shift.direction) for shift in found.moved] == [("pixel-ae/detail", "lower")]
    assert found.moved[0].text.startswith("less fine detail")


def test_a_tenth_of_strange_images_is_drift(drift, random):
    rows = random.normal(size=(300, 4))
    rows[::10, 2] -= 5
    found = drift.assess(rows)
    assert found.drift
    assert found.signed_bhattacharyya["pixel-ae"] > 0


def test_a_trifling_shift_is_no_drift_however_many_images_show_it(drift, random):
    assert not drift.assess(random.normal(0.2, size=(50_000, 4)), window=None).drift


def test_a_camera_may_linger_in_the_normal_range_but_not_outside_it(random):
    def day(hours):
        light = np.sin(hours)[:, None]
        return light * [1, 0.3, 1, 0.5] + random.normal(size=(len(hours), 4)) * [0.005, 0.1, 0.3, 0.5]

    drift, frames = against(day(random.uniform(0, 2 * np.pi, 1000))), day(np.linspace(0, 2 * np.pi, 20_000))
    assert not any(drift.assess(frames[end - 2000 : end]).drift for end in range(2000, 20_000, 100))
    frames[-400:, 1] -= 3
    assert drift.assess(frames[-4096:]).drift
