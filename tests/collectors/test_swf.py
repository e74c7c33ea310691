import json

import pytest

from lifecycle.collectors import Refused
from lifecycle.collectors._swf import COLLECTOR

from .helpers import FIXTURES, attempts, collect, stages, text_source

HEADER = "; UnixStartTime: 1772445600\n"
COLUMNS = ("count", "mean", "p50", "p90", "p99", "max")
# Computed from the logs' own columns, with numpy.
REFERENCE = {
    "KTH": {
        "queued": (28476, 15295.87, 300, 36300, 258195, 980040),
        "running": (28476, 8871.85, 847, 28688.5, 77141.25, 226709),
    },
    "NASA": {"running": (18239, 764.89, 86, 1479.2, 10931.62, 62643)},
}


def line(number=1, submit=0, wait=10, run=100, status=1):
    return f"{number} {submit} {wait} {run} 1 -1 -1 1 -1 -1 {status} 1 1 -1 -1 -1 -1 -1\n"


def covered(context):
    return [(since.timestamp() - 1772445600, until.timestamp() - 1772445600) for since, until, *_ in context.periods]


def test_a_small_log():
    events, rejects, context = collect(COLLECTOR, FIXTURES / "swf" / "small.swf")
    assert rejects == []
    assert stages(events) == {
        ("1", 1): [("queued", 10), ("running", 100)],
        ("2", 1): [("queued", 20), ("running", 50)],
        ("3", 1): [("queued", 40)],
        ("4", 1): [("running", 30)],
        ("5", 1): [("queued", 5), ("running", 40), ("suspended", 15), ("running", 30)],
    }
    jobs = attempts(events).values()
    assert [(job.outcome, job.slots, job.attrs["queue"], job.needs) for job in jobs] == [
        ("success", 4, "batch", ()),
        ("failure", 8, "2", ("1",)),
        ("cancellation", 2, "batch", ()),
        ("", 1, "batch", ()),
        ("success", 2, "batch", ()),
    ]
    assert {job.pool for job in jobs} == {"Model One"}
    assert (context.sizes, covered(context)) == ({"Model One": 16}, [(0, 120)])
    assert [job.attrs.get("time_limit_s") for job in jobs] == ["600", "600", "600", None, "600"]
    assert context.remarks[0].startswith("1 job: no wait time")


def test_parts_with_no_gap_are_not_left_suspended():
    events, _, _ = collect(COLLECTOR, text_source(HEADER + line(status=2) + line(submit=-1, wait=0, status=3)))
    assert [(stage, round(seconds)) for stage, seconds in stages(events)["1", 1]] == [
        ("queued", 10),
        ("running", 100),
        ("suspended", 0),
        ("running", 100),
    ]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (line(2, submit=-1), "the submit time is unknown"),
        (line(2, submit="soon"), "'soon' is not a number"),
        (line(2, submit="1e30"), "out of range"),
        (line(2.5), "not a job number"),
        (line(1, wait=5), "job number '1' is that of an earlier line"),
        ("2 0 10\n", "3 fields"),
    ],
)
def test_a_bad_line_is_a_reject(bad, cause):
    events, (reject,), _ = collect(COLLECTOR, text_source(HEADER + line(1) + bad + line(3)))
    assert cause in reject.cause
    assert reject.origin == "input, line 3"
    assert stages(events) == {(id, 1): [("queued", 10), ("running", 100)] for id in "13"}


@pytest.mark.parametrize(
    ("odd", "expected", "outcome", "flags", "said"),
    [
        ({"run": -1}, [("queued", 10), ("running", 0)], "success", ["end_unknown"], "ended at an unknown time"),
        ({"run": "#REF!"}, [("queued", 10), ("running", 0)], "success", ["end_unknown"], "run time could not be"),
        ({"run": -1, "wait": -1, "status": 5}, [("queued", 0)], "cancellation", ["end_unknown"], "unknown time"),
        ({"status": 7}, [("queued", 10), ("running", 100)], "", [], "status could not be read"),
        ({"wait": "soon"}, [("running", 100)], "success", ["no_start"], "wait time could not be read"),
        ({"wait": "nan"}, [("running", 100)], "success", ["no_start"], "no wait time"),
        ({"wait": "1e30"}, [("running", 100)], "success", ["no_start"], "wait time could not be read"),
    ],
)
def test_an_unknown_field_costs_only_itself(odd, expected, outcome, flags, said):
    events, rejects, context = collect(COLLECTOR, text_source(HEADER + line(**odd)))
    job = attempts(events)["1", 1]
    assert (stages(events)["1", 1], job.outcome, job.flags, rejects) == (expected, outcome, flags, [])
    assert said in " ".join(context.remarks)


def test_a_number_that_is_used_again_is_another_job():
    events, rejects, _ = collect(COLLECTOR, text_source(HEADER + line(1) + line(2) + line(1, submit=500)))
    flags = {key: job.flags for key, job in attempts(events).items()}
    assert (flags, rejects) == ({("1", 1): [], ("2", 1): [], ("1~2", 1): ["reused_id"]}, [])


def test_parts_of_different_sizes_keep_their_processor_hours():
    first, second = line(status=2).replace(" 100 1 ", " 100 16 "), line(submit=-1, run=300, status=3)
    events, _, _ = collect(COLLECTOR, text_source(HEADER + first + second.replace(" 300 1 ", " 300 8 ")))
    assert attempts(events)["1", 1].slots == 10


@pytest.mark.parametrize(
    ("text", "period"),
    [
        (line(1, 20) + line(2, 500), (20, 610)),
        (line(7, 20) + line(8, 500), (130, 610)),
        ("; EndTime: 2026-04-01 00:00:00\n" + line(1, 20) + line(2, 500), (20, 500)),
    ],
    ids=["whole", "without its first jobs", "without its last jobs"],
)
def test_the_period_that_a_log_covers(text, period):
    assert covered(collect(COLLECTOR, text_source(HEADER + text))[2]) == [period]


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_a_log_that_was_saved_as_a_table(delimiter):
    text = "".join(delimiter.join(f"{word}.0" for word in line(n).split()) + "\n" for n in (1, 2))
    events, rejects, _ = collect(COLLECTOR, text_source(HEADER + text))
    assert (stages(events), rejects) == ({(id, 1): [("queued", 10), ("running", 100)] for id in "12"}, [])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (line(submit=1772445600), {}),
        (line(), {"start_time": "2026-03-02T10:00"}),
        ("; TimeZoneString: Europe/Stockholm\n; StartTime: Mon Mar 02 11:00:00 CET 2026\n" + line(), {}),
    ],
)
def test_other_ways_to_know_the_start(text, options):
    events, _, _ = collect(COLLECTOR, text_source(text), **options)
    assert events[0].time.timestamp() == 1772445600


def test_a_log_with_no_start_and_two_logs_in_one_are_refused():
    with pytest.raises(Refused, match="--start-time"):
        collect(COLLECTOR, text_source(line()))
    with pytest.raises(Refused, match="a second log"):
        collect(COLLECTOR, text_source(HEADER + line() + "; UnixStartTime: 1000000000\n" + line(2)))


@pytest.mark.parametrize("route", ["embedded", pytest.param("kafka", marks=pytest.mark.servers)])
@pytest.mark.slow
def test_real_logs_give_the_reference_figures(route, shared_data, cli, quick_cli, request):
    if route == "kafka":
        request.getfixturevalue("use_kafka")
        request.getfixturevalue("use_clickhouse")
    for name in REFERENCE:
        quick_cli("import", "swf", "--system", name, *(shared_data / "swf").glob(f"{name}-*.swf"))
    if route == "kafka":
        cli("consume", "--once")
    for name, expected in REFERENCE.items():
        rows = json.loads(quick_cli("report", "latency", "--system", name, "--format", "json").stdout)
        found = {row["stage"]: tuple(row[column] for column in COLUMNS) for row in rows if row["stage"] != "total"}
        assert found == {stage: pytest.approx(figures, abs=0.006) for stage, figures in expected.items()}
