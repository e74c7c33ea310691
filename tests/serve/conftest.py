import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.servers.cache import in_ci

from .browser import FLAGS
from .server import SECRET, TOKEN, ServeHere


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """With no token. Give each test a system of its own."""
    with ServeHere(tmp_path_factory.mktemp("serve"), jaeger_url="http://127.0.0.1:16686") as running:
        yield running


@pytest.fixture(scope="package")
def guarded(tmp_path_factory):
    secrets = {"token": TOKEN, "github_secret": SECRET, "gitlab_secret": SECRET}
    with ServeHere(tmp_path_factory.mktemp("guarded"), **secrets) as running:
        yield running


@pytest.fixture(scope="session")
def program():
    """Finds a program on PATH. Without it the test is skipped, and in CI it fails."""

    def find(*names):
        found = next(filter(None, (shutil.which(name) or shutil.which(name, path="/usr/sbin") for name in names)), None)
        return found or (pytest.fail if in_ci() else pytest.skip)(f"{names[0]} is not on PATH")

    return find


@pytest.fixture(scope="module")
def browser(program):
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)
