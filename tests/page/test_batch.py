import csv
import io
import re
import unicodedata

import pytest
from playwright.sync_api import expect

from oodflow import Store
from support.browser import BAD, GOOD, HOSTILE, STICKER, check_access, file, give_key, press, visit
from support.jobs import cancelled_batch
from support.pictures import NORMAL, encoded, zipped

pytestmark = pytest.mark.slow


def download(page, button):
    with page.expect_download() as started:
        press(page, button)
    text = started.value.path().read_text()
    assert text.startswith("\ufeff")
    return started.value.suggested_filename, list(csv.DictReader(io.StringIO(text[1:])))


def job_ids(site):
    return [job["id"] for job in site.http.get("/v1/jobs").json()["jobs"]]


def test_a_batch_is_confirmed_reviewed_by_keyboard_taught_and_rolled_back(page, site, inspector):
    Store(site.store).save(inspector, "line")
    from_a_mac = unicodedata.normalize("NFD", "défaut10.png")
    files = {
        from_a_mac: encoded(BAD),
        "défaut2.png": encoded(STICKER),
        HOSTILE: encoded(GOOD[2]),
        "cut.png": NORMAL[:80],
        "notes.txt": b"x",
    }
    press(page, "Batch")
    page.set_input_files("#batch-files", file("parts.zip", zipped(files)))
    expect(page.locator("#batch-start")).to_have_text("Score with demo")
    page.select_option("#detector", "line")
    check_access(page)
    lost = iter([True])
    page.route("**/v1/jobs/*", lambda route: route.abort() if next(lost, False) else route.fallback())
    press(page, "Score with line")
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(4)
    expect(page.get_by_role("heading", name="parts.zip: 4 images with line")).to_be_visible()
    reason = re.escape(inspector.score(BAD)[0].reason[1:])
    expect(rows.filter(has_text="faut10")).to_contain_text(re.compile(rf"{reason}, in .* pixels at x 1\d\d"))
    expect(rows.last).to_contain_text("parts.zip/cut.pngThe image is truncated")
    expect(page.locator("#jobs-view details li")).to_have_text(["parts.zip/notes.txt"])
    _, table = download(page, "Download CSV")
    assert [row["filename"] for row in table] == [f"parts.zip/{name}" for name in files]

    page.get_by_label("Order").select_option("name")
    page.get_by_label("Name has").fill("défaut")
    expect(rows).to_have_count(2)
    page.reload()
    expect(rows.get_by_role("button")).to_have_text(["parts.zip/défaut2.png", f"parts.zip/{from_a_mac}"])
    check_access(page)
    press(page, "Review these")
    for name, key in (("faut2", "f"), ("faut10", "d")):
        expect(page.locator("#dialog-viewer[aria-busy=false] h3")).to_contain_text(name)
        expect(page.locator("#dialog-viewer rect.box")).to_be_visible()
        page.keyboard.press(key)
    check_access(page)
    press(page, "Teach 1 fine, 1 defect")
    press(page, "Make a new version")
    give_key(page, "Enter the admin key", "admin")
    expect(page.locator("#jobs-view")).to_contain_text("Of 1 fine image, 1 flagged before, and 0 now.")
    assert site.score(files["défaut2.png"], detector="line").json()["results"][0]["verdict"] == "normal"

    press(page, "Roll back to version 1")
    expect(page.locator("#versions .heading")).to_contain_text(["Version 2", "Version 1In use"])
    expect(page.get_by_role("article").first).to_contain_text("A lesson of 1 fine image and 1 defect, given to line@1")
    check_access(page)
    press(page, "Delete")
    page.get_by_role("dialog").get_by_role("button", name="Delete").press("Enter")
    expect(page.locator("#versions article")).to_have_count(1)
    assert Store(site.store).versions("line") == [1]


def test_a_large_partial_batch_is_marked_and_paged_and_its_csv_follows_the_rate(page, site):
    cancelled_batch(site.store, 100_000, 120_000)
    press(page, "Batch")
    press(page, "120,000 images with demo")
    expect(page.locator("#jobs-view")).to_contain_text("These results are partial: 100,000 of 120,000 images")
    names = page.locator("tbody button")
    expect(names.first).to_have_text("parts/7.png")
    names.last.click()
    expect(page.locator("#dialog-viewer")).to_contain_text("did not keep its images")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#dialog-viewer .heading")).to_have_text("Flagged51 of 100,000parts/57.png")
    page.keyboard.press("Escape")
    press(page, "Next page")
    expect(names).to_have_text([f"parts/{number}.png" for number in range(57, 107)])
    page.locator("#jobs-view").get_by_label("False-alarm rate").select_option("0.2")
    expect(page.locator(".figures")).to_contain_text("20,000flagged")
    page.get_by_label("Name has").fill("S/9999")
    expect(names).to_have_count(11)
    name, table = download(page, "Download partial CSV")
    assert name == "demo-results-PARTIAL-100000-of-120000.csv"
    assert sum(row["verdict"] == "ood" for row in table) == 20_000


def test_a_batch_keeps_no_images_if_told_so_and_can_be_erased(page, site):
    press(page, "Batch")
    page.set_input_files("#batch-files", file("shoe.png", NORMAL))
    page.get_by_label("Keep the images on the server").uncheck()
    press(page, "Score with demo")
    press(page, "Review these")
    expect(page.locator("#dialog-viewer")).to_contain_text("did not keep its images")
    page.keyboard.press("Escape")
    job = job_ids(site)[0]
    press(page, "Erase")
    page.get_by_role("button", name="Erase the job").click()
    expect(page.get_by_role("heading", name="Jobs")).to_be_visible()
    assert site.http.get(f"/v1/jobs/{job}").status_code == 404


def test_clear_stops_an_upload_and_takes_back_one_that_has_arrived(page, site):
    before = job_ids(site)
    network = page.context.new_cdp_session(page)
    network.send("Network.enable")

    def start_batch(data, latency, upload_bytes_a_second):
        page.set_input_files("#batch-files", file("a.png", data))
        expect(page.locator("#batch-start")).to_be_enabled()
        conditions = {"latency": latency, "uploadThroughput": upload_bytes_a_second, "downloadThroughput": -1}
        network.send("Network.emulateNetworkConditions", {"offline": False, **conditions})
        page.locator("#batch-start").click()

    visit(page, "batch")
    start_batch(NORMAL + bytes(20_000_000), 0, 200_000)
    expect(page.locator("#batch-upload")).to_contain_text(re.compile(r"Uploaded [\d.]+ of 20 MB"))
    with page.expect_event("requestfailed"):
        page.locator("#batch-clear").click()
    expect(page.locator("#batch-form")).to_be_hidden()

    # Clear is pressed between the last byte and the server's answer.
    page.evaluate(
        """() => new MutationObserver(() => {
            if (document.querySelector("#batch-upload").textContent.includes("storing")) {
                document.querySelector("#batch-clear").click();
            }
        }).observe(document.querySelector("#batch-upload"), { childList: true, subtree: true })"""
    )
    with page.expect_response(re.compile("erase=true")):
        start_batch(NORMAL, 0, -1)
    assert job_ids(site) == before
    assert "#batch" in page.url
