"""Naming a batch's groups of like images."""

import re

import pytest
from playwright.sync_api import expect

from oodflow import Store
from support.browser import GOOD, HOSTILE, MAY_LEAVE, Held, as_admin, check_access, listed_answers, press, visit
from support.pictures import NORMAL, encoded, plates, scratched

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(2)>"


def mixed_batch():
    """An unreadable file, a good plate, and then four dents and three spots of paint, the dents under one name."""
    files = [("cut.png", NORMAL[:80]), ("good.png", encoded(GOOD[2]))]
    for number, image in enumerate(plates(7, seed=1)):
        left = 17 + 17 * number
        if number % 2:
            image[70:84, left : left + 14] = (40, 170, 70)
            files.append((f"paint{number}.png", encoded(image)))
        else:
            files.append((HOSTILE, encoded(scratched(image, (left, 40, 14, 14)))))
    return [("files", each) for each in files]


def name_all(group, kind):
    group.get_by_label("Kind of defect").fill(kind)
    group.get_by_role("button", name="Name all").press("Enter")


def test_groups_are_looked_through_named_at_once_and_taught(page, site, inspector):
    Store(site.store).save(inspector, "groups")
    job = site.http.post("/v1/detectors/groups/jobs?keep_images=true", files=mixed_batch()).json()["id"]
    groups = site.ended(job)["summary"]["groups"]
    assert [sorted(group["positions"]) for group in groups] == [[2, 4, 6, 8], [3, 5, 7]]
    visit(page, f"jobs/{job}?show=passed")
    dents = page.get_by_role("group", name="Group 1")
    paint = page.get_by_role("group", name="Group 2")
    expect(dents).to_contain_text(f"4 images like {HOSTILE}")

    paint.get_by_role("button", name="Look through").click()
    typical, *others = groups[1]["filenames"]
    expect(page.locator("#dialog-viewer[aria-busy=false] .heading")).to_have_text(f"Flagged1 of 3{typical}")
    page.keyboard.press("f")
    page.keyboard.press("Escape")
    name_all(paint, " . ")
    expect(page.locator("#error")).to_contain_text("Type the kind of defect first")
    name_all(paint, "pain")
    expect(paint.get_by_role("status")).to_have_text("Your answers: 1 fine, 2 pain.")
    paint.get_by_role("button", name="Take back").click()
    expect(paint.get_by_role("status")).to_have_text("Your answers: 1 fine.")
    name_all(paint, "paint")
    expect(paint.get_by_role("status")).to_have_text("Your answers: 1 fine, 2 paint.")
    name_all(dents, MARKUP)
    expect(dents.get_by_role("status")).to_have_text(f"Your answers: 4 {MARKUP}.")
    check_access(page)

    page.wait_for_function(MAY_LEAVE)
    page.reload()
    name_all(dents, "dent")
    expect(dents.get_by_role("status")).to_have_text("Your answers: 4 dent.")
    as_admin(page)
    page.locator("#answers").click()
    expected = [[typical, "Fine"], *([name, "paint"] for name in others), *[[HOSTILE, "dent"]] * 4]
    assert sorted(listed_answers(page)) == sorted(expected)
    press(page, "Make a new version")
    expect(page.locator("#jobs-view")).to_contain_text("The kinds that were named: paint (2), dent (4).")


def test_copying_the_images_of_stored_answers_does_not_warn_of_leaving(page, site, inspector):
    Store(site.store).save(inspector, "leaving")
    job = site.http.post("/v1/detectors/leaving/jobs?keep_images=true", files=mixed_batch()).json()["id"]
    site.ended(job)
    copies = Held(page, re.compile(r"\?original"))
    visit(page, f"jobs/{job}?show=passed")
    name_all(page.get_by_role("group", name="Group 1"), "dent")
    copies.wait()
    page.wait_for_function(MAY_LEAVE)
    page.evaluate(f"""() => {{
        window.mayLeave = [];
        addEventListener("answers", () => queueMicrotask(() => mayLeave.push(({MAY_LEAVE})())));
    }}""")

    copies.release()
    page.wait_for_function("() => mayLeave.length >= 4")
    assert page.evaluate("mayLeave") == [True] * 4
