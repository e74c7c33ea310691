"""Makes screenshot.png: the overview of the demo's simulated day. Needs the extra [dev], and Chromium on PATH."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from playwright.sync_api import sync_playwright

from lifecycle._demo.fleet import fill

WIDTH_PX = 1366
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def photograph(chromium: str, url: str) -> None:
    """Down to the end of the first row of pools."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=[*FLAGS, "--disable-lcd-text"]).new_page()
        page.set_viewport_size({"width": WIDTH_PX, "height": 1800})
        page.goto(url)
        page.locator(".chart:not([data-drawn])").first.wait_for(state="detached")
        page.get_by_text("Working it out").wait_for(state="detached")
        height_px = page.locator(".pool").first.evaluate("card => card.getBoundingClientRect().bottom") + 12
        clip = {"x": 0, "y": 0, "width": WIDTH_PX, "height": height_px}
        page.screenshot(path=Path(__file__).with_suffix(".png"), clip=clip)


def main() -> None:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or sys.exit("chromium is not on PATH")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LIFECYCLE_")}
    with tempfile.TemporaryDirectory() as home:
        fill(Path(home), datetime.now(UTC))
        command = [sys.executable, "-m", "lifecycle", "serve", "--port", "0", "--no-export", "--home", home]
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
            try:
                said = server.stderr.readline()
                address = re.search(r"Serving on (\S+)", said) or sys.exit(said)
                photograph(chromium, address[1])
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
