"""Reading a page without a browser."""

import html
import json
import re
from pathlib import Path

CASES = Path(__file__).parents[1] / "fixtures" / "cases"


def plain(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def text_of(answer, status=200):
    assert answer.status_code == status, answer.text
    return plain(answer.text)


def figures(answer):
    return [json.loads(html.unescape(found)) for found in re.findall(r'data-figure="([^"]*)"', answer.text)]


def caveats(answer):
    return [plain(found) for found in re.findall(r'<p class="notice"[^>]*>(.*?)</p>', answer.text, re.DOTALL)]


def alarms(answer):
    panel = re.search(r'<section class="panel tripped">(.*?)</section>', answer.text, re.DOTALL)
    return [plain(found) for found in re.findall(r"<li>(.*?)</li>", panel[1], re.DOTALL)] if panel else []
