"""No page, route or metric claims more than the records show."""

import json
import re

import pytest

from lifecycle._ask.reports import REPORTS
from tests.support import event

from .pages import CASES, alarms, caveats, figures, text_of
from .server import ago

pytestmark = pytest.mark.slow

HOUR = 3600


@pytest.fixture
def imported(server, quick_cli):
    def run(system, collector, file, *flags):
        zone = ["--tz", "UTC"] if collector == "slurm" else []
        quick_cli("import", collector, file, *zone, *flags, "--system", system, "--home", server.home)
        return server

    return run


def metric(server, name, system, **params):
    found = re.findall(
        rf'^lifecycle_{name}{{(.*)system="{system}"}} (.*)$', server.get("/metrics", params=params).text, re.M
    )
    return {" ".join(re.findall(r'"(.*?)"', labels)): float(value) for labels, value in found}


@pytest.fixture(scope="module")
def day(server):
    """On 2 March, in a pool of one slot, `long` waits from 01:00 to 07:00 and `short` from 02:30 to 08:00."""

    def job(id, queued_h, running_h, ended_h):
        times = {"queued": queued_h, "running": running_h, "completed": ended_h}
        return [event(hour * HOUR, id, state, system="day", pool="p", group_id="g") for state, hour in times.items()]

    size = event(0, "p", system="day", kind="pool", note="max_slots", value=1)
    server.send(size, *job("first", 0, 0, 7), *job("long", 1, 7, 8), *job("short", 2.5, 8, 9))
    return server


@pytest.mark.parametrize("key", ["until", "at"])
def test_the_overview_of_a_past_time_knows_nothing_later(day, key):
    text = text_of(day.get(f"/?system=day&{key}=2026-03-02T03:00"))
    assert "pending 2 oldest wait 2h" in text
    assert "a job waited 2h in a backlog that began at 2026-03-02 01:30:00 UTC and is not over" in text
    assert " ended" not in text


def test_a_pool_zoomed_to_an_hour_lists_whole_waits(day):
    text = text_of(day.get("/pool?system=day&pool=p&since=2026-03-02T03:00&until=2026-03-02T04:00"))
    assert "long 6h g completed short 5h 30m g completed" in text
    assert "2 jobs waited 2h in all" in text


def test_a_job_a_group_and_the_metrics_answer_as_it_was(day):
    at = {"at": "2026-03-02T03:00"}
    job = day.get("/v1/jobs/long", params=at | {"system": "day"}).json()
    assert (job["attempts"][0]["state"], job["why"]["causes"]) == ("queued", {"busy": 2 * HOUR})
    assert "state queued began 2026-03-02 01:00:00 UTC open for 2h so far" in text_of(
        day.get("/job", params=at | {"system": "day", "id": "long"})
    )
    assert "with no end 3 so far 3h" in text_of(day.get("/group", params=at | {"system": "day", "group_id": "g"}))
    found = day.get("/search", params=at | {"system": "day", "q": "long"})
    assert found.headers["location"] == "/job?system=day&id=long&at=2026-03-02T03:00:00Z"
    assert "long 1 p queued" in text_of(day.get("/search", params=at | {"system": "day", "q": "lon"})).replace(
        " - ", " "
    )
    assert metric(day, "pending_jobs", "day", **at) == {"p": 2}
    assert metric(day, "newest_event_age_seconds", "day", **at) == {"": HOUR / 2}
    assert day.get("/v1/pending", params=at | {"system": "day", "max_age": "31m"}).json()[0]["pending"] == 2
    assert day.get("/v1/pending", params=at | {"system": "day", "max_age": "29m"}).status_code == 503


@pytest.mark.parametrize("name", REPORTS)
def test_every_report_takes_at_as_its_command_does(day, quick_cli, name):
    params = {"system": "day", "at": "2026-03-02T07:30"} | ({"split": "2026-03-02T02:00"} if name == "compare" else {})
    flags = [word for key, value in params.items() for word in (f"--{key}", value)]
    printed = quick_cli("report", name, *flags, "--format", "json", "--home", day.home)
    assert day.get(f"/v1/reports/{name}", params=params).text == printed.stdout


@pytest.mark.parametrize(
    ("path", "status", "text"),
    [
        ("/?at=soon", 400, "'soon' is not a time"),
        ("/metrics?at=soon", 400, "'soon' is not a time"),
        ("/?at=1971-01-01", 200, "No events by then"),
        ("/pool?system=day&pool=p&at=2026-03-01", 404, "has no event up to 2026-03-01"),
        ("/job?system=day&id=short&at=2026-03-02T02:00", 404, "has no event before 2026-03-02 02:30"),
        ("/group?system=day&group_id=g&at=2026-03-01", 404, "had no job by 2026-03-01"),
    ],
)
def test_a_time_before_the_records_or_no_time_is_named(day, path, status, text):
    assert text in text_of(day.get(path), status)


@pytest.mark.parametrize(("system", "jobs", "waited_h"), [("starved-long", 31, 12 * 24), ("starved-short", 5, 3)])
def test_the_pages_raise_the_alarms_of_check(server, quick_cli, system, jobs, waited_h):
    server.send(*(ago(waited_h * HOUR + 900, system, str(number), "queued", pool="p") for number in range(jobs)))
    at = ago(0, system, "now", "queued").time.isoformat()
    checked = quick_cli("check", "--system", system, "--at", at, "--format", "json", "--home", server.home, status=1)
    problems = [row["problem"] for row in json.loads(checked.stdout)]
    assert problems[0].startswith(f"{jobs} jobs pending")
    for path, params in (("/", {}), ("/pool", {"pool": "p"})):
        shown = alarms(server.get(path, params=params | {"system": system, "at": at}))
        assert shown[0].startswith("Starved queue")
        assert all(alarm.endswith(problem) for alarm, problem in zip(shown, problems, strict=True))


def test_a_pool_of_unknown_size_has_no_bar(server):
    server.send(ago(60, "sizeless", "a", "running", pool="p", slots=3))
    for path in ("/?system=sizeless", "/pool?system=sizeless&pool=p"):
        card = re.search(r'<dl class="figures">.*?</section>', server.get(path).text, re.DOTALL)[0]
        assert "<b>Size unknown</b>, with 3 slots busy" in card
        assert 'class="bar"' not in card


def test_a_weeks_export_shows_no_idle_slot_and_says_why(imported):
    server = imported("week", "slurm", CASES / "sacct-one-week.psv", "--slots", "cpu=10")
    answer = server.get("/pool?system=week&pool=cpu")
    load = figures(answer)[0]
    assert not any(value for trace in load["data"] if trace["name"] == "idle" for value in trace["y"])
    assert [shape["name"] for shape in load["layout"]["shapes"]] == ["not covered"]
    assert any("--covers" in caveat for caveat in caveats(answer))
    assert len(caveats(answer)) == len(set(caveats(answer)))
    job = server.get("/job?system=week&id=1")
    assert "for an unknown cause" in text_of(job)
    assert any("may not have all of the pool's jobs" in caveat for caveat in caveats(job))


def test_a_job_that_waits_in_several_pools_is_in_each(imported):
    server = imported(
        "several", "slurm", CASES / "sacct-several-partitions.psv", "--slots", "high=8", "--slots", "debug=8"
    )
    assert metric(server, "pending_jobs", "several") == {"cpu": 1, "debug": 2, "high": 3}
    assert metric(server, "shared_pending_jobs", "several") == {"cpu": 0, "debug": 2, "high": 2}
    assert re.search(
        r"pending 2 oldest wait [\dhms ]+ also in other pools 2", text_of(server.get("/pool?system=several&pool=debug"))
    )


def test_nothing_is_measured_past_the_end_of_the_records(server):
    def old(hour, id, state=None, **fields):
        return event(hour * HOUR, id, state, system="ended", **fields)

    server.send(
        old(0, "*", kind="pool", note="covered", attrs={"until": "2026-03-02T05:00:00Z"}),
        old(0, "vm", "running", kind="worker", pool="p"),
        old(0, "runs", "running", pool="p", host="vm", group_id="g"),
        old(2, "waits", "queued", pool="p", group_id="g"),
    )
    for path, figure in {
        "/?": "pending 1 oldest wait 3h",
        "/pool?pool=p&": "waits 3h g queued",
        "/job?id=waits&": "had waited 3h in the pool p when the records end",
        "/worker?id=vm&": "open for 5h when the records end",
        "/group?group_id=g&": "when the records end 5h",
    }.items():
        answer = server.get(f"{path}system=ended")
        assert figure in text_of(answer), path
        assert "when the records end" in text_of(answer).lower(), path
        bars_ms = [length for one in figures(answer)[0]["data"] if one.get("type") == "bar" for length in one["x"]]
        assert max(bars_ms, default=0) <= 5 * HOUR * 1000
    assert metric(server, "oldest_wait_seconds", "ended") == {"p": 3 * HOUR}


def test_a_watchers_poll_is_a_sign_of_life(server):
    until = ago(10, "polled", "now", "queued").time.isoformat()
    server.send(
        ago(2 * HOUR, "polled", "a", "queued", pool="p"),
        ago(2 * HOUR, "polled", "*", kind="pool", note="covered", attrs={"until": until}),
    )
    assert server.get("/v1/pending?system=polled&max_age=1h").json()[0]["pending"] == 1
    assert metric(server, "newest_event_age_seconds", "polled")[""] < HOUR
    assert "Pool *" not in text_of(server.get("/search?q=**&system=polled"))


def test_an_event_from_the_future_moves_no_figure(server):
    server.send(ago(HOUR, "early", "a", "queued", pool="p"), ago(-70 * 365 * 24 * HOUR, "early", "a", "completed"))
    assert "pending 1 oldest wait 1h" in text_of(server.get("/?system=early"))
    job = server.get("/job?system=early&id=a")
    assert "state queued" in text_of(job)
    assert any("stamped in the future" in caveat for caveat in caveats(job))
    assert "stamped in the future" in server.get("/v1/jobs/a?system=early").headers["lifecycle-notes"]


def test_an_end_of_unknown_time_gives_no_length(server):
    server.send(
        ago(900, "untimed", "a", "queued", pool="p"),
        ago(800, "untimed", "a", "running"),
        ago(700, "untimed", "a", "completed", approximate=True, note="time_unknown"),
    )
    assert "queued 1m 40s" in (text := text_of(server.get("/job?system=untimed&id=a")))
    assert "running 1m 40s or more" in text
    assert {key.split()[-1] for key in metric(server, "stage_seconds", "untimed")} == {"queued"}


def test_a_caveat_of_a_report_stands_out_wherever_its_figures_are(server):
    def job(id, queued_s):
        return [
            ago(s, "skew", id, state, pool="p")
            for s, state in ((queued_s, "queued"), (50, "running"), (40, "completed"))
        ]

    server.send(*job("ancient", 20 * HOUR), *(one for number in range(100) for one in job(str(number), 60)))
    for path in ("/?", "/pool?pool=p&", "/reports/latency?"):
        assert any("ancient" in caveat for caveat in caveats(server.get(f"{path}system=skew"))), path


def test_a_group_is_as_long_as_what_happened_in_it(server):
    def job(hour, id, state, **fields):
        return event(hour * HOUR, id, state, system="expiring", group_id="g", **fields)

    deadline = job(24, "never", "blocked").time
    server.send(job(0, "ran", "running"), job(2, "ran", "completed"), job(0, "never", "blocked", deadline=deadline))
    answer = server.get("/group?system=expiring&group_id=g")
    assert "took 2h" in text_of(answer)
    assert "1d up to its deadline" in text_of(answer)
    assert figures(answer)[0]["layout"]["yaxis"]["ticktext"] == ["<b>◆ ran</b>", "never"]


def test_a_real_task_group_has_one_length(imported, shared_data):
    server = imported("firefox", "taskcluster", shared_data / "taskcluster" / "group-bNq-partial.json")
    (group,) = {row["group_id"] for row in server.get("/v1/reports/pending?system=firefox&by=group_id").json()}
    text = text_of(server.get("/group", params={"system": "firefox", "group_id": group}))
    assert text.count("took 2h 16m") == 2
    assert re.search("5 jobs that never ran .* Critical path .* VQ7ndMBe.* W-eDBKN1", text)
    assert not re.search(r"\b\d{2,}d\b", text)


def test_a_real_export_of_last_year_has_no_wait_of_a_year(imported, shared_data):
    file = shared_data / "slurm" / "sonar-fox-2025.psv"
    columns = file.with_suffix(".psv.columns").read_text().strip().replace("|", ",")
    server = imported("fox", "slurm", file, "--columns", columns)
    text = text_of(server.get("/?system=fox"))
    assert "Pools when the records end" in text
    assert "oldest wait 12d 21h" in text
    assert re.findall(r"(\w+ \w+) \d{3,}d\b", text) == ["heard for"]
