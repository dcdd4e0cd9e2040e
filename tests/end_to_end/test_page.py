import pytest
from playwright.sync_api import expect, sync_playwright

from support.pictures import NORMAL, STRANGE, encoded, folder_of, noisy, scenes
from support.processes import Cluster, program

HOSTILE = "<img src=x onerror=alert(1)>.png"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=["--disable-quic"])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("page")) as cluster:
        keys = {"OODFLOW_API_KEY": "user", "OODFLOW_ADMIN_KEY": "admin", "OODFLOW_GALLERY_SIZE": "6"}
        server = cluster.serve(env=keys).wait()
        server.http.headers["Authorization"] = "Bearer user"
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
    assert page.evaluate("document.documentElement.scrollWidth") <= 375 or page.url.endswith("/docs")
    page.close()
    assert trouble == []


def give_key(page, prompt, key):
    expect(page.get_by_role("dialog", name=prompt)).to_be_visible()
    page.keyboard.type(key)
    page.keyboard.press("Enter")


def file(name, data):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": data}


def test_a_sample_is_scored_by_keyboard(page):
    page.get_by_role("button", name="strange-blurred").press("Enter")
    expect(page.locator(".result")).to_contain_text("Out of distribution")
    expect(page.locator(".result li").first).to_contain_text("less fine detail")
    expect(page.locator(".result").get_by_role("img", name="images above")).to_be_visible()


def test_a_dropped_files_name_stays_text(page):
    make = "([n, b]) => { const t = new DataTransfer(); t.items.add(new File([new Uint8Array(b)], n)); return t }"
    page.dispatch_event("#score-drop", "drop", {"dataTransfer": page.evaluate_handle(make, [HOSTILE, list(NORMAL)])})
    expect(page.locator(".result h3")).to_have_text(HOSTILE)
    expect(page.locator(".result .badge")).to_have_text("Normal")


def test_an_error_is_shown(page):
    page.set_input_files("#score-files", file("notes.txt", b"hello"))
    expect(page.get_by_role("alert")).to_contain_text("notes.txt: not an image")


def test_a_batch_runs_and_downloads(page):
    page.get_by_role("link", name="Batch").click()
    page.set_input_files("#batch-files", [file("a.png", NORMAL), file(HOSTILE, STRANGE)])
    expect(page.locator("#batch-job figcaption").first).to_contain_text(HOSTILE)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 3


def test_a_folder_becomes_a_detector_and_its_drift_shows(page, site, tmp_path):
    (folder_of(tmp_path / "photos", scenes(60)) / "labels.txt").write_text("cat")
    page.get_by_role("link", name="Fit").click()
    page.set_input_files("#fit-folder", tmp_path / "photos")
    page.fill("#fit-name", "shop")
    page.select_option("#fit-space", "pixel-ae")
    page.get_by_role("button", name="Fit", exact=True).click()
    give_key(page, "Enter the admin key", "admin")
    expect(page.locator("#fit-job")).to_contain_text("60images given0unreadable")
    expect(page.locator("#detector")).to_have_value("shop")

    site.score(*map(encoded, noisy(scenes(100, seed=1), 25)), detector="shop", source=HOSTILE)
    page.get_by_role("link", name="Monitor").click()
    expect(page.locator("#drift")).to_contain_text(f"Drifted{HOSTILE}")
    expect(page.locator("#gallery figure")).to_have_count(6)


def test_the_api_description_works_offline(page, site):
    page.goto(f"{site.url}/docs")
    expect(page.locator(".opblock").first).to_be_visible()
