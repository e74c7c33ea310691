"""Which period an export of sacct covers."""

import pytest

from lifecycle._collect.periods import hull, note
from lifecycle.collectors._slurm import COLLECTOR, forms

from .helpers import FIXTURES, attempts, text_source
from .test_slurm import T, imported, table

HEADER = "JobID|User|Partition|State|Submit|Start|End"
HOUR, MONTH = 3600, 30 * 86400


def steady(count, *, since=0, run_s=HOUR, now=None, user="ab", pool="xy", state=("COMPLETED", "FAILED")):
    """A job every ten minutes, as sacct shows them at the time `now`."""
    rows = []
    for n in range(count):
        start = since + 600 * n
        ended = now is None or start + run_s <= now
        end = (state[n % len(state)], start, start, start + run_s) if ended else ("RUNNING", start, start, "Unknown")
        rows.append((str(1 + since + n), user[n % len(user)], pool[n % len(pool)], *end))
    return table(*rows, header=HEADER)


def covered(*texts):
    _, context = imported(*texts)
    periods = [(pool, since.timestamp() - T, until.timestamp() - T) for since, until, pool, _ in context.periods]
    return [period for period in periods if period[1] < period[2]], " ".join(context.remarks)


@pytest.mark.parametrize(
    ("text", "periods", "said"),
    [
        (steady(3), [("*", HOUR, HOUR + 1200)], ""),
        (steady(30, now=17_400), [("*", HOUR, 17_400)], ""),
        (steady(30), [("*", HOUR, 17_400)], "as when sacct is given --endtime"),
        (steady(30, now=17_400, pool="x"), [("x", HOUR, 17_400)], ""),
        (steady(30, now=17_400, user="a"), [], "only one user's jobs"),
        (steady(30, state=["FAILED"]), [], "only jobs in the state FAILED"),
        (steady(200, state=["COMPLETED"]), [], "only jobs in the state COMPLETED"),
        (steady(200, run_s=60), [("*", 60, 119_460)], "no job that was still running"),
        (steady(3, now=1300), [], ""),
        (steady(3) + steady(3, since=90_000), [("*", HOUR, 4800), ("*", 90_000 + HOUR, 94_800)], ""),
        (
            steady(30) + steady(30, since=MONTH, now=MONTH + 17_400).removeprefix(HEADER),
            [("*", HOUR, 17_400), ("*", MONTH + HOUR, MONTH + 17_400)],
            "no job was submitted or ended for a week",
        ),
        (steady(30, now=17_400) + steady(1, since=-9 * MONTH).replace(f"{HEADER}\n-", ""), [("*", HOUR, 17_400)], ""),
        (steady(3) + steady(1, since=9, run_s=10**9).removeprefix(HEADER), [("*", HOUR, 4800)], ""),
        (steady(30, now=17_400).replace("Unknown", str(T + MONTH)), [], "as in the output of squeue"),
        (
            steady(200, now=119_400).replace("Partition", "Account").replace("|y|", "|x|"),
            [("*", HOUR, 119_400)],
            "only one account's jobs",
        ),
        (steady(3).replace("User", "Group"), [("*", HOUR, 4800)], "With no User column"),
    ],
    ids=[
        *("few jobs", "made while jobs ran", "with an end in the past", "one partition", "one user", "failed only"),
        *("completed only", "ended only", "none ended", "two files joined", "joined with one header"),
        *("one job long before", "an end in the future", "forecasts", "one account", "no users"),
    ],
)
def test_the_period(text, periods, said):
    found, remarks = covered(text)
    assert (found, said in remarks) == (periods, True)


JANUARY, MARCH = steady(30, now=17_400), steady(30, since=2 * MONTH, now=2 * MONTH + 17_400)
STILL_THERE = f"25|a|x|RUNNING|{T + 14_400}|{T + 14_400}|Unknown\n"


def ends(*texts):
    """Of the jobs that were running when January was exported."""
    found = attempts(imported_with_periods(*texts))
    jobs = [found[str(id), 1] for id in range(25, 31)]
    return [job.end_time and (round(job.end_time.timestamp() - T), *job.flags) for job in jobs]


def imported_with_periods(*texts):
    """As `lifecycle import` stores them."""
    events = []
    for text in texts:
        context = COLLECTOR.context(tz="UTC")
        context.history = list(events)
        new = list(COLLECTOR.collect(text_source(text), context=context))
        events += [*new, note("slurm", "*", "partial", hull([event.time for event in new]))]
        events += [
            note("slurm", period.pool, "covered", period[:2]) for period in context.periods if period[0] < period[1]
        ]
    return events


@pytest.mark.parametrize("texts", [(JANUARY, MARCH), (MARCH, JANUARY), (JANUARY + MARCH,), (MARCH + JANUARY,)])
def test_a_job_that_a_later_export_lacks_ended_in_the_gap(texts):
    assert ends(*texts) == ends(*texts, *texts) == [(17_400, "end_unknown")] * 6
    assert ends(*texts, steady(30)) == [(600 * n + HOUR,) for n in range(24, 30)]
    with_one = [text.replace(MARCH, MARCH + STILL_THERE) for text in texts]
    assert ends(*with_one) == [None, *[(17_400, "end_unknown")] * 5]


@pytest.mark.parametrize(
    "later",
    [MARCH.replace("|b|", "|a|"), MARCH.replace("|x|", "|v|").replace("|y|", "|w|"), steady(30, since=2 * MONTH)],
    ids=["one user", "other partitions", "ended only"],
)
def test_a_later_selection_ends_no_job(later):
    assert ends(JANUARY, later) == ends(JANUARY + later) == [None] * 6


def test_a_completion_log_lacks_the_jobs_that_were_still_running():
    _, context = imported((FIXTURES / "slurm/jobcomp.log").read_text())
    assert [f"{since:%H:%M} {until:%H:%M}" for since, until, *_ in context.periods] == ["08:04 08:08"]


def test_node_lists_show_which_partitions_share_nodes():
    lists = {"long": "n[01-04]", "short": "g1,n[04-05]", "gpu": "g[2-3]", "cut": "n[01-0+"}
    rows = [(str(n), pool, 0, 9, nodes) for n, (pool, nodes) in enumerate(lists.items())]
    text = table(*rows, header="JobID|Partition|Start|End|NodeList")
    assert imported(text)[1].shared == {"long": {"short"}, "short": {"long"}}
    assert imported(text, one_pool="all")[1].shared == {}


def test_the_recipe_in_the_docs_is_the_one_that_messages_give():
    page = (FIXTURES.parent.parent / "docs/collectors/slurm.md").read_text()
    assert forms.COMMAND in " ".join(page.replace(",\\\n", ",").replace("\\\n", "").split())
