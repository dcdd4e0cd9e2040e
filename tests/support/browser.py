"""Driving the web page as its user would."""

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from support.pictures import encoded, plates, scratched

PHONE = {"width": 375, "height": 700}
LAPTOP = {"width": 1366, "height": 650}
HOSTILE = "<img src=x onerror=alert(1)>.png"
FLAW = (150, 30, 12, 12)
GOOD = plates(4, seed=1)
BAD = scratched(GOOD[0], FLAW)
STICKER = scratched(GOOD[1], (20, 80, 16, 16))
MAY_LEAVE = "() => dispatchEvent(new Event('beforeunload', { cancelable: true }))"

expect.set_options(timeout=60_000)


def give_key(page, prompt, key):
    expect(page.get_by_role("dialog", name=prompt)).to_be_visible()
    page.keyboard.type(key)
    page.keyboard.press("Enter")


def as_admin(page):
    page.evaluate("sessionStorage.setItem('key', 'admin')")


def file(name, content):
    """For a file input. `content` is bytes or an image."""
    data = content if isinstance(content, bytes) else encoded(content)
    return {"name": name, "mimeType": "application/octet-stream", "buffer": data}


def visit(page, address):
    """Goes to another view, without loading the page again."""
    page.evaluate("address => { location.hash = address }", address)


def press(page, name):
    """Reaches a button or a link by Tab alone, and presses Enter."""
    control = page.locator("button, a").filter(has_text=name, visible=True).first
    expect(control).to_be_enabled()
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


def listed_answers(page):
    """Each row of the open list of answers, as its name and its label or kind."""
    return page.locator("#answers-list section > table tbody tr").evaluate_all(
        """rows => rows.map(({ cells }) =>
            [cells[0].firstChild.textContent, cells[1].querySelector("input")?.value || cells[1].textContent.trim()])"""
    )


class Held:
    """Holds back the requests that match a pattern, as a slow server would, until they are released."""

    def __init__(self, page, pattern):
        self._page = page
        self._holding = True
        self.routes = []
        page.route(pattern, lambda route: self.routes.append(route) if self._holding else route.fallback())

    def wait(self):
        for _ in range(1200):
            if self.routes:
                return
            self._page.wait_for_timeout(50)
        raise AssertionError("no such request came")

    def release(self):
        self._holding = False
        for route in self.routes:
            route.fallback()
