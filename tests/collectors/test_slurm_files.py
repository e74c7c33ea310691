"""`import slurm` on files as people save them, and on records that are odd or that say something twice."""

import json
import re

import pytest

from lifecycle.collectors import Refused
from lifecycle.collectors._slurm import COLLECTOR, forms

from .helpers import FIXTURES, attempts, collect, stages, text_source
from .test_slurm import EXPECTED, HEADER, JOBS, ROWS, T, imported, table

CASES = FIXTURES / "cases"
DAY = 86400
FOUR_JOBS = {
    ("4101", 1): [("queued", 180), ("running", 390)],
    ("4102", 1): [("blocked", 20), ("queued", 25), ("running", 75)],
    ("4103", 1): [("queued", 1800), ("running", 3600)],
    ("4104", 1): [("queued", 60), ("running", 60)],
}


def case(name):
    return (CASES / name).read_text()


def said(context):
    return " ".join(context.remarks)


def without(text, *names):
    rows = [line.split("|") for line in text.splitlines()]
    return "\n".join("|".join(c for c, name in zip(row, rows[0], strict=True) if name not in names) for row in rows)


PANDAS = case("sacct-through-pandas.psv")


@pytest.mark.parametrize(
    "text",
    [
        PANDAS,
        without(PANDAS, "Partition", "User"),
        "\n".join(f"{n - 1 if n else ''},{line.replace('|', ',')}" for n, line in enumerate(PANDAS.splitlines())),
        PANDAS.replace("|", ";").replace(".0", ",0"),
        PANDAS.replace("JobID", "Job ID").replace("|Submit|", "|Submit Time|").replace("|End|NCPUS", "|End time|CPUs"),
        case("sacct-day-first.psv"),
        re.sub(r"(?m)^4(\d+)\.0", r"4,\1", PANDAS),
        re.sub(r"(?m)^4(\d+)\.0", r"4.\1", PANDAS),
        PANDAS.replace("COMPLETED", "CD").replace("FAILED", "Out of memory"),
    ],
    ids=[
        *("pandas", "no owner", "with an index", "decimal commas", "headers in words", "day first"),
        *("ids with commas", "ids with points", "states as codes and words"),
    ],
)
def test_a_saved_file_gives_the_clean_files_jobs(text):
    events, context = imported(text)
    assert (stages(events), "could not be read" in said(context)) == (FOUR_JOBS, False)
    assert [job.slots for job in attempts(events).values()] == [2, 1, 1024, 4]


def test_through_pandas_a_first_step_is_still_a_step():
    header = "JobID|Partition|State|Submit|Start|End|Elapsed"
    rows = [("7.0", "cpu", "TIMEOUT", 0, 5, 65, "0 days 00:01:00"), ("7.0", "", "CANCELLED", 6, 6, 95, "")]
    for text in (table(*rows, header=header), without(table(*rows, header=header), "Partition")):
        events, context = imported(text)
        assert stages(events) == {("7", 1): [("queued", 5), ("running", 60), ("killing", 30)]}
        assert "could not be read" not in said(context)


def test_a_name_with_a_line_break():
    events, _ = imported(case("sacct-name-with-line-break.psv"))
    assert [job.name for job in attempts(events).values()] == ["sweep\nlr 0.1", "fit", "calc"]
    for header in ("JobName|JobID|State|Start|End", "JobID|JobName|State|Start|End"):
        first = {"JobID": "1", "JobName": "a\nb", "State": "FAILED", "Start": 0, "End": 5}
        rows = [[row[key] for key in header.split("|")] for row in (first, first | {"JobID": "2", "JobName": "c"})]
        assert [job.name for job in attempts(imported(table(*rows, header=header))[0]).values()] == ["a\nb", "c"]
    log = (FIXTURES / "slurm/jobcomp.log").read_text().replace("Name=held", "Name=held\nback")
    assert attempts(imported(log)[0])["708", 1].name == "held\nback"


def test_rows_with_line_breaks_may_follow_each_other_where_the_id_is_not_first():
    rows = [("lab", id, "FAILED", 0, 5, "sbatch --wrap a\nb", "/home") for id in "12"]
    events, _ = imported(table(*rows, header="Account|JobID|State|Start|End|SubmitLine|WorkDir"))
    assert list(attempts(events)) == [("1", 1), ("2", 1)]


def test_a_code_fence_is_no_part_of_the_last_name():
    assert attempts(imported(f"```\n{JOBS.read_text()}```\n")[0])["706", 1].name == "later"


def test_files_with_other_columns_cannot_be_joined():
    text = table(("1", 0, 5, 9), header="JobID|Submit|Start|End") + table(
        ("2", 5, 5, 9), header="JobID|Start|Submit|End"
    )
    events, _, context = collect(COLLECTOR, text_source(text))
    assert (events, "a second header" in context.refusals[0][1]) == ([], True)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (table(("1", "3/22/2026 10:00", "3/22/2026 10:05"), header="JobID|Start|End"), "Times have no seconds"),
        ("sacct: error: slurmdbd: Too wide\n" + JOBS.read_text(), "jobs may be missing: 'sacct: error: slurmdbd"),
        (table(*[(str(n), "FAILED", -n, -n, 0, 9) for n in range(1, 6)]), "--truncate"),
        (
            table(("1", 0, "Unknown", "5:00"), ("2", 0, 2 * DAY, "UNLIMITED"), header="JobID|Start|End|Timelimit"),
            "1 job: is listed as running more than a day past its time limit",
        ),
    ],
    ids=["no seconds", "sacct failed", "truncated", "runaway"],
)
def test_a_file_that_may_mislead_gets_a_warning(text, warning):
    assert warning in imported(text)[1].remarks[0]


def test_a_row_that_is_cut_short_is_not_taken_for_a_name():
    events, rejects, _ = collect(COLLECTOR, text_source(f"{HEADER}\n{ROWS[0]}\n{ROWS[2][:30]}"))
    assert ([job.name for job in attempts(events).values()], len(rejects)) == (["mesh"], 1)


@pytest.mark.parametrize(
    ("text", "cause", "remedy"),
    [
        (case("sacct-no-header.txt"), "no header", "--columns"),
        (without(JOBS.read_text(), "JobID"), "no JobID column", forms.COMMAND),
        ("JOBID PARTITION NAME USER ST TIME NODES NODELIST(REASON)\n7 cpu a ada R 1:02 1 c1\n", "squeue", "watch"),
        (table(("7", "PENDING", 0, 900, 999), header="JOBID|STATE|SUBMIT_TIME|START_TIME|END_TIME"), "squeue", "watch"),
        ('{"jobs": [{"job_id": 7, "job_state": "RUNNING", "submit_time": 1, "tres_req_str": ""}]}', "squeue", "watch"),
        ("JobId=7 JobName=a\n   UserId=ada(1) GroupId=lab(1)\n   JobState=RUNNING\n", "scontrol", "watch"),
        (table(("7", "CD", "COMPLETED", 0, 9), header="JOBID|ST|STATE|START_TIME|END_TIME"), "squeue", "watch"),
        ('[{"JobID": "7", "Submit": 1, "Start": 2, "End": 3}]', "saved as JSON", "CSV"),
        ("sacct: error: Problem talking to the database\n", "sacct reported an error", "talking to the database"),
    ],
)
def test_a_neighbouring_kind_is_refused_with_the_remedy(quick_cli, text, cause, remedy):
    for format in ([], ["slurm"]):
        message = " ".join(quick_cli("import", *format, "-", input=text, status=1).stderr.split())
        assert (cause in message, remedy in message) == (True, True), message


def test_an_swf_log_with_no_header_is_refused_with_the_remedy(quick_cli):
    text = case("swf-unknown-run-time.swf").partition("MaxProcs: 8\n")[2]
    assert "--start-time" in quick_cli("import", "-", input=text, status=1).stderr


@pytest.mark.parametrize(
    ("odd", "expected", "outcome", "flags"),
    [
        ({"State": "NAPPING"}, [("queued", 10), ("running", 600)], "", []),
        ({"State": ""}, [("queued", 10), ("running", 600)], "", []),
        ({"Submit": "soon"}, [("running", 600)], "failure", ["no_start"]),
        ({"Eligible": "soon"}, [("queued", 10), ("running", 600)], "failure", []),
        ({"Start": "2025-06-15T15:0+"}, [("queued", 10), ("running", 600)], "failure", []),
        ({"End": "#VALUE!"}, [("queued", 10), ("running", 600)], "failure", []),
        ({"End": "soon", "Elapsed": ""}, [("queued", 10), ("running", 0)], "failure", ["end_unknown"]),
        ({"Start": "soon", "Elapsed": ""}, [("queued", 0)], "failure", ["end_unknown"]),
        ({"End": -900}, [("queued", 10), ("running", 600)], "failure", []),
        ({"Elapsed": "0.006944"}, [("queued", 10), ("running", 600)], "failure", []),
        ({"Elapsed": "long"}, [("queued", 10), ("running", 600)], "failure", []),
        ({"NCPUS": "many"}, [("queued", 10), ("running", 600)], "failure", []),
    ],
)
def test_an_odd_cell_costs_only_itself_and_is_said(odd, expected, outcome, flags):
    row = {"JobID": "1", "State": "FAILED", "Submit": 0, "Eligible": 0, "Start": 10, "End": 610, "Elapsed": "10:00"}
    row |= {"NCPUS": "4", "ReqCPUS": "4"} | odd
    events, context = imported(table(row.values(), header="|".join(row)))
    job = attempts(events)["1", 1]
    assert (stages(events)["1", 1], job.outcome, job.flags, job.slots) == (expected, outcome, flags, 4)
    assert context.remarks[0].startswith(f"1 record: {next(iter(odd))} could not be read")


def test_a_run_with_an_empty_start_is_not_a_wait():
    events, _ = imported(table(("1", "FAILED", 0, "", 900, "c1"), header="JobID|State|Submit|Start|End|NodeList"))
    assert (stages(events)["1", 1], attempts(events)["1", 1].flags) == ([("queued", 0)], ["end_unknown"])


def test_with_neither_state_nor_end_no_job_runs_for_ever():
    events, context = imported(table(("1", 0, 5), ("2", 0, "Unknown"), header="JobID|Submit|Start"))
    assert [(job.state, job.flags) for job in attempts(events).values()] == [
        ("completed", ["end_unknown"]),
        ("queued", []),
    ]
    assert "no End column" in context.remarks[0]


def test_elapsed_shows_that_the_zone_is_wrong():
    _, context = imported(case("sacct-berlin.psv"))
    assert context.remarks[0].startswith("2 records: Elapsed and End less Start disagree")
    assert "time zone UTC looks wrong" in context.remarks[0]
    events, context = imported(case("sacct-berlin.psv"), tz="Europe/Berlin")
    assert [job[-1] for job in stages(events).values()] == [("running", 25200), ("running", 18000)]
    assert "disagree" not in said(context)


def test_the_same_file_in_another_zone_is_refused_and_not_doubled():
    for text in (case("sacct-berlin.psv"), JOBS.read_text()):
        context = COLLECTOR.context(tz="Europe/Berlin")
        context.history = imported(text)[0]
        with pytest.raises(Refused, match="another --tz"):
            next(COLLECTOR.collect(text_source(text), context=context))


@pytest.mark.parametrize(
    ("column", "value", "warning"),
    [
        ("Planned", "00:30:00", "Planned and Start less Eligible disagree"),
        ("Elapsed", "00:02:00", "add the column Suspended"),
        ("Suspended", "01:00:00", "longer than the run"),
    ],
)
def test_what_a_record_says_twice_is_compared(column, value, warning):
    header = f"JobID|State|Submit|Eligible|Start|End|{column}"
    events, context = imported(table(("1", "FAILED", 0, 0, 10, 610, value), header=header))
    assert (stages(events)["1", 1], warning in context.remarks[0]) == ([("queued", 10), ("running", 600)], True)


def jobs(events):
    return {key: job.flags for key, job in attempts(events).items()}


def test_a_reused_id_is_another_job():
    header, *rows = case("sacct-reused-ids.psv").splitlines()
    old, new = ("\n".join([header, *part]) for part in (rows[::2], rows[1::2]))
    expected = {("700", 1): [], ("701", 1): [], ("700~2", 1): ["reused_id"], ("701~2", 1): ["reused_id"]}
    whole = case("sacct-reused-ids.psv")
    for texts in ([whole], [old, new], [new, old], [whole, new, old, whole], [without(whole, "User")]):
        events, context = imported(*texts)
        assert jobs(events) == expected
        assert "2 jobs: has the id of another job" in context.remarks[0]


@pytest.mark.parametrize(
    ("state", "submit", "is_retry"),
    [
        ("COMPLETED", 100, True),
        ("COMPLETED", 500, False),
        ("FAILED", 3600, True),
        ("FAILED", 3 * DAY, False),
        ("FAILED", -50, False),
        ("PREEMPTED", 3 * DAY, True),
        ("NODE_FAIL", 400 * DAY, False),
    ],
)
def test_a_later_run_is_a_retry_only_if_a_requeue_can_have_made_it(state, submit, is_retry):
    first, second = ("1", state, -900, -900, -800, 50), ("1", "COMPLETED", submit, submit, submit + 9, submit + 200)
    for texts in ([table(first, second)], [table(first), table(second)]):
        assert list(jobs(imported(*texts)[0])) == [("1", 1), ("1", 2) if is_retry else ("1~2", 1)]


def test_a_job_with_a_reused_id_can_be_requeued():
    rows = [("1", "COMPLETED", -DAY, -DAY, -DAY, 9 - DAY), ("1", "REQUEUED", 0, 0, 1, 9), ("1", "FAILED", 9, 9, 20, 30)]
    assert list(jobs(imported(*map(table, rows))[0])) == [("1", 1), ("1~2", 1), ("1~2", 2)]


@pytest.mark.parametrize("other", [("REVOKED", "None", 10), ("CANCELLED", "None", 10), ("PENDING", "Unknown", "")])
def test_of_several_records_the_one_that_ran_counts(other):
    ran, not_ = ("1", "COMPLETED", 0, 0, 12, 90), ("1", other[0], 0, 0, *other[1:])
    imports = [[table(ran, not_)], [table(not_, ran)]]
    if other[0] != "CANCELLED":
        imports += [[table(ran), table(not_)], [table(not_), table(ran)]]
    for texts in imports:
        events, _ = imported(*texts)
        assert stages(events) == {("1", 1): [("queued", 12), ("running", 78)]}
        assert attempts(events)["1", 1].outcome == "success"


def test_two_records_that_both_ran_are_two_attempts():
    events, _ = imported(table(("1", "NODE_FAIL", 0, 0, 10, 50), ("1", "COMPLETED", 0, 0, 70, 90)))
    assert stages(events) == {("1", 1): [("queued", 10), ("running", 40)], ("1", 2): [("queued", 20), ("running", 20)]}


@pytest.mark.parametrize(("submit", "start"), [(110, 110), (110, 10), (0, 110)])
def test_a_change_of_size_keeps_the_cpu_hours(submit, start):
    rows = [("1", "RESIZING", 0, 0, 10, 110, "16"), ("1", "COMPLETED", submit, submit, start, 410, "8")]
    running = ("1", "RUNNING", 0, 0, 10, "Unknown", "16")
    for imports in ([rows], [rows[::-1] * 2], [[running], rows], [[running, *rows]]):
        events, _ = imported(*(table(*part, header="JobID|State|Submit|Eligible|Start|End|NCPUS") for part in imports))
        assert stages(events) == {("1", 1): [("queued", 10), ("running", 400)]}
        assert (attempts(events)["1", 1].slots, attempts(events)["1", 1].attrs["resized"]) == (10, "16,8")


@pytest.mark.parametrize("start", [10, 110])
def test_the_part_after_a_resize_alone_is_no_retry(start):
    rows = [("1", "RUNNING", 0, 0, 10, "Unknown", "16"), *[("1", "COMPLETED", 110, 110, start, 410, "8")] * 2]
    events, _ = imported(*(table(row, header="JobID|State|Submit|Eligible|Start|End|NCPUS") for row in rows))
    assert (stages(events), attempts(events)["1", 1].slots) == ({("1", 1): [("queued", 10), ("running", 400)]}, 16)


def test_a_start_message_is_a_running_job_until_its_end_comes():
    start = case("jobcomp-start-message.json")
    assert stages(imported(start)[0]) == {("5", 1): [("queued", 5), ("running", None)]}
    end = json.dumps(json.loads(start) | {"state": "FAILED", "@end": "2026-12-25T10:01:05"})
    for texts in ([start + end], [start, end], [end, start]):
        assert stages(imported(*texts)[0]) == {("5", 1): [("queued", 5), ("running", 60)]}


@pytest.mark.parametrize(
    ("cells", "attrs"),
    [
        ({"AllocTRES": "cpu=8,gres/gpu:a=1,gres/gpu=2,mem=1.5G,node=2"}, {"gpus": 2, "memory_mb": 1536, "nodes": 2}),
        ({"AllocTRES": "", "ReqTRES": "gres/gpu:a=1,gres/gpu:b=2,gres/gpumem=9G"}, {"gpus": 3}),
        ({"NCPUS": "4", "NNodes": "2", "ReqMem": "3000Mc"}, {"nodes": 2, "memory_mb": 12000}),
        ({"Timelimit": "1-00:00:30", "Priority": "77"}, {"time_limit_s": 86430, "priority": 77}),
        ({"TimelimitRaw": "90", "Timelimit": "UNLIMITED"}, {"time_limit_s": 5400}),
        ({"Timelimit": "5:00"}, {"time_limit_s": 300}),
        ({"Timelimit": "Partition_Limit"}, {}),
    ],
)
def test_attributes_that_answers_understand(cells, attrs):
    events, _ = imported(table(("1", 0, 5, *cells.values()), header="|".join(["JobID|Start|End", *cells])))
    assert attempts(events)["1", 1].attrs == {key: str(value) for key, value in attrs.items()}


def test_importing_again_with_one_pool_moves_the_jobs_and_then_adds_nothing():
    def again(events, **options):
        context = COLLECTOR.context(tz="UTC", **options)
        context.history = events
        return list({*events, *COLLECTOR.collect(JOBS, context=context)})

    for options, pools in (({"one_pool": "all"}, {"all"}), ({"one_pool": "zed"}, {"zed"})):
        events = again(again([]), **options)
        assert (stages(events), {job.pool for job in attempts(events).values()}) == (EXPECTED, pools)
        assert attempts(events)["705", 1].attrs["partition"] == "gpu"
        assert len(again(events, **options)) == len(events)
        assert {job.pool for job in attempts(again(events)).values()} == {"cpu", "gpu"}


def test_a_suspension_that_a_watcher_saw_is_not_added_again():
    context = COLLECTOR.context()
    seen = [("queued", 0), ("running", 10), ("suspended", 20), ("running", 80)]
    context.history = [context.event(id="1", state=state, time=context.time(T + at)) for state, at in seen]
    text = table(("1", "FAILED", 0, 10, 210, "01:00"), header="JobID|State|Submit|Start|End|Suspended")
    events = [*context.history, *COLLECTOR.collect(text_source(text), context=context)]
    assert stages(events)["1", 1] == [("queued", 10), ("running", 10), ("suspended", 60), ("running", 130)]
