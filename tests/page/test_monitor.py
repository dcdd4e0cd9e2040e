"""The Monitor and History views."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support.browser import BAD, GOOD, HOSTILE, LAPTOP, PHONE, check_access, visit
from support.pictures import NORMAL, encoded, plates

pytestmark = pytest.mark.slow


def test_monitor_puts_trouble_first_and_shows_when_it_is_stale(page, site):
    page.set_viewport_size(LAPTOP)
    page.emulate_media(color_scheme="dark")
    site.score(NORMAL, source="aisle")
    site.score(encoded(GOOD[1]), encoded(BAD), encoded(GOOD[2]), detector="plates", source="yard")
    site.score(*map(encoded, plates(24, seed=2)), detector="plates", source=HOSTILE)
    site.score(*[encoded(0 * BAD)] * 5, detector="plates", source=HOSTILE)
    visit(page, "monitor")
    door = page.get_by_role("article", name=HOSTILE)
    yard = page.get_by_role("article", name="yard")
    expect(door).to_contain_text(re.compile(r"29images.*5 dark frames"))
    expect(yard).to_contain_text("33%flagged")
    expect(page.get_by_role("article", name="aisle of demo")).to_be_visible()
    # On a slow machine these cameras fall silent meanwhile, which is trouble too.
    expect(door.locator(".badge")).to_have_text(re.compile("Covered or dark|Silent"))
    tones = page.locator("#cameras article").evaluate_all("cards => cards.map(card => card.matches('.trouble'))")
    assert (tones[0], tones) == (True, sorted(tones, reverse=True))
    expect(page).to_have_title(re.compile(r"\(\d+\) oodflow"))
    expect(door.get_by_role("img", name=re.compile("Version 1 of plates was made"))).to_be_visible()
    expect(door.locator(".pictures img").nth(2)).to_be_visible()
    check_access(page)

    page.route("**/v1/sources*", lambda route: route.abort())
    expect(page.locator("#cameras .badge:not(:text('Stale'))")).to_have_count(0)
    expect(page).to_have_title(re.compile("stale"))
    page.unroute("**/v1/sources*")
    expect(page.locator("#cameras .stale")).to_have_count(0)

    yard.locator(".pictures button").press("Enter")
    expect(page.locator("#dialog-viewer rect.box").first).to_be_visible()


def test_a_silent_camera_can_be_retired(page, site):
    def as_silent(route):
        found = route.fetch().json()
        route.fulfill(json=found | {"sources": [each | {"state": "silent"} for each in found["sources"]]})

    site.score(NORMAL, source="cellar")
    page.route("**/v1/sources?*", as_silent)
    visit(page, "monitor")
    cellar = page.get_by_role("article", name="cellar")
    cellar.get_by_role("button", name="Retire").click()
    page.get_by_role("button", name="Retire it").click()
    expect(cellar).to_have_count(0)
    page.unroute_all(behavior="ignoreErrors")


def test_history_finds_a_part_opens_it_and_gives_csv(page, site):
    site.score(*[NORMAL] * 55, source="belt")
    for name, image in (("part-4711.png", BAD), (HOSTILE, GOOD[1])):
        params = {"filename": name, "source": "belt"}
        site.http.post("/v1/detectors/plates/score", params=params, content=encoded(image))
    visit(page, "history?source=belt")
    rows = page.locator("#history-rows tbody tr")
    expect(rows).to_have_count(50)
    expect(rows.first).to_contain_text(HOSTILE)
    page.get_by_role("button", name="Show older").click()
    expect(rows).to_have_count(57)
    for size in (LAPTOP, PHONE):
        page.set_viewport_size(size)
        check_access(page)

    page.get_by_label("File name").fill("4711")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Search for names that contain 4711").click()
    expect(rows).to_have_text([re.compile(r"part-4711.png.*Flagged.*beltplates@1")])
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    _, line = Path(download.value.path()).read_text().splitlines()
    assert ",plates,1,belt,part-4711.png,ood," in line
    rows.get_by_role("button").click()
    expect(page.locator("#dialog-viewer rect.box").first).to_be_visible()

    visit(page, "history?show=changes&of=plates")
    expect(page.locator("#history-rows")).to_contain_text("Version 1 of plates was made")
