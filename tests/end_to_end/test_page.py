import io
import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from oodflow import Store
from support.jobs import cancelled_batch
from support.pictures import NORMAL, encoded, folder_of, plates, scenes, scratched, touches, zipped
from support.processes import Cluster, program

pytestmark = pytest.mark.slow

HOSTILE = "<img src=x onerror=alert(1)>.png"
FLAW, GOOD = (150, 30, 12, 12), plates(3, seed=1)
BAD = scratched(GOOD[0], FLAW)
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=["--disable-quic"])


@pytest.fixture(scope="module")
def site(tmp_path_factory, inspector):
    with Cluster(tmp_path_factory.mktemp("page")) as cluster:
        Store(cluster.store).save(inspector, "plates")
        keys = {"OODFLOW_API_KEY": "user", "OODFLOW_ADMIN_KEY": "admin", "OODFLOW_GALLERY_SIZE": "6"}
        server = cluster.serve(env=keys).wait()
        server.http.headers["Authorization"] = "Bearer user"
        server.store = cluster.store
        yield server


@pytest.fixture
def page(browser, site):
    """Signed in, at a phone's width. It may raise no dialog or error, and ask nothing of another host."""
    page, trouble = browser.new_page(viewport={"width": 375, "height": 700}), []
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("pageerror", lambda error: trouble.append(error))
    page.route(
        lambda url: not url.startswith(site.url), lambda route: (trouble.append(route.request.url), route.abort())
    )
    page.goto(site.url)
    give_key(page, "Enter the API key", "user")
    expect(page.locator("#detector")).to_have_value("demo")
    yield page
    page.close()
    assert trouble == []


def give_key(page, prompt, key):
    expect(page.get_by_role("dialog", name=prompt)).to_be_visible()
    page.keyboard.type(key)
    page.keyboard.press("Enter")


def file(name, data):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": data}


def press(page, name):
    """Reaches a button or a link by Tab alone, and presses Enter."""
    expect(control := page.locator("button, a").filter(has_text=name, visible=True).first).to_be_enabled()
    for _ in range(80):
        if control.evaluate("each => each === document.activeElement"):
            return page.keyboard.press("Enter")
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab does not reach {name}")


def check_access(page):
    found = Axe().run(page).response["violations"]
    serious = [each for each in found if each["impact"] in ("serious", "critical")]
    assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == []
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def test_tries_show_their_verdict_on_a_phone_follow_the_rate_and_are_no_traffic(page, site, demo):
    viewer = page.locator("#score-viewer")
    page.get_by_role("button", name="strange-blurred").press("Enter")
    expect(viewer.locator(".reasons")).to_contain_text("Less fine detail")
    expect(viewer.get_by_text("Flagged", exact=True)).to_be_in_viewport()
    check_access(page)

    dimmed = [encoded(Image.open(io.BytesIO(NORMAL)).point(lambda level, n=n: level * n // 40)) for n in range(20, 40)]
    dim = next(each for each in dimmed if 0.01 < demo.score(each)[0].p_value <= 0.2)
    make = "([n, b]) => { const t = new DataTransfer(); t.items.add(new File([new Uint8Array(b)], n)); return t }"
    page.dispatch_event("#score-drop", "drop", {"dataTransfer": page.evaluate_handle(make, [HOSTILE, list(dim)])})
    expect(viewer.locator(".heading")).to_contain_text(f"Normal{HOSTILE}")
    expect(viewer).to_contain_text("The p-value is")
    assert viewer.locator("canvas").count() == 0
    rates = page.get_by_label("False-alarm rate")
    assert float(rates.locator("option").first.get_attribute("value")) == 0.0004
    rates.select_option("0.2")
    expect(page.locator("#tries .badge")).to_have_text(["Flagged", "Flagged"])
    expect(viewer.locator(".heading")).to_contain_text(f"Flagged{HOSTILE}")

    assert site.http.get("/v1/detectors/demo/drift").json()["sources"] == {}
    assert site.metric('oodflow_images_total{detector="demo",mode="live"') == 0


def test_any_format_is_shown_upright_with_its_box_and_each_bad_file_is_named(page):
    (exif := Image.Exif())[0x0112] = 6
    sideways = encoded(Image.fromarray(BAD).rotate(90, expand=True), "WEBP", lossless=True, exif=exif)
    good = [file("a.webp", sideways), file("b.tif", encoded(BAD, "TIFF")), file("c.ppm", encoded(BAD, "PPM"))]
    page.select_option("#detector", "plates")
    page.set_input_files("#score-files", [*good, file(".hidden", b"x"), file("notes.txt", b"x"), file("zero.png", b"")])
    tries, viewer = page.locator("#tries li"), page.locator("#score-viewer")
    expect(tries.locator(".badge")).to_have_text(["Unreadable", *["Flagged"] * 3, "Unreadable", "Unreadable"])
    expect(tries.first).to_contain_text(".hiddenUnreadableNot an image")
    expect(tries.last).to_contain_text("zero.pngUnreadableThe file is empty")

    page.locator("#tries button").first.focus()
    for each in good:
        page.keyboard.press("ArrowRight")
        expect(viewer.locator("h3")).to_have_text(each["name"])
        picture, box = (viewer.locator(part).first.bounding_box() for part in (".frame img", "rect.box"))
        scale = picture["width"] / 192
        assert picture["height"] == pytest.approx(128 * scale, abs=1)
        drawn = (box["x"] - picture["x"], box["y"] - picture["y"], box["width"], box["height"])
        assert touches([side / scale for side in drawn], FLAW) and box["width"] < picture["width"] / 2
        assert viewer.locator(".frame img").evaluate("image => image.decode().then(() => image.naturalWidth)") == 192
    expect(viewer.locator(".similar")).to_contain_text("The most similar normal image: #")
    expect(viewer.locator("canvas")).to_have_count(1)
    page.keyboard.press("h")
    expect(viewer.locator("canvas, rect.box")).to_have_count(0)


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
    Store(site.store).delete("elsewhere")


def test_a_batch_is_confirmed_reviewed_by_keyboard_taught_and_rolled_back(page, site, inspector):
    Store(site.store).save(inspector, "line")
    sticker = scratched(GOOD[1], (20, 80, 16, 16))
    files = {
        "café.png": encoded(BAD),
        "sticker.png": encoded(sticker),
        HOSTILE: encoded(GOOD[2]),
        "cut.png": NORMAL[:80],
    }
    press(page, "Batch")
    page.set_input_files("#batch-files", file("parts.zip", zipped(files | {"notes.txt": b"x"})))
    expect(page.locator("#batch-start")).to_have_text("Score with demo")
    page.select_option("#detector", "line")
    check_access(page)
    lost = iter([True])
    page.route("**/v1/jobs/*", lambda route: route.abort() if next(lost, False) else route.fallback())
    press(page, "Score with line")
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(4)
    assert [job["detector"] for job in site.http.get("/v1/jobs").json()["jobs"] if "expires" in job][:1] == ["line"]
    expect(rows.filter(has_text="café")).to_contain_text(re.compile(r"less familiar region.*pixels at x 1\d\d"))
    expect(rows.last).to_contain_text("parts.zip/cut.pngThe image is truncated")
    expect(page.locator("details li")).to_have_text(["parts.zip/notes.txt"])
    with page.expect_download() as download:
        press(page, "Download CSV")
    assert (text := download.value.path().read_text()).startswith("\ufefffilename") and "café.png" in text

    page.get_by_label("Show").select_option("flagged")
    page.get_by_label("Order").select_option("name")
    page.reload()
    expect(rows.get_by_role("button")).to_have_text(["parts.zip/café.png", "parts.zip/sticker.png"])
    check_access(page)
    press(page, "Review these")
    for name, key in (("café", "d"), ("sticker", "f")):
        expect(page.locator("#dialog-viewer[aria-busy=false] h3")).to_contain_text(name)
        expect(page.locator("#dialog-viewer rect.box").first).to_be_visible()
        page.keyboard.press(key)
    expect(page.locator("#answers")).to_contain_text("1 fine, 1 defect")
    check_access(page)
    press(page, "Make a new version")
    give_key(page, "Enter the admin key", "admin")
    expect(page.locator("#jobs-view")).to_contain_text("Of 1 fine image, 1 flagged before, and 0 now.")
    assert not site.score(files["sticker.png"], detector="line").json()["results"][0]["ood"]

    press(page, "Roll back to version 1")
    expect(page.locator("#versions .row")).to_contain_text(["Version 2", "Version 1In use"])
    check_access(page)
    press(page, "Delete")
    page.get_by_role("dialog").get_by_role("button", name="Delete").press("Enter")
    expect(page.locator("#versions article")).to_have_count(1)
    assert Store(site.store).versions("line") == [1]


def test_a_large_partial_batch_is_marked_and_paged(page, site):
    cancelled_batch(site.store, 100_000, 120_000)
    press(page, "Batch")
    press(page, "120,000 images with demo")
    expect(page.locator("#jobs-view")).to_contain_text("These results are partial: 100,000 of 120,000 images")
    names = page.locator("tbody button")
    expect(names.first).to_have_text("parts/7.png")
    press(page, "Next page")
    expect(names).to_have_text([f"parts/{number}.png" for number in range(57, 107)])
    page.locator("#jobs-view").get_by_label("False-alarm rate").select_option("0.2")
    expect(page.locator(".figures")).to_contain_text("20,000flagged")
    page.get_by_label("Name has").fill("S/9999")
    expect(names).to_have_count(11)
    names.first.press("Enter")
    expect(page.locator("#dialog-viewer")).to_contain_text("did not keep its images")
    page.keyboard.press("Escape")
    with page.expect_download() as download:
        press(page, "Download partial CSV")
    assert download.value.suggested_filename == "demo-results-PARTIAL-100000-of-120000.csv"


def test_one_fit_is_made_with_a_drawn_region_and_is_found_again(page, site, tmp_path, detector):
    Store(site.store).save(detector, "shop")
    (folder_of(tmp_path / "photos", scenes(12, side=100)) / "labels.txt").write_text("cat")
    press(page, "Fit")
    page.set_input_files("#fit-folder", tmp_path / "photos")
    page.get_by_text("Choose where it looks").press("Enter")
    (frame := page.locator("#region-stage .frame")).scroll_into_view_if_needed()
    x, y, side, _ = frame.bounding_box().values()
    page.mouse.move(x + 0.1 * side, y + 0.2 * side)
    page.mouse.down()
    page.mouse.move(x + 0.9 * side, y + 0.8 * side)
    page.mouse.up()
    page.get_by_label("Ignore this").check()
    press(page, "Add an area")
    check_access(page)
    page.fill("#fit-name", "shop")
    page.select_option("#fit-kind", "space=pixel-ae")
    page.locator("#fit-start").evaluate("button => { button.click(); button.click() }")
    expect(page.get_by_role("dialog", name="shop exists")).to_contain_text("take over from version 1")
    press(page, "Make a new version")
    give_key(page, "Enter the admin key", "admin")
    expect(page.get_by_role("heading", name="Fit of shop")).to_be_visible()

    page.goto(f"{site.url}/#fit")
    page.reload()
    press(page, "Fit of shop")
    told = page.locator("#jobs-view")
    expect(told).to_contain_text(re.compile("Learning|Reading|Testing|Studying|How good"))
    expect(told).to_contain_text(re.compile(r"Of 1,000 normal ones, expect between \d+ and \d+.*A wrong subject"))
    expect(told.locator("figure img")).to_have_count(10)
    check_access(page)
    described = site.http.get("/v1/detectors/shop").json()
    assert (described["versions"], described["roi"], described["masked"]) == ([1, 2], [10, 20, 80, 60], True)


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


def test_the_page_waits_for_a_stopped_server_and_keeps_its_tries(page, site):
    page.get_by_role("button", name="normal-boot").click()
    expect(badges := page.locator("#tries .badge")).to_have_text(["Normal"])
    site.kill()
    page.set_input_files("#score-files", file("a.png", NORMAL))
    expect(page.locator("#waiting")).to_contain_text("The server cannot be reached")
    expect(badges).to_have_text(["Waiting", "Normal"])
    site.start()
    expect(badges).to_have_text(["Normal", "Normal"])
    expect(page.locator("#waiting")).to_be_hidden()


def test_the_api_description_works_offline(page, site):
    page.goto(f"{site.url}/docs")
    expect(page.locator(".opblock").first).to_be_visible()
