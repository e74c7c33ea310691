"""Headless Chromium, for the tests that need a real browser."""

import contextlib

from playwright.sync_api import expect

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# It only ends a test that has failed.
LIMIT_MS = 60_000
expect.set_options(timeout=LIMIT_MS)


@contextlib.contextmanager
def watched_page(browser, **options):
    """Fails the test at any message on the console, any dialog, and any request to another host."""
    faults = []

    def check_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "https://127.0.0.1:")):
            faults.append(f"requested {request.url}")

    with browser.new_context(viewport={"width": 1280, "height": 800}, timezone_id="Asia/Tokyo", **options) as context:
        opened = context.new_page()
        opened.set_default_timeout(LIMIT_MS)
        opened.on("console", lambda message: faults.append(message.text))
        opened.on("pageerror", faults.append)
        opened.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        opened.on("request", check_request)
        opened.expects_refusals = False
        yield opened
    assert [fault for fault in faults if not (opened.expects_refusals and "status of 40" in str(fault))] == []


def arrived(page, title):
    expect(page.locator("h1")).to_have_text(title)
    page.wait_for_load_state()
    expect(page.locator(".chart:not([data-drawn])")).to_have_count(0)
