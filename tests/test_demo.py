import json
import os
import re
import shlex
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import time_machine
from click.testing import CliRunner

from lifecycle import Tracer
from lifecycle._cli import main
from lifecycle._demo import DEFAULT_SEED, Cause, fill
from lifecycle._demo.fleet import simulate
from lifecycle._demo.home import own_home
from lifecycle._demo.incidents import INCIDENTS
from lifecycle._demo.shell import Shell
from lifecycle.testing import capture
from tests.conftest import ROOT
from tests.incident_pages import END, PAGES, refreshed

pytestmark = pytest.mark.slow

SEEDS = (DEFAULT_SEED, 2, 3)
MINUTE = 60


class Day:
    """A home with a simulated day, asked at that day's end."""

    def __init__(self, folder, seed=DEFAULT_SEED, without=()):
        self.home = folder.mktemp("day")
        fill(self.home, END, seed, without=without)

    def ask(self, command):
        with time_machine.travel(END):
            done = CliRunner().invoke(main, [*shlex.split(command), "--home", str(self.home), "--format", "json"])
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    def row(self, command, **values):
        (row,) = [row for row in self.ask(command) if values.items() <= row.items()]
        return row


@pytest.fixture(scope="module")
def default_day(tmp_path_factory):
    return Day(tmp_path_factory)


@pytest.fixture(scope="module", params=SEEDS)
def day(request, tmp_path_factory, default_day):
    return default_day if request.param == DEFAULT_SEED else Day(tmp_path_factory, request.param)


@pytest.fixture(scope="module")
def mended(tmp_path_factory):
    """Failing requests stay, to show that they alone make no long wait. No other incident shares its pool."""
    return Day(tmp_path_factory, without=set(Cause) - {Cause.FAILING_REQUESTS})


def events(seed=DEFAULT_SEED, without=()):
    with capture() as captured:
        simulate(END, seed, without, Tracer)
    return captured


class TestEachIncidentShows:
    def test_imaging_takes_the_time_and_the_tick_does_not(self, day):
        rows = [row for row in day.ask("report latency --system lab --by step") if row["stage"] != "total"]
        assert max(rows, key=lambda row: row["share"])["step"] == "Imaging"
        assert day.row("report loops --system lab")["max"] < MINUTE
        wait = day.ask("why --pool devices")
        assert wait["causes"]["idle"] < 0.15 * wait["queued"]

    def test_the_queue_counts_cancelled_jobs_and_workers_idle(self, day):
        assert day.row("report pending --pool gpu --by group_id --at 241m", group_id="try-all")["pending"] == 2400
        now = day.row("report pending --pool gpu")
        assert (now["pending"], now["reported"]) == (0, 2400 + now["expired"])
        idle = day.row("report idle --pool gpu --since 4h")
        assert (idle["never_used"], idle["idle_hours"]) == (50, pytest.approx(50 * 4, abs=0.1))

    def test_booting_and_stopping_fill_the_cap_and_resources_leak(self, day):
        pool = day.row("report capacity --pool windows")
        assert pool["booting"] + pool["stopping"] > 400
        assert 590 < pool["booting"] + pool["busy"] + pool["idle"] + pool["stopping"] <= pool["max_slots"] == 600
        assert day.row("report loops --pool windows")["per_worker"] == pytest.approx(5, rel=0.1)
        assert len(day.ask("report orphans")) > 100
        assert day.ask("report stuck --kind worker --stage stopping --longer-than 2h")
        assert day.row("report pending --pool windows")["pending"] > 300

    def test_the_release_waits_for_the_slow_pool(self, day):
        path = day.ask("report critical-path --group-id release")
        assert [row["name"] for row in path] == ["checkout", "build", "test-windows", "publish"]
        assert path[2]["queued"] > 10 * MINUTE

    def test_a_backfill_waits_for_a_pool_that_does_not_grow_until_the_change(self, day):
        job = day.row("report slowest --pool linux --name backfill --stage queued --limit 1")
        wait = day.ask(f"why {job['id']}")
        assert wait["causes"]["unrequested"] > 0.8 * wait["queued"] > 20 * MINUTE
        assert any(group["came_later"] for group in wait["ahead"])
        assert day.row("report errors --pool linux")["count"] > 30
        assert day.row("report compare --pool linux --split change", stage="queued")["verdict"] == "faster"

    def test_a_retrigger_overlaps_a_slow_kill(self, day):
        kills = day.ask("report kills --system cylc")
        assert len(kills) > 5
        assert all(3 * MINUTE < row["lag"] < 8 * MINUTE and row["overlap"] > MINUTE for row in kills)

    def test_one_commit_slowed_the_compiler(self, day):
        (found,) = day.ask("report regressions")
        assert (found["name"], found["step"], found["change"]) == ("build", "compile", None)
        assert found["slowdown"] == pytest.approx(0.6, abs=0.1)
        later = f"system = 'builds' AND start_time >= '{END - timedelta(days=9):%F}'"
        first = f"SELECT argMin(attrs['commit'], start_time) AS commit FROM attempts WHERE {later}"
        assert day.ask(f"sql {shlex.quote(first)}") == [{"commit": found["commit"]}]

    def test_one_job_is_flaky_and_one_host_is_bad(self, day):
        assert max(day.ask("report failures --system builds"), key=lambda row: row["flaky"])["name"] == "integration"
        assert [row["host"] for row in day.ask("report failures --by host") if row["suspect"]] == ["builder-4"]


class TestEachIncidentGoesWithItsCause:
    def test_slow_imaging(self, mended):
        assert mended.row("report latency --system lab --by step", step="Imaging")["share"] < 0.05

    def test_broken_workers(self, mended):
        now = mended.row("report pending --pool gpu")
        assert (now["expired"], now["reported"] < 20) == (0, True)
        assert mended.row("report idle --pool gpu --since 4h")["idle_hours"] < 20

    def test_slow_scanner(self, mended):
        pool = mended.row("report capacity --pool windows")
        assert pool["booting"] + pool["stopping"] < pool["busy"]
        assert mended.ask("report orphans") == mended.ask("report stuck --pool windows") == []
        assert mended.ask("report errors --pool windows") == []

    def test_slow_scaling(self, mended):
        assert mended.row("report errors --pool linux")["count"] > 30
        assert mended.row("report latency --pool linux", stage="queued")["max"] < 15 * MINUTE
        assert mended.row("report compare --pool linux --split change", stage="queued")["verdict"] == "no change seen"

    def test_failing_requests(self):
        linux = [event for event in events(without={Cause.FAILING_REQUESTS}) if event.id == "linux"]
        assert {event.note for event in linux} == {"max_slots", "reported_pending", "change"}

    def test_slow_kill(self, mended):
        kills = mended.ask("report kills --system cylc")
        assert len(kills) > 5
        assert all(row["lag"] < 10 and row["overlap"] == 0 for row in kills)

    def test_slow_commit_flaky_test_and_bad_host(self, mended):
        assert mended.ask("report regressions") == []
        assert all(row["rate"] < 0.05 for row in mended.ask("report failures --system builds"))
        assert not any(row["suspect"] for row in mended.ask("report failures --by host"))


def test_a_seed_settles_the_day_which_ends_at_the_given_time():
    first = events()
    assert first == events() != events(seed=2)
    assert END - timedelta(days=1) == min(event.time for event in first if event.system != "builds")
    assert END - timedelta(weeks=3) == min(event.time for event in first)
    assert END - timedelta(minutes=1) < max(event.time for event in first) <= END


def test_the_simulated_events_are_clean(default_day):
    assert default_day.ask("report quality") == []


def test_a_pool_is_not_idle_before_its_first_worker(default_day):
    """Its cap of 600 is stated 29 minutes earlier, which would add 290 hours."""
    assert default_day.row("report idle --pool windows")["idle_hours"] == pytest.approx(21, abs=0.1)


def test_the_answers_are_the_same_days_later(default_day):
    shell = Shell(main, default_day.home)

    def answers(now):
        with time_machine.travel(now):
            return [answer.text(shell) for incident in INCIDENTS.values() for answer in incident(shell, END)]

    assert answers(END) == answers(END + timedelta(days=3))


def test_the_pages_show_what_the_commands_print(default_day):
    assert len(PAGES) == len(INCIDENTS)
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        assert refreshed(page, default_day.home) == text, "run: python -m tests.incident_pages"


def test_the_readme_quotes_the_last_page():
    (quoted,) = re.findall(r"```console\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)
    assert quoted in PAGES[-1].read_text(encoding="utf-8")


def test_the_demo_keeps_to_its_own_home_and_its_commands_can_be_pasted(home, tmp_path):
    # These would fail any command that took them up. With no venv on the PATH, as under `make demo`.
    env = os.environ | {
        "HOME": str(tmp_path / "it's me"),
        "XDG_CACHE_HOME": "",
        "PATH": os.defpath,
        "LIFECYCLE_CLICKHOUSE": "not a URL",
        "LIFECYCLE_KAFKA": "not a broker",
        "LIFECYCLE_TOPIC": "not a topic",
        "LIFECYCLE_LOG_MAX_BYTES": "1",
        "OTEL_EXPORTER_OTLP_ENDPOINT": "not a URL",
    }

    def run(*command):
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done

    script = Path(sys.executable).with_name("lifecycle")
    earlier = tmp_path / "it's me" / ("Library/Caches" if sys.platform == "darwin" else ".cache") / "lifecycle/demo"
    with own_home(str(earlier)):
        fill(earlier, END)
    (earlier / "mine.txt").write_text("kept")
    done = run(script, "demo", "--seed", "2")

    assert not home.exists()
    assert (earlier / "mine.txt").read_text() == "kept"
    assert f"{len(events(seed=2)):,} simulated events" in done.stdout, "the new day replaces the earlier one"
    assert done.stderr == ""
    assert all(len(line) <= 100 for line in done.stdout.splitlines() if str(tmp_path) not in line)
    commands = re.findall(r"^\$ ((?:.*\\\n)*.*)", done.stdout, re.MULTILINE)
    (serve,) = [command for command in commands if " serve " in command]
    assert {"--no-export", "--kafka=", "--clickhouse="} <= set(serve.split())
    (why,) = [command for command in commands if " why " in command]
    sentence = run("sh", "-c", why).stdout.split("\n\n")[0]
    assert sentence.startswith("Job backfill-")
    assert " ".join(sentence.split()) in " ".join(done.stdout.split())


def test_the_demo_refuses_a_folder_that_is_not_its_own(home, tmp_path, quick_cli):
    (tmp_path / "thesis.txt").write_text("mine")
    assert "not an empty folder" in quick_cli("demo", "--home", tmp_path, status=2).stderr
    assert "not an empty folder" in quick_cli("--home", tmp_path / "thesis.txt", "demo", status=2).stderr
    assert "your real home" in quick_cli("demo", "--home", home, status=2).stderr
    assert "takes no --topic" in quick_cli("--topic", "mine", "demo", status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_two_demos_at_once_do_not_mix_their_days(tmp_path, quick_cli):
    with own_home(str(tmp_path / "demo")) as folder:
        assert "another demo is running" in quick_cli("demo", "--home", folder, status=1).stderr
