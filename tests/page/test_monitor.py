import re

import pytest
from playwright.sync_api import expect

from support.browser import BAD, GOOD, HOSTILE, check_access
from support.pictures import encoded, plates

pytestmark = pytest.mark.slow


def test_each_camera_has_a_card_and_a_covered_one_shows_within_ten_frames(page, site):
    page.set_viewport_size({"width": 1280, "height": 800})
    page.emulate_media(color_scheme="dark")
    site.score(*map(encoded, plates(24, seed=2)), detector="plates", source=HOSTILE)
    site.score(encoded(GOOD[1]), encoded(BAD), encoded(GOOD[2]), detector="plates", source="yard")
    page.goto(f"{site.url}/#monitor?detector=plates")
    door, yard = (page.get_by_role("article", name=name) for name in (HOSTILE, "yard"))
    expect(door).to_contain_text("Steady")
    for _ in range(5):
        site.score(encoded(0 * BAD), detector="plates", source=HOSTILE)
    expect(door).to_contain_text(re.compile(r"Covered or darkLast seen.*29images in the last minute.*5 dark frames"))
    expect(yard).to_contain_text("33%flagged lately")
    check_access(page)
    yard.get_by_role("button").press("Enter")
    expect(page.locator("#dialog-viewer rect.box").first).to_be_visible()
    expect(page.get_by_role("button", name="This is fine")).to_be_enabled()
