"""Which period an export of sacct covers."""

import pytest

from lifecycle.collectors._slurm import forms

from .helpers import FIXTURES
from .test_slurm import T, imported, table

HEADER = "JobID|User|Partition|State|Submit|Start|End"
HOUR = 3600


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
    return periods, " ".join(context.remarks)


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
    ],
    ids=[
        *("few jobs", "made while jobs ran", "with an end in the past", "one partition", "one user", "failed only"),
        *("completed only", "ended only", "none ended", "two files joined"),
    ],
)
def test_the_period(text, periods, said):
    found, remarks = covered(text)
    assert (found, said in remarks) == (periods, True)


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
