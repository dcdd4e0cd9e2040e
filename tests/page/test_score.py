import io

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from oodflow import Store
from support.browser import BAD, FLAW, GOOD, HOSTILE, LAPTOP, PHONE, STICKER, check_access, file, give_key, press, visit
from support.pictures import NORMAL, encoded, folder_of, plates, scratched, touches, zipped

pytestmark = pytest.mark.slow

_DROP = """([name, bytes]) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([new Uint8Array(bytes)], name));
    return transfer;
}"""
_IS_UNCOVERED = """button => {
    const { x, y, width, height } = button.getBoundingClientRect();
    return button.contains(document.elementFromPoint(x + width / 2, y + height - 2));
}"""


def test_tries_show_their_verdict_on_a_phone_follow_the_rate_and_are_no_traffic(page, site, demo):
    def traffic():
        sources = site.http.get("/v1/detectors/demo/drift").json()["sources"]
        return set(sources), site.metric('oodflow_images_total{detector="demo",mode="live"')

    before = traffic()  # other tests share the site
    expect(page.get_by_role("heading", name="whether it is like your normal ones")).to_be_in_viewport()
    check_access(page)
    viewer = page.locator("#score-viewer")
    page.get_by_role("button", name="strange-blurred").press("Enter")
    expect(viewer.locator(".reasons")).to_contain_text("less fine detail")
    expect(viewer.get_by_text("Flagged", exact=True)).to_be_in_viewport()
    check_access(page)

    dimmed = [encoded(Image.open(io.BytesIO(NORMAL)).point(lambda level, n=n: level * n // 40)) for n in range(20, 40)]
    dim = next(each for each in dimmed if 0.01 < demo.score(each)[0].p_value <= 0.2)
    page.dispatch_event("#score-drop", "drop", {"dataTransfer": page.evaluate_handle(_DROP, [HOSTILE, list(dim)])})
    expect(viewer.locator(".heading")).to_have_text(f"Normal1 of 2{HOSTILE}")
    expect(page.locator("#tries-summary")).to_have_text("2 images: 1 flagged, 1 normal. By version 1 of demo, at 1%.")
    assert viewer.locator("path.heat").count() == 0
    rates = page.get_by_label("False-alarm rate").first
    assert float(rates.locator("option").first.get_attribute("value")) == 0.0004
    rates.select_option("0.2")
    expect(page.locator("#tries .badge")).to_have_text(["Flagged", "Flagged"])
    expect(viewer.locator(".heading")).to_have_text(f"Flagged1 of 2{HOSTILE}")

    assert traffic() == before


def test_any_format_is_shown_upright_with_its_box_and_each_bad_file_is_named(page):
    exif = Image.Exif()
    exif[0x0112] = 6
    sideways = encoded(Image.fromarray(BAD).rotate(90, expand=True), "WEBP", lossless=True, exif=exif)
    good = [file("a.webp", sideways), file("b.tif", encoded(BAD, "TIFF")), file("c.ppm", encoded(BAD, "PPM"))]
    page.select_option("#detector", "plates")
    page.set_input_files("#score-files", [*good, file(".hidden", b"x"), file("notes.txt", b"x"), file("zero.png", b"")])
    tries = page.locator("#tries li")
    viewer = page.locator("#score-viewer")
    expect(tries.locator(".badge")).to_have_text(["Unreadable", *["Flagged"] * 3, "Unreadable", "Unreadable"])
    expect(tries.first).to_contain_text(".hiddenUnreadableNot an image")
    expect(tries.last).to_contain_text("zero.pngUnreadableThe file is empty")

    for each in good:
        page.keyboard.press("ArrowRight")
        expect(viewer.locator("h3")).to_have_text(each["name"])
        picture = viewer.locator(".frame img").bounding_box()
        box = viewer.locator("rect.box").bounding_box()
        scale = picture["width"] / 192
        assert picture["height"] == pytest.approx(128 * scale, abs=1)
        drawn = (box["x"] - picture["x"], box["y"] - picture["y"], box["width"], box["height"])
        assert touches([side / scale for side in drawn], FLAW)
        assert box["width"] < picture["width"] / 2
        assert viewer.locator(".frame img").evaluate("image => image.decode().then(() => image.naturalWidth)") == 192
    expect(viewer.locator("path.heat")).to_have_count(1)
    page.keyboard.press("h")
    expect(viewer.locator("path.heat, rect.box")).to_have_count(0)


def test_the_image_fills_the_room_and_zooms_and_the_buttons_stay_put(page):
    page.select_option("#detector", "plates")
    tall = np.ascontiguousarray(np.rot90(BAD))
    files = [file("a.png", tall), file("b" + " long" * 40 + ".png", GOOD[2]), file("c.png", b"x")]
    page.set_input_files("#score-files", files)
    expect(page.locator("#tries-summary")).to_contain_text("1 unreadable.")
    buttons = page.locator("#score-viewer .keys button")
    picture = page.locator("#score-viewer .frame")

    for size, least_height in ((PHONE, 330), ({"width": 1280, "height": 800}, 640), (LAPTOP, 490)):
        page.set_viewport_size(size)
        page.locator("#tries button").first.click()
        assert picture.bounding_box()["height"] > least_height
        expect(picture).to_be_in_viewport(ratio=0.99)
        places = [each.bounding_box() for each in buttons.all()]
        for key in "df":
            page.keyboard.press(key)
            assert [each.bounding_box() for each in buttons.all()] == places
            assert all(each.evaluate(_IS_UNCOVERED) for each in buttons.all())
    check_access(page)

    page.locator("#tries button").first.click()
    before = picture.bounding_box()
    x = before["x"] + before["width"] / 2
    y = before["y"] + before["height"] / 4
    page.mouse.dblclick(x, y)
    after = picture.bounding_box()
    assert after["height"] == pytest.approx(3 * before["height"], abs=2)
    assert after["y"] + after["height"] / 4 == pytest.approx(y, abs=4)
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowLeft")
    assert picture.bounding_box() == before


def test_marks_have_a_dark_and_a_light_line_and_tint_nothing(page):
    page.set_viewport_size(LAPTOP)
    page.select_option("#detector", "plates")
    page.set_input_files("#score-files", file("a.png", BAD))
    frame = page.locator("#score-viewer .frame")
    expect(frame.locator("rect.box")).to_be_visible()
    marked = np.asarray(Image.open(io.BytesIO(frame.screenshot())).convert("L"))
    page.keyboard.press("h")
    plain = np.asarray(Image.open(io.BytesIO(frame.screenshot())).convert("L"))

    drawn = marked[marked != plain]
    assert min((drawn < 10).mean(), (drawn > 245).mean()) > 0.05
    scale = len(plain) / len(BAD)
    row = round(scale * (FLAW[1] + FLAW[3] / 2))
    column = round(scale * (FLAW[0] + FLAW[2] / 2))
    assert marked[row, column] == plain[row, column]


def test_an_archive_is_offered_to_batch(page):
    page.select_option("#detector", "plates")
    page.set_input_files("#score-files", [file("parts.zip", zipped({"a.png": NORMAL})), file("clip.mp4", b"x")])
    expect(page.locator("#batch-offer")).to_contain_text("These 2 files are work for Batch")
    expect(page.locator("#tries li")).to_have_count(0)
    press(page, "Take to Batch")
    expect(page.locator("#batch-chosen")).to_have_text("2 files will be scored with version 1 of plates.")


def test_a_link_gives_its_own_version_or_a_message(page, site, detector):
    for _ in range(2):
        Store(site.store).save(detector, "twice")
    visit(page, "versions?detector=twice")
    page.get_by_role("article").last.get_by_role("link", name="Try it").click()
    expect(page.locator("#detector-facts")).to_contain_text("Version 1 is not in use: version 2 is.")
    page.set_input_files("#score-files", file("a.png", NORMAL))
    expect(page.locator("#tries li")).to_contain_text("version 1")

    for asked, missing in (("nobody", "detector called nobody"), ("twice@9", "version 9 of twice")):
        visit(page, f"score?detector={asked}")
        expect(page.get_by_role("alert")).to_contain_text(f"There is no {missing}")
        expect(page.locator("#tries .badge")).to_have_text("Waiting")
    press(page, "Use the current version")
    expect(page.locator("#tries li")).to_contain_text("version 2")


def test_keys_can_be_declined_and_changed_and_the_picker_stays_fresh(page, site, detector):
    press(page, "Key")
    give_key(page, "Enter a key", "wrong")
    expect(page.get_by_role("dialog", name="Enter the key")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_role("alert")).to_contain_text("This server needs a key")
    press(page, "Key")
    give_key(page, "Enter a key", "user")
    expect(page.get_by_role("alert")).to_be_hidden()
    Store(site.store).save(detector, "elsewhere")
    expect(page.locator("#detector")).to_contain_text("elsewhere")


def test_the_api_description_works_offline(page, site):
    page.goto(f"{site.url}/docs")
    expect(page.locator(".opblock").first).to_be_visible()


def test_a_kind_is_shown_and_no_rate_changes_a_threshold_of_ones_own(page, site, inspector, tmp_path):
    folder_of(tmp_path / "dent", [scratched(image, FLAW) for image in plates(3, seed=5)])
    taught = inspector.teach(defect=tmp_path)
    flaw, sticker = (each.score for each in taught.score([BAD, STICKER]))
    Store(site.store).save(taught, "kinds")
    visit(page, "score?detector=kinds&alpha=0.2")
    page.set_input_files("#score-files", [file("a.png", BAD), file("b.png", STICKER)])
    expect(page.locator("#score-viewer .kind")).to_have_text("It is like the kind dent.")
    expect(page.locator("#tries .badge")).to_have_text(["Flagged", "Flagged"])
    page.keyboard.press("k")
    expect(page.locator("#kinds option")).to_have_attribute("value", "dent")

    Store(site.store).save(taught.teach(threshold=max(flaw, sticker) + 1), "kinds")
    expect(page.locator("#tries-summary")).to_have_text(
        "2 images: 2 normal. By version 2 of kinds, at its own threshold."
    )
    expect(page.locator("#score-alpha")).to_contain_text("no false-alarm rate is promised")
    job = site.submit({"a.png": encoded(BAD)}, "kinds").json()["id"]
    visit(page, f"jobs/{job}?alpha=0.2")
    expect(page.locator("tbody .badge")).to_have_text("Normal")
    expect(page.locator("#jobs-view").get_by_label("False-alarm rate")).to_have_count(0)
