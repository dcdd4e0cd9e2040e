"""What an operator does to a camera, and what Monitor and the receivers are then told."""

import base64

from oodflow_service.history import schema
from oodflow_service.history.schemas import EventPage, Overview

DAY = 86400
HOOKED = {"webhook_url": "http://127.0.0.1:9", "webhook_secret": base64.b64encode(bytes(32)).decode()}
"""Messages are then queued. No sender is started, so none is posted."""


def events(front, **params):
    return [(each["kind"], each["open"], each.get("counts")) for each in front.get("/v1/events", **params)["events"]]


def test_cards_events_and_pictures_outlast_a_restart_and_a_new_version(start, detector, clock):
    first = start(gallery_size=8)
    first.history.log_changes()
    first.send("." * 30 + "xxxx")
    first.history.gallery.flush()
    first.state.store.save(detector, "shop")

    again = start(gallery_size=8)
    again.history.log_changes()
    again.send("xx...")
    found = again.get("/v1/sources")
    Overview.model_validate(found)
    (card,) = found["sources"]
    assert (card["version"], card["pictures"]) == (2, [33, 32, 31])
    assert card["counts"] == [{"bin": 59, "images": 39, "flagged": 6, "errors": 0}]
    assert [(each["version"], each["frames"], each["open"]) for each in card["events"]] == [(1, 6, False)]
    changes = sorted((each["change"], each["version"]) for each in found["changes"])
    assert changes == [("made", 1), ("made", 2), ("promoted", 2), ("started", None), ("started", None)]
    assert again.get("/page/results/33")["thumbnail"] == "data:,32.png"
    assert [len(again.get(f"/v1/detectors/{each}/flagged")["images"]) for each in ("shop", "shop@2")] == [3, 0]
    assert again.get("/v1/detectors/shop@1/drift")["count"] > 20 > again.get("/v1/detectors/shop/drift")["count"] > 0


def test_each_promotion_and_deletion_is_logged_once_by_two_front_ends(start, detector, tmp_path):
    first, second = start(gallery_size=2), start()
    first.state.store.save(detector, "shop")
    first.send("x")
    first.history.gallery.flush()
    for method, route in (("POST", "shop@1/promote"), ("DELETE", "shop@2"), ("DELETE", "shop")):
        first.clock.now += 1
        assert first.http.request(method, f"/v1/detectors/{route}").is_success
    first.history.log_changes()
    found = [(each["change"], each["version"]) for each in second.get("/v1/changes", detector="shop")["changes"]]
    assert [each for each in found if each[1]] == [
        ("deleted", 1),
        ("deleted", 2),
        ("promoted", 1),
        ("made", 2),
        ("made", 1),
    ]
    first.history.expire()
    assert (second.states(), second.names(), list((tmp_path / "store/gallery").iterdir())) == ({}, ["0.png"], [])


def test_a_dead_camera_is_silent_until_it_is_retired(start):
    front = start(**HOOKED)
    front.send("." * 30)
    front.wait(3 * DAY)
    front.history.expire()
    assert front.states() == {"door": "silent"}
    assert [(each["type"], each["data"]["kind"]) for each in front.outbox()] == [("event.started", "silent")]

    front.send("." * 5)
    assert (front.states(), events(front)) == ({"door": "steady"}, [("silent", False, None)])
    front.wait(3 * 3600)
    assert front.states() == {"door": "silent"}
    assert front.http.delete(f"/v1/sources/{front.get('/v1/sources')['sources'][0]['id']}").status_code == 204
    front.wait(DAY)
    assert (front.states(), events(front), len(front.names())) == ({}, [("silent", False, None)] * 2, 35)


def test_a_restart_announces_no_silence_for_the_time_that_the_service_was_away(start, clock):
    start().send("...")
    clock.now += 600
    again = start()
    again.wait(5)
    assert events(again) == []


def test_each_fault_has_its_own_state_and_trouble_comes_first(start):
    front = start()
    for _ in range(2):
        front.send("." * 20, "bursts")
        front.clock.now += 120
    front.send("." * 30 + "=" * 15, "frozen")
    front.send("=" * 4000, "frozen from the start", every=0.001)
    front.send("e" * 5, "corrupt")
    front.send("." * 5 + "b" * 5, "covered")
    front.send("." * 30, "another", detector="demo")
    front.wait(1)
    assert list(front.states().items()) == [
        ("corrupt", "unreadable"),
        ("covered", "black"),
        ("frozen", "frozen"),
        ("frozen from the start", "frozen"),
        ("another", "steady"),
        ("bursts", "steady"),
    ]


def test_long_and_mixed_events_have_true_counts_and_all_are_reachable(start):
    first, second = start(**HOOKED, webhook_events="event"), start(**HOOKED, webhook_events="event")
    first.send("xxx")
    assert [(each["type"], each["data"]["frames"]) for each in first.outbox()] == [("event.started", 3)]
    second.send("x" * 24)
    first.send("bbb...")
    second.send("x" * 4200, every=0.001)
    assert events(first) == [("flagged", True, {"flagged": 4200}), ("flagged", False, {"flagged": 27, "black": 3})]
    opened, ended, _ = first.outbox()
    assert (ended["type"], ended["data"]["id"], ended["data"]["frames"]) == ("event.ended", opened["data"]["id"], 30)

    first.send("...xxx" * 30)
    page = first.get("/v1/events", source="door", limit=25)
    EventPage.model_validate(page)
    assert len(events(first, source="door", cursor=page["next"])) == 32 - 25


def test_a_covered_camera_keeps_its_gallery_and_whole_files_have_a_budget(start, tmp_path):
    front = start(gallery_size=6, gallery_mb=1)
    for name in "abcd":
        front.send("x...", names=[name] * 4, file=name.encode() * 400_000)
    front.send("b" * 40, file=b"black")
    shown = front.get("/v1/detectors/shop/flagged")["images"]
    assert [each["filename"] for each in shown] == ["2.png", "1.png", "0.png", "d", "c", "b"]
    assert front.get("/v1/events")["events"][0]["pictures"] == [17, 18, 19]
    originals = sorted(path.read_bytes()[:1] for path in (tmp_path / "store/gallery").glob("*.original"))
    assert (originals, len(list((tmp_path / "store/gallery").glob("*.thumbnail")))) == ([b"b"] * 3 + [b"c", b"d"], 6)


def test_no_pixel_is_stored_unless_asked(start, tmp_path):
    front = start()
    front.send(".xxx" + "=" * 20)
    with front.history.database.reading() as connection:
        stored = str([connection.execute(table.select()).all() for table in schema.metadata.sorted_tables])
    assert ("63" * 16 in stored, "data:" in stored, (tmp_path / "store/gallery").exists()) == (False, False, False)


def test_drift_ends_after_a_calm_minute_and_also_when_its_source_falls_silent(start):
    front = start(**HOOKED, webhook_events="drift")
    for source in ("mended", "dead"):
        front.send("." * 60, source, shift=8)
    front.wait(1)
    assert front.states() == {"mended": "drift", "dead": "drift"}
    front.send("." * 320, "mended", every=0.01)
    front.wait(1)
    assert len(front.outbox()) == 2
    for _ in range(4):
        front.send(".", "mended")
        front.wait(25)
    told = [(each["type"], each["data"]["source"], each["data"]["drift"]) for each in front.outbox()]
    assert told[2:] == [("drift.ended", "dead", False), ("drift.ended", "mended", False)]
    assert sorted(told[:2]) == [("drift.started", "dead", True), ("drift.started", "mended", True)]
