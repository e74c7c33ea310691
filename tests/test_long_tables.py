"""People get a long table cut, with the way to the rest. Programs get it whole."""

import html
import json
import re

import pytest

from lifecycle._base.settings import load_settings
from tests.serve.server import ServeHere
from tests.support import at, event

NUMBERS = "SELECT number FROM numbers({})"


def steps(id, number, **fields):
    running = [event(1 + step, id, "running", step=f"s{step}") for step in range(number)]
    return [event(0, id, "queued", **fields), *running, event(1 + number, id, "completed")]


def test_only_the_table_is_cut(embedded, quick_cli):
    cut = quick_cli("sql", NUMBERS.format(1001))
    assert cut.stdout.split()[2:] == [str(number) for number in range(1000)]
    assert (
        cut.stderr
        == "Warning: Only the first 1,000 of 1,001 rows are shown. For all, add --all-rows or --format csv.\n"
    )
    assert quick_cli("sql", NUMBERS.format(1000)).stderr == ""
    for flags in ("--all-rows", "--format json", "--format csv", "--format markdown"):
        whole = quick_cli("sql", NUMBERS.format(1001), *flags.split())
        assert (re.findall(r"\d+", whole.stdout), whole.stderr) == ([str(number) for number in range(1001)], "")


@pytest.mark.slow
def test_reports_are_cut_unless_a_number_of_rows_is_asked_for(embedded, quick_cli, tmp_path):
    embedded.ingest(event(0, f"open-{number}", "queued") for number in range(1200))
    embedded.ingest(one for number in range(1200) for one in steps(f"ended-{number}", 1))
    (tmp_path / "own.sql").write_text("SELECT id FROM attempts WHERE end_time IS NULL")
    for words in (["report", "stuck"], ["report", tmp_path / "own.sql"], ["close-lost", "--older-than", "1h"]):
        cut = quick_cli(*words)
        assert (cut.stdout.count("open-"), "1,000 of 1,200 rows" in cut.stderr) == (1000, True), words
        assert quick_cli(*words, "--all-rows").stdout.count("open-") == 1200
    assert quick_cli("report", "slowest", "--limit", 1100).stdout.count("ended-") == 1100


@pytest.mark.slow
def test_a_long_timeline_keeps_both_ends_and_says_whose_they_are(embedded, quick_cli):
    retry = [one.model_copy(update={"attempt": 2, "time": at(5000) + (one.time - at(0))}) for one in steps("j", 800)]
    embedded.ingest([*steps("j", 800), *retry])
    cut = quick_cli("show", "j")
    before, after = cut.stdout.split("  ... 608 lines left out\n")
    assert ("running: s0 " in before, after.startswith("attempt 2: "), "running: s799 " in after) == (True,) * 3
    assert "For all, add --all-rows" in cut.stderr
    assert quick_cli("show", "j", "--all-rows").stdout.count("running: s") == 1600
    assert "1,000 of 1,604 rows" in quick_cli("show", "j", "--events").stderr
    why = quick_cli("why", "j").stdout
    assert ("Stages (100 of 801 rows):" in why, "--format json has every row." in why) == (True, True)
    assert len(json.loads(quick_cli("why", "j", "--format", "json").stdout)["stages"]) == 801


@pytest.mark.slow
def test_a_page_says_how_to_get_the_rest_and_that_works(embedded, home):
    embedded.ingest(steps("-it's", 2100))
    embedded.ingest(event(0, f"j{number}", "queued", group_id="a 'b'\\") for number in range(600))

    def rows_of_downloads(page):
        addresses = re.findall(r'href="([^"]*format=csv[^"]*)"', page.text)
        return [len(server.get(html.unescape(address)).text.splitlines()) - 1 for address in addresses]

    with ServeHere(home, settings=load_settings()) as server:
        job = server.get("/job", params={"id": "-it's"})
        assert rows_of_downloads(job) == [2101, 2102]
        assert ("it shows whole stages" in job.text, "s2099" in job.text) == (True, False)
        assert rows_of_downloads(server.get("/group", params={"group_id": "a 'b'\\"})) == [600]
        report = server.get("/reports/stuck")
        assert ("Rows 1 to 500 of 600." in report.text, rows_of_downloads(report)) == (True, [600])
