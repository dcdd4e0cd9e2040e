import json

from oodflow.monitoring.events import EventTracker, FrameSample, Sighting
from support.footage import camera


def events_of(looks, flagged=(), restarting=False):
    """With `restarting`, the tracker's state passes through JSON after each frame, as it does in the service."""
    tracker = EventTracker()
    ended = []
    for n, look in enumerate(looks):
        row = {"time": n / 10, "verdict": "ood" if n in flagged else "normal", "score": -abs(n - 12)}
        ended += [each for each in tracker.add(Sighting(row, FrameSample.of(look)), row["time"]) if not each.open]
        if restarting:
            state = json.loads(json.dumps(tracker.state()))
            last_sample = tracker.last_sample
            tracker = EventTracker()
            tracker.restore(state)
            tracker.last_sample = last_sample
    return [(each.kind, each.start, each.end, each.frames, each.worst.row["time"]) for each in ended + tracker.close()]


def test_an_event_needs_flags_in_a_row_and_outlasts_a_gap():
    flagged = [1, 2, 4, 10, 11, 12, 15, 27, 28, 29]
    assert events_of(camera(30), flagged) == [("flagged", 1.0, 1.5, 4, 1.2), ("flagged", 2.7, 2.9, 3, 2.7)]


def test_a_frozen_or_black_feed_is_one_event_and_a_quiet_scene_is_none():
    frozen, black = camera(60), camera(60)
    frozen[20:40], black[20:40] = frozen[19], 0
    assert events_of(frozen) == [("frozen", 2.0, 3.9, 20, 2.0)]
    assert events_of(black, range(20, 40)) == events_of(black) == [("black", 2.0, 3.9, 20, 2.0)]
    assert (events_of([frozen[0]] * 200), len(events_of([frozen[0]] * 400))) == ([], 1)


def test_a_small_thing_that_moves_between_the_sampled_pixels_is_no_freeze():
    frames = camera(1).repeat(400, 0)
    frames[::2, 1, 1] += 1
    assert events_of(frames) == []


def test_a_stored_state_gives_the_same_events():
    frames = camera(90)
    frames[20:40] = frames[19]
    frames[60:63] = 0
    flagged = [1, 2, 4, *range(50, 60), 64]
    expected = [("frozen", 2.0, 3.9, 20, 2.0), ("flagged", 5.0, 6.4, 14, 5.0)]
    assert events_of(frames, flagged, restarting=True) == events_of(frames, flagged) == expected
