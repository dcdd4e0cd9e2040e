import signal

import pytest
from playwright.sync_api import expect

from support.browser import file, press
from support.pictures import NORMAL, STRANGE
from support.processes import free_port, program

pytestmark = pytest.mark.slow

_NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    server {{
        listen 127.0.0.1:{port};
        location /oodflow/ {{
            proxy_pass {upstream}/;
            proxy_set_header Host $http_host;
        }}
    }}
}}
"""


@pytest.fixture
def proxied(cluster, site):
    """The site's address behind nginx, under a path of its own and with nginx's default limits."""
    port = free_port()
    config = cluster.folder / "nginx.conf"
    config.write_text(_NGINX.format(port=port, upstream=site.url))
    nginx = cluster.run(program("nginx"), "-p", cluster.folder, "-c", config, "-e", "stderr", port=port)
    return f"{nginx.wait('/oodflow/healthz').url}/oodflow/"


def test_files_wait_behind_nginx_through_minutes_of_502(open_page, proxied, site):
    page = open_page(proxied, fake_clock=True)
    badges = page.locator("#tries .badge")
    page.set_input_files("#score-files", file("large.png", NORMAL + bytes(2**20)))
    expect(page.locator("#tries li")).to_contain_text("A proxy in front of the server refused the upload as too large")

    site.kill()
    try:
        page.set_input_files("#score-files", [file("a.png", NORMAL), file("b.png", STRANGE)])
        expect(page.locator("#waiting")).to_contain_text("a proxy in front of the server answers 502")
        for _ in range(3):
            with page.expect_response(lambda response: "/look" in response.url and response.status == 502):
                page.clock.fast_forward("02:00")
        expect(badges).to_have_text(["Waiting", "Waiting", "Unreadable"])
    finally:
        site.start()
        site.wait()
    expect(badges).to_have_text(["Normal", "Flagged", "Unreadable"])
    expect(page.locator("#waiting")).to_be_hidden()

    press(page, "Batch")
    page.set_input_files("#batch-files", file("a.png", STRANGE))
    press(page, "Score with demo")
    press(page, "Review these")
    expect(page.locator("#dialog-viewer .frame img")).to_be_visible()


def test_the_page_says_that_a_server_is_frozen_or_gone_and_then_goes_on(open_page, site):
    page = open_page(site.url, fake_clock=True)
    badges = page.locator("#tries .badge")
    site.popen.send_signal(signal.SIGSTOP)
    try:
        page.set_input_files("#score-files", file("a.png", NORMAL))
        expect(badges).to_have_text("Waiting")
        page.clock.fast_forward("00:11")
        expect(page.locator("#waiting")).to_contain_text("The server has not answered for 10 seconds")
    finally:
        site.popen.send_signal(signal.SIGCONT)
    expect(badges).to_have_text("Normal")

    page.context.set_offline(True)
    page.set_input_files("#score-files", file("b.png", STRANGE))
    expect(page.locator("#waiting")).to_contain_text("The server cannot be reached")
    page.context.set_offline(False)
    expect(badges).to_have_text(["Flagged", "Normal"])
    expect(page.locator("#waiting")).to_be_hidden()
