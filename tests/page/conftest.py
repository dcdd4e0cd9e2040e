import pytest
from playwright.sync_api import expect, sync_playwright

from oodflow import Store
from support.browser import PHONE, give_key
from support.processes import Cluster, program


@pytest.fixture(scope="module")
def browser():
    """Playwright runs an event loop, which must end before other modules start theirs."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=["--disable-quic"])


@pytest.fixture(scope="session")
def site(tmp_path_factory, inspector):
    """Shared. It has the detector `plates`, which no test may change."""
    with Cluster(tmp_path_factory.mktemp("page")) as cluster:
        Store(cluster.store).save(inspector, "plates")
        keys = {"OODFLOW_API_KEY": "user", "OODFLOW_ADMIN_KEY": "admin", "OODFLOW_GALLERY_SIZE": "6"}
        server = cluster.serve(env=keys).wait()
        server.http.headers["Authorization"] = "Bearer user"
        server.store = cluster.store
        yield server


@pytest.fixture
def open_page(browser):
    """Opens the page, signed in, at a phone's size. It may raise no dialog or error, and ask no other host."""
    context = browser.new_context(viewport=PHONE)
    trouble = []

    def dismiss(dialog):
        trouble.append(dialog.message)
        dialog.dismiss()

    def refuse(route):
        trouble.append(route.request.url)
        route.abort()

    def open_at(url, fake_clock=False):
        page = context.new_page()
        page.on("dialog", dismiss)
        page.on("pageerror", lambda error: trouble.append(error))
        page.route(lambda asked: not asked.startswith((url, "blob:")), refuse)
        if fake_clock:
            page.clock.install()
        page.goto(url)
        give_key(page, "Enter the API key", "user")
        expect(page.locator("#detector-facts")).to_contain_text("Version 1")
        return page

    yield open_at
    context.close()
    assert trouble == []


@pytest.fixture
def page(open_page, site):
    return open_page(site.url)
