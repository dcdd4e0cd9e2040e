import re

import pytest
from playwright.sync_api import expect

from oodflow import Store
from support.browser import (
    BAD,
    GOOD,
    LAPTOP,
    MAY_LEAVE,
    STICKER,
    Held,
    as_admin,
    check_access,
    file,
    listed_answers,
    press,
    visit,
)
from support.pictures import encoded
from support.processes import eventually

pytestmark = pytest.mark.slow

LOOKS = re.compile(r"/look\?")


def try_files(page, detector, files):
    page.set_viewport_size(LAPTOP)
    visit(page, f"score?detector={detector}")
    page.set_input_files("#score-files", files)
    expect(page.locator("#tries-summary")).to_contain_text(
        re.compile(rf"(flagged|normal)\. By version . of {detector}")
    )


def open_answers(page):
    page.locator("#answers").click()
    return listed_answers(page)


def faint_flaw(detector, least, most):
    """An image with a p-value between these, found by bisecting the depth of its flaw."""
    shallow = 0
    deep = 1
    for _ in range(20):
        depth = (shallow + deep) / 2
        image = (depth * BAD + (1 - depth) * GOOD[0]).round().astype("uint8")
        p_value = detector.score(image)[0].p_value
        if p_value < least:
            deep = depth
        elif p_value > most:
            shallow = depth
        else:
            return image
    raise AssertionError("no depth gives such a p-value")


def type_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_every_key_counts_for_the_image_on_screen_whatever_has_the_focus(page):
    try_files(page, "plates", [file(f"{number}.png", GOOD[number % 4]) for number in range(6)])
    Held(page, LOOKS)
    rate = page.locator("#score-alpha select")
    rate.select_option("0.05")
    rate.focus()
    type_keys(page, "f", "d", "ArrowRight", "ArrowLeft")
    page.locator("#detector").focus()
    type_keys(page, "d", "f", "f", "u", "d", "k")
    page.keyboard.type("dent / deep")
    type_keys(page, "Enter")

    expect(rate).to_have_value("0.05")
    expect(page.locator("#detector")).to_have_value("plates")
    labels = ["Fine", "Defect", "Defect", "Fine", "Defect", "dent   deep"]
    assert open_answers(page) == [[f"{number}.png", label] for number, label in enumerate(labels)]


def test_answers_given_during_scoring_survive_a_reload_and_a_move_and_are_taught(page, site, inspector, tmp_path):
    Store(site.store).save(inspector, "press")
    paths = [tmp_path / name for name in ("a.png", "b.png", "c.png")]
    for path, image in zip(paths, (STICKER, GOOD[2], BAD), strict=True):
        path.write_bytes(encoded(image))
    scoring = Held(page, re.compile("detectors/press"))
    visit(page, "score?detector=press")
    scoring.wait()
    page.set_input_files("#score-files", paths)
    expect(page.locator("#score-viewer img.preview")).to_be_visible()
    type_keys(page, "f", "f", "k")
    page.keyboard.type("scratch")
    type_keys(page, "Enter")
    scoring.release()
    expect(page.locator("#tries-summary")).to_contain_text("2 flagged, 1 normal.")
    for path in paths:
        path.unlink()
    page.wait_for_function(MAY_LEAVE)
    page.reload()

    assert open_answers(page) == [["a.png", "Fine"], ["b.png", "Fine"], ["c.png", "scratch"]]
    page.keyboard.press("Escape")
    try_files(page, "press", file("again.png", STICKER))
    expect(page.locator("#tries li")).to_contain_text(re.compile("Flagged.*version 1"))
    as_admin(page)
    open_answers(page)
    press(page, "Make a new version")
    expect(page.locator("#jobs-view")).to_contain_text("This made version 2 from version 1 of press. It is in use.")
    expect(page.locator("#answers")).to_be_hidden()
    (lesson,) = site.http.get("/v1/detectors/press").json()["lessons"]
    assert (lesson["fine"]["files"], lesson["defect"]["files"]) == (["a.png", "b.png"], ["defects/scratch/c.png"])

    press(page, "Score")
    expect(page.locator("#tries li")).to_contain_text(re.compile("Normal.*version 2"))


def test_a_lesson_counts_at_the_rate_on_screen_and_says_when_it_is_not_in_use(page, site, inspector):
    Store(site.store).save(inspector, "spare")
    doubtful = faint_flaw(inspector, 0.06, 0.19)
    try_files(page, "spare", file("a.png", doubtful))
    page.locator("#score-alpha select").select_option("0.2")
    type_keys(page, "f")
    as_admin(page)
    page.route("**/teach", lambda route: route.fallback(url=f"{route.request.url}?promote=false"))
    open_answers(page)
    press(page, "Make a new version")

    told = page.locator("#jobs-view")
    expect(told).to_contain_text("Version 2 is saved, but not in use: version 1 is.")
    expect(page.locator("#answers")).to_have_text("Answers: 1")
    expect(told.get_by_label("False-alarm rate")).to_have_value("0.2")
    expect(told).to_contain_text("Of 1 fine image, 1 flagged before")
    told.get_by_label("False-alarm rate").select_option("0.05")
    expect(told).to_contain_text("Of 1 fine image, 0 flagged before")
    check_access(page)
    press(page, "Put it to use anyway")
    expect(page.locator("#versions .heading")).to_contain_text(["Version 2In use", "Version 1"])


def test_a_batchs_keys_do_not_wait_for_pictures_and_a_lost_image_is_named_and_left_out(page, site):
    files = {f"{number}.png": encoded(image) for number, image in enumerate(GOOD[:3])}
    job = site.submit(files, "plates", params={"keep_images": True}).json()["id"]
    visit(page, f"jobs/{job}?order=name")
    looks = Held(page, re.compile(r"/images/\d\?alpha"))
    last_copy = Held(page, re.compile(r"/images/2\?original"))
    press(page, "Review these")
    expect(page.locator("#dialog-viewer h3")).to_have_text("0.png")
    type_keys(page, "f", "d", "d")
    last_copy.wait()
    assert looks.routes
    assert site.http.delete(f"/v1/jobs/{job}?erase=true").is_success
    last_copy.release()

    press(page, "Teach 1 fine, 2 defects")
    expect(page.locator("#answers-list .notice")).to_contain_text("The image of 2.png is lost")
    press(page, "Make a new version")
    expect(page.get_by_role("alert")).to_contain_text("leave them out first: 2.png")
    check_access(page)
    press(page, "Leave the lost ones out")
    assert listed_answers(page) == [["0.png", "Fine"], ["1.png", "Defect"]]


def test_the_acceptance_table_holds_the_answers_against_the_targets(page):
    images = {"a.png": GOOD[1], "b.png": GOOD[2], "c.png": BAD, "d.png": STICKER, "e.png": GOOD[0]}
    try_files(page, "plates", [file(*each) for each in images.items()])
    expect(page.locator("#tries .badge")).to_have_text(["Normal", "Normal", "Flagged", "Flagged", "Normal"])
    type_keys(page, "f", "f", "d", "d", "d")
    page.set_viewport_size({"width": 375, "height": 700})
    open_answers(page)
    page.get_by_text("Acceptance test on these answers").click()
    rows = page.locator(".acceptance table").first.locator("tbody tr")
    expect(rows).to_contain_text(
        ["False alarms0 of 2, 0%0% to 84%Too few", "Defects caught2 of 3, 67%9.4% to 99.16%Not met"]
    )

    page.get_by_label("Kind of e.png").fill("faint")
    page.get_by_label("Least caught").fill("5")
    page.keyboard.press("Enter")
    expect(rows).to_contain_text(["False alarms", "Met", "Caught: faint0 of 1", "Caught: (no kind)2 of 2"])
    check_access(page)


def test_the_answer_to_a_live_result_is_told_to_the_history_and_taken_back(page, site):
    def recorded():
        rows = site.http.get("/v1/results", params={"source": "gate"}).json()["results"]
        return [(row.get("answer"), row.get("answer_kind")) for row in rows]

    site.score(encoded(BAD), detector="plates", source="gate")
    eventually(recorded)
    visit(page, "history?source=gate")
    press(page, "0.png")
    expect(page.locator("#dialog-viewer rect.box")).to_be_visible()
    with page.expect_response("**/answer"):
        type_keys(page, "k", "x", "Enter")
    assert recorded() == [("defect", "x")]
    with page.expect_response("**/answer"):
        type_keys(page, "u")
    assert recorded() == [(None, None)]
