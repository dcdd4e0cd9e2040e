import re

import pytest
from PIL import Image
from playwright.sync_api import expect

from support.browser import as_admin, check_access, file, give_key, press, visit
from support.pictures import encoded, folder_of, scenes, zipped

pytestmark = pytest.mark.slow

PHOTOS = scenes(12, side=100)


def drag(page, start, end):
    """Between two points, in shares of the picture."""
    frame = page.locator("#region-stage .frame")
    frame.scroll_into_view_if_needed()
    x, y, width, height = frame.bounding_box().values()
    page.mouse.move(x + start[0] * width, y + start[1] * height)
    page.mouse.down()
    page.mouse.move(x + end[0] * width, y + end[1] * height)
    page.mouse.up()


def typed_boxes(page):
    return [int(each.input_value()) for each in page.locator("#areas input").all()]


def test_a_fit_is_drawn_on_a_small_copy_watched_and_made_again_from_its_own_settings(page, site, tmp_path):
    started = []

    def shorten(route):
        started.append(route.request.url)
        route.fallback(url=f"{route.request.url}&epochs=1")

    page.route(re.compile(r"v1/detectors\?"), shorten)
    press(page, "Fit")
    page.fill("#fit-name", "shop")
    page.select_option("#fit-preset", "pixel-ae")
    page.set_input_files("#fit-files", [file(f"{number}.png", photo) for number, photo in enumerate(PHOTOS[:5])])
    page.locator("#fit-start").click()
    expect(page.locator("#fit-problem")).to_have_text(
        "A fit takes 10 different images, and you have chosen 5. Add 5 or more."
    )
    page.get_by_text("Choose where it looks").press("Enter")
    expect(page.locator("#region-caption")).to_contain_text("0.png, 100 \u00d7 100")
    drag(page, (0.1, 0.2), (0.9, 0.8))
    (folder_of(tmp_path / "photos", PHOTOS[5:]) / "labels.txt").write_text("cat")
    page.set_input_files("#fit-folder", tmp_path / "photos")
    expect(page.locator("#fit-chosen")).to_contain_text("13 files chosen")
    page.set_input_files("#region-file", file("half.png", Image.fromarray(PHOTOS[0]).reduce(2)))
    expect(page.locator("#region-caption")).to_contain_text("half.png, 50 \u00d7 50")
    page.get_by_label("Ignore this").check()
    press(page, "Add an area")
    page.keyboard.press("Control+a")
    page.keyboard.type("15")
    page.keyboard.press("Enter")
    assert typed_boxes(page) == [5, 10, 40, 30, 15, 13, 25, 25]
    page.get_by_text("More settings").click()
    expect(page.get_by_label("Tolerance")).to_have_value("normal")
    page.get_by_label("Tolerance").select_option("none")
    expect(page.locator("#fit-pictures")).not_to_be_checked()
    page.locator("#fit-pictures").check()
    check_access(page)
    assert started == []

    page.locator("#fit-start").evaluate("button => { button.click(); button.click() }")
    give_key(page, "Enter the admin key", "admin")
    expect(page.get_by_role("heading", name="Fit of shop on 0.png and more")).to_be_visible()
    page.goto(f"{site.url}/#fit")
    page.reload()
    press(page, "Fit of shop")
    told = page.locator("#jobs-view")
    expect(told).to_contain_text(re.compile(r"Of 1,000 normal ones, expect between \d+ and \d+.*A wrong subject"))
    expect(told.locator("figure img")).to_have_count(10)
    check_access(page)
    first = site.http.get("/page/detectors/shop/settings").json()
    assert (first["version"], first["roi"], bool(first["mask"])) == (1, [10, 20, 80, 60], True)
    press(page, "Try it")
    page.set_input_files("#score-files", file("a.png", PHOTOS[0]))
    expect(page.locator("#score-viewer .similar")).to_contain_text("The most similar normal image")

    press(page, "Fit")
    page.fill("#fit-name", "shop")
    expect(page.locator("#fit-base")).to_contain_text("starts from the settings of version 1 of shop")
    expect(page.locator("#fit-preset")).to_have_value("pixel-ae")
    assert typed_boxes(page) == [10, 20, 80, 60]
    page.locator("#fit-pictures").uncheck()
    archive = zipped({f"{number}.png": encoded(photo) for number, photo in enumerate(PHOTOS[:10])})
    page.set_input_files("#fit-files", file("ten.zip", archive))
    page.locator("#fit-start").click()
    expect(page.get_by_role("dialog", name="shop exists")).to_contain_text("take over from version 1")
    press(page, "Make a new version")
    expect(told).to_contain_text(re.compile(r"This made version 2 of shop.*ten.zip/\d.png"))
    expect(told.locator("img")).to_have_count(0)
    second = site.http.get("/page/detectors/shop/settings").json()
    assert (second["roi"], second["mask"]) == (first["roi"], first["mask"])
    assert second["options"] == {"space": ["pixel-ae"], "tolerance": "none"}

    press(page, "Versions")
    newest, oldest = (page.get_by_role("article").nth(rank) for rank in range(2))
    expect(newest.get_by_role("listitem")).to_have_text(
        ["Normal images: 10 (was 12).", "False-alarm rate: 9.1% (was 7.7%).", "Pictures: not set (was kept)."]
    )
    oldest.get_by_role("link", name="Report").click()
    expect(page.locator("#report-view")).to_contain_text(re.compile("Report on version 1 of shop.*12images given"))
    check_access(page)


def test_a_fit_that_fails_names_the_true_cause_and_loses_nothing(page):
    as_admin(page)
    visit(page, "fit?name=mixed")
    images = [*PHOTOS[:6], *PHOTOS[6:, :50]]
    page.set_input_files("#fit-files", [file(f"{number}.png", image) for number, image in enumerate(images)])
    page.get_by_text("Choose where it looks").click()
    page.locator("#area-add").click()
    page.locator("#fit-start").click()
    expect(page.locator("#jobs-view")).to_contain_text("takes images of one shape, but 6 of the 12 are not shaped like")
    press(page, "Back to the form")
    expect(page.locator("#fit-chosen")).to_contain_text("12 files chosen")
    expect(page.locator("#fit-problem")).to_contain_text("The fit failed")
    assert typed_boxes(page) == [25, 25, 50, 50]


def test_a_running_fit_has_one_bar_that_ignores_its_stages_and_gives_the_time_left(page):
    """The job's reports are staged here. The service's tests check the figures in real ones."""
    job = {"id": "staged", "kind": "fit", "status": "running", "detector": "shop"}
    page.route("**/v1/jobs/staged", lambda route: route.fulfill(json=job))
    told = page.locator("#jobs-view")
    for done, fraction, seconds, words in ((59, 0.3, 130, "2 minutes"), (1, 0.8, 28, "30 seconds")):
        stage = {"stage": "pixel-ae: autoencoder", "done": done, "total": 60}
        job["progress"] = stage | {"fraction": fraction, "seconds_left": seconds}
        visit(page, "jobs/staged")
        expect(told).to_contain_text(f"About {words} left")
        expect(told.get_by_role("progressbar")).to_have_js_property("position", fraction)
