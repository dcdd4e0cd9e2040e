"""Write docs/page.png: the web page, with a scratch on a synthetic part."""

import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from oodflow import Detector, Store

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
from support.flanges import flange  # noqa: E402
from support.processes import Cluster, program  # noqa: E402

_NORMAL = 100


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), show_logs=False) as cluster:
        files = [Path(folder, f"flange-{number:03}.jpg") for number in range(_NORMAL + 4)]
        for number, file in enumerate(files):
            flange(number, scratched=number == _NORMAL).save(file, quality=92)
        with chdir(folder):  # so that the page shows their bare names
            Store(cluster.store).save(Detector.fit([file.name for file in files[:_NORMAL]], preset="fast"), "flange")
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=program("chromium"))
            page = browser.new_page(viewport={"width": 1280, "height": 720})
            page.goto(f"{cluster.serve().wait().url}/#score?detector=flange")
            page.set_input_files("#score-files", files[_NORMAL:])
            expect(page.locator("#tries-summary")).to_contain_text("normal. By", timeout=60_000)
            page.screenshot(path=ROOT / "docs" / "page.png", full_page=True)


if __name__ == "__main__":
    main()
