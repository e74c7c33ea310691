"""`usage` beside a computation that shares nothing with it."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from lifecycle._ask.reports import Filters, run_report
from lifecycle._ask.reports.buckets import Months
from lifecycle._base.errors import UsageError
from tests.reports.helpers import ask, life, note, pick, worker
from tests.reports.test_coverage import caveats, stated
from tests.support import at, event

HOUR = 3600


def job(id, queued, started, ended, outcome="success", **fields):
    events = life(id, (queued, "queued"), (started, "running"), **{"pool": "p"} | fields)
    same = {key: fields[key] for key in ("system", "attempt") if key in fields}
    return [*events, event(ended, id, "completed", outcome=outcome, **same)]


def between(since_s, until_s, **filters):
    return Filters(since=at(since_s), until=at(until_s), **filters)


def test_every_column(store):
    store.ingest(
        [
            note(-HOUR, "p", "max_slots", value=10),
            *job("early", -HOUR, -HOUR, HOUR, slots=2, attrs={"user": "ann", "gpus": "4"}),
            *job("retried", 0, 600, 600 + HOUR, "failure", attrs={"user": "bob", "gpus": "many"}),
            *job("retried", 2 * HOUR, 2 * HOUR + 1800, 9 * HOUR, attempt=2, attrs={"user": "bob"}),
            *life("never", (0, "queued"), (10, "killing"), (HOUR, "killed"), pool="p", attrs={"user": "cy"}),
            *life(
                "paused", (0, "running"), (HOUR, "suspended"), (3 * HOUR, "running"), pool="q", attrs={"user": "bob"}
            ),
        ]
    )
    columns = "jobs", "slot_hours", "gpu_hours", "share", "utilisation", "wasted_hours", "wait_p50", "wait_p90", "cost"
    table = ask(store, "usage", between(0, 4 * HOUR), by=["user"], price=2)
    assert table.columns == ["system", "pool", "user", *columns]
    assert pick(table, "pool", "user") == [("p", "bob"), ("p", "ann"), ("q", "bob")]
    assert pick(table, *columns) == [
        pytest.approx((1, 2.5, 0, 2.5 / 6.5, 2.5 / 40, 1, 1200, 1680, 5)),
        pytest.approx((1, 2, 4, 2 / 6.5, 2 / 40, 0, None, None, 4)),
        pytest.approx((1, 2, 0, 2 / 6.5, None, 0, None, None, 4)),
    ]
    merged = ask(store, "usage", between(0, 4 * HOUR), by=["user"], merge_pools=True)
    assert "pool" not in merged.columns
    assert pick(merged, "user", "jobs", "slot_hours", "utilisation") == [
        ("bob", 2, 4.5, 2.5 / 40),
        ("ann", 1, 2, 2 / 40),
    ]
    one_user = ask(store, "usage", between(0, 4 * HOUR, attrs={"user": "ann"}))
    assert pick(one_user, "pool", "slot_hours", "utilisation") == [("p", 2, 2 / 40)]


def test_utilisation_is_of_the_workers_that_were_up_in_covered_time(embedded):
    embedded.ingest(
        [
            stated(0, HOUR),
            stated(2 * HOUR, 5 * HOUR),
            note(0, "p", "max_slots", value=100),
            *worker("w", (0, "running"), (3 * HOUR, "stopped"), (4 * HOUR, "running"), pool="p", slots=4),
            *job("a", 0, 1800, 2 * HOUR + 1800, slots=2),
        ]
    )
    whole = ask(embedded, "usage")
    assert pick(whole, "slot_hours", "utilisation") == [(4, pytest.approx(2 / 12))]
    assert "may lack jobs for 1h of 5h" in caveats(whole)
    hourly = ask(embedded, "usage", every_s=HOUR)
    assert pick(hourly, "jobs", "slot_hours", "utilisation") == [
        (1, 1, 0.25),
        (1, 2, None),
        (1, 1, 0.25),
        (0, 0, None),
        (0, 0, 0),
    ]


def test_nothing_is_measured_past_the_horizon_or_in_a_stage_of_unknown_length(embedded):
    unknown = event(2 * HOUR, "lost", "completed", approximate=True, note="time_unknown")
    lost = [*life("lost", (0, "assigned"), (HOUR, "running"), pool="lost"), unknown]
    embedded.ingest([stated(0, 3 * HOUR), *life("open", (HOUR, "running"), pool="open"), *lost])
    table = ask(embedded, "usage")
    assert pick(table, "pool", "slot_hours", "wasted_hours") == [("open", 2, 0), ("lost", 1, None)]
    assert "hours are too low" in caveats(table)
    assert pick(ask(embedded, "usage", at=at(1.5 * HOUR)), "pool", "slot_hours") == [("lost", 1.5), ("open", 0.5)]


def test_a_job_that_runs_as_another_counts_once(embedded):
    embedded.ingest(
        [
            *job("task", 0, 0, HOUR, system="cylc", runs_as={"system": "slurm", "id": "7"}),
            *job("other", 0, 0, 2 * HOUR, system="cylc", runs_as={"system": "slurm", "id": "not-imported"}),
            *job("7", 0, 0, HOUR, system="slurm", slots=8),
        ]
    )
    table = ask(embedded, "usage")
    assert pick(table, "system", "jobs", "slot_hours") == [("cylc", 1, 2), ("slurm", 1, 8)]
    assert "no hour counts twice" in table.notes[0]
    assert pick(ask(embedded, "usage", Filters("cylc")), "jobs", "slot_hours") == [(2, 3)]


def test_no_utilisation_where_pools_share_a_host_and_a_warning_where_it_is_too_high(embedded):
    sizes = [note(0, pool, "max_slots", value=1) for pool in "pqr"]
    shared = [*job("a", 0, 0, HOUR, host="n1"), *job("b", 0, 0, HOUR, host="n1", pool="q")]
    embedded.ingest([*sizes, *shared, *job("c", 0, 0, HOUR, pool="r", slots=3)])
    table = ask(embedded, "usage", between(0, HOUR))
    assert pick(table, "pool", "utilisation") == [("r", 3), ("p", None), ("q", None)]
    assert "No utilisation is claimed for p, q" in caveats(table)
    assert "more slots than were up in r" in caveats(table)


def test_keys_of_the_calendar_cut_the_hours_in_the_zone_asked_for(store):
    start = (datetime(2026, 3, 28, 22, tzinfo=UTC) - at(0)).total_seconds()
    store.ingest(job("long", start, start, start + 100 * HOUR))
    berlin = Filters(tz=ZoneInfo("Europe/Berlin"))

    def hours(*columns, **options):
        return pick(run_report(store, "usage", berlin, now=at(9e6), **options), *columns, "slot_hours")

    assert hours(by=["day"]) == hours(every_s=86400) == [(1,), (23,), (24,), (24,), (24,), (4,)]
    april = datetime(2026, 3, 31, 22, tzinfo=UTC)
    assert hours("month", by=["month"])[1] == (april, 28)
    assert hours("time", "weekday", by=["weekday"], every_s=Months(1))[-2:] == [
        (april, "Wednesday", 24),
        (april, "Thursday", 4),
    ]
    assert hours("hour_of_day", by=["hour_of_day"])[:4] == [(0, 5), (1, 5), (2, 4), (3, 5)]

    store.ingest(job("old", -19_000 * HOUR, -19_000 * HOUR, 0))
    assert len(hours(by=["hour"])) == 19_100
    store.ingest(job("older", -21_000 * HOUR, -21_000 * HOUR, 0))
    with pytest.raises(UsageError, match="more than 20,000 parts"):
        hours(by=["hour"])


@pytest.mark.slow
def test_on_a_random_pool_it_agrees_with_capacity(embedded):
    rng = random.Random(1)
    events = [stated(0, 4 * HOUR), stated(5 * HOUR, 12 * HOUR), note(HOUR, "p", "max_slots", value=500)]
    events += worker("w", (7 * HOUR, "running"), pool="p", slots=400)
    states = ["blocked", "queued", "assigned", "running", "suspended", "running", "finishing", "killing", "killed"]
    for number in range(150):
        chosen = [state for state in states if rng.random() < 0.6]
        times = np.cumsum([rng.randrange(8 * HOUR), *(rng.randrange(100, 1500) for _ in chosen)]).tolist()
        events += life(f"j{number}", *zip(times, chosen, strict=False), pool="p", slots=rng.randint(1, 3))
    embedded.ingest(events)
    period = between(0, 12 * HOUR)
    expected = [
        pytest.approx((busy, None if idle is None else busy / (busy + idle)), abs=1e-5)
        for busy, idle in pick(ask(embedded, "capacity", period, every_s=HOUR), "busy", "idle")
    ]
    assert pick(ask(embedded, "usage", period, every_s=HOUR), "slot_hours", "utilisation") == expected


def compare(store, jobs, day, month):
    """`jobs` has those that ran: pool, user, slots, queued, start and end, and whether each was wasted."""
    for since, until in ((day, day + timedelta(days=1)), month):
        start, end = jobs.start.clip(since, until), jobs.end.clip(since, until)
        began = (jobs.start >= since) & (jobs.start < until)
        there = jobs.assign(
            hours=(end - start).dt.total_seconds() * jobs.slots / HOUR,
            wait=(jobs.start - jobs.queued).dt.total_seconds().where(began),
        )[began | (start < end)]
        for keys, options in (
            (["pool"], {}),
            (["pool", "user"], {"by": ["user"]}),
            (["user"], {"by": ["user"], "merge_pools": True}),
        ):
            expected = {
                key: pytest.approx(
                    (
                        *(
                            len(part),
                            part.hours.sum(),
                            part.hours.sum() / there.hours.sum(),
                            part.hours[part.wasted].sum(),
                        ),
                        *(part.wait.quantile([0.5, 0.9]) if part.wait.count() else (None, None)),
                    ),
                    abs=1e-5,
                )
                for key, part in there.groupby(keys)
            }
            table = run_report(store, "usage", Filters(since=since, until=until), **options)
            figures = pick(table, "jobs", "slot_hours", "share", "wasted_hours", "wait_p50", "wait_p90")
            assert dict(zip(pick(table, *keys), figures, strict=True)) == expected


@pytest.mark.slow
def test_the_kth_log(embedded, quick_cli, shared_data):
    [path] = shared_data.glob("swf/KTH-SP2-*")
    quick_cli("import", "swf", path)
    lines = path.read_text().splitlines()
    origin = next(int(line.split(":")[1]) for line in lines if "UnixStartTime" in line)
    submit, wait, run, slots, status, user = np.loadtxt(lines, comments=";", usecols=(1, 2, 3, 4, 10, 11), dtype=int).T
    times = {"queued": submit, "start": submit + wait, "end": submit + wait + run}
    jobs = pd.DataFrame({name: pd.to_datetime(origin + time, unit="s", utc=True) for name, time in times.items()})
    pool = embedded.value("SELECT any(pool) FROM attempts")
    jobs = jobs.assign(pool=pool, user=user.astype(str), slots=np.maximum(slots, 1), wasted=status != 1)
    day, march = datetime(1997, 3, 10, tzinfo=UTC), [datetime(1997, month, 1, tzinfo=UTC) for month in (3, 4)]
    compare(embedded, jobs, day, march)

    [row] = run_report(embedded, "usage", Filters(since=day, until=day + timedelta(days=1))).rows
    assert (round(row["slot_hours"]), row["utilisation"]) == (1650, pytest.approx(row["slot_hours"] / 2400))
    months = run_report(embedded, "usage", every_s=Months(1)).rows
    assert sum(row["slot_hours"] for row in months) == pytest.approx((run * jobs.slots).sum() / HOUR)
    kept = Counter(wait <= 300)
    assert pick(run_report(embedded, "slo"), "met", "missed") == [(kept[True], kept[False])]


@pytest.mark.slow
def test_the_pozidriv_export(embedded, quick_cli, shared_data):
    path = shared_data / "slurm/xdmod-pozidriv.psv"
    columns = path.with_suffix(".psv.columns").read_text().strip()
    quick_cli("import", "slurm", path, "--tz", "UTC", "--columns", columns)
    rows = pd.read_csv(path, sep="|", names=columns.split("|")).query("NodeList != 'None assigned'")
    times = {"queued": rows.Eligible, "start": rows.Start, "end": rows.End}
    jobs = pd.DataFrame({name: pd.to_datetime(time, utc=True) for name, time in times.items()})
    jobs = jobs.assign(pool=rows.Partition, user=rows.User, slots=rows.NCPUS, wasted=rows.State != "COMPLETED")
    december = datetime(2016, 12, 1, tzinfo=UTC), datetime(2017, 1, 1, tzinfo=UTC)
    compare(embedded, jobs, datetime(2016, 12, 30, tzinfo=UTC), december)


def test_a_job_counts_once_in_a_row_that_has_several_pieces_of_it(embedded):
    embedded.ingest([*job("long", 0, 0, 49 * HOUR), *job("short", 0, 60, 120)])
    table = run_report(embedded, "usage", between(0, 72 * HOUR), now=at(72 * HOUR), by=["hour_of_day"])
    assert sorted(pick(table, "jobs")) == [(1,)] * 23 + [(2,)]
