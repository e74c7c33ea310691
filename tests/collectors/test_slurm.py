"""`import slurm`, on synthetic records."""

import json

import pytest

from lifecycle.collectors import Source
from lifecycle.collectors._slurm import COLLECTOR, forms, sinfo

from .helpers import FIXTURES, attempts, collect, stages, text_source

JOBS = FIXTURES / "slurm/jobs.psv"
HEADER, *ROWS = JOBS.read_text().splitlines()
EXPECTED = {
    ("701", 1): [("queued", 60), ("running", 600)],
    ("702", 1): [("blocked", 650), ("queued", 60), ("running", 480), ("killing", 40)],
    ("703", 1): [("queued", 30), ("running", 150), ("killing", 2)],
    ("703", 2): [("blocked", 121), ("queued", 56), ("running", 1320)],
    ("704_1", 1): [("queued", 20), ("running", 40)],
    ("704_2", 1): [("queued", 90)],
    ("704_3", 1): [("queued", 90)],
    ("705", 1): [("queued", 300), ("running", None)],
    ("706", 1): [("blocked", None)],
}
T = 1_750_000_000


def table(*rows, header="JobID|State|Submit|Eligible|Start|End"):
    """In a row, a number is that many seconds after T."""
    lines = ["|".join(str(T + cell) if isinstance(cell, int) else cell for cell in row) for row in rows]
    return "\n".join([header, *lines, ""])


def imported(*texts, **options):
    """The events of one import after another, and the last one's context. Nothing may be rejected."""
    events = []
    for text in texts:
        context = COLLECTOR.context(**{"tz": "UTC"} | options)
        context.history = list(events)
        events += COLLECTOR.collect(text_source(text), context=context)
        assert context.refusals == []
    assert [item for item in events if not hasattr(item, "state")] == []
    return events, context


def fixed_width(widths, rows):
    def cell(text, width):
        text = text if len(text) <= width else f"{text[: width - 1]}+"
        return " " * (width - len(text.encode())) + text

    lines = [" ".join(map(cell, row.split("|"), widths)) + " " for row in rows]
    return "\n".join([lines[0], " ".join("-" * width for width in widths), *lines[1:], ""])


def test_stages_outcomes_and_descriptions():
    events, context = imported(JOBS.read_text())
    assert stages(events) == EXPECTED
    assert context.remarks == []
    found = attempts(events)
    solve = found["702", 1]
    assert (solve.state, solve.outcome, solve.reason, solve.approximate) == (
        "killed",
        "cancellation",
        "CANCELLED",
        True,
    )
    assert (solve.name, solve.pool, solve.host, solve.slots) == ("solve", "cpu", "c[01-02]", 16)
    assert solve.attrs == {"cluster": "tern", "user": "ada", "cancelled_by_uid": "1004"}
    assert (found["704_1", 1].outcome, found["704_1", 1].attrs["exit_code"]) == ("failure", "2")
    assert (found["704_2", 1].group_id, found["704_2", 1].host, found["704_2", 1].approximate) == ("704", "", False)
    assert not any(attempt.flags for attempt in found.values())


FORMS = {
    "trailing delimiter": "".join(f"{line}|\n" for line in [HEADER, *ROWS]),
    "long delimiter": JOBS.read_text().replace("|", "^|^"),
    "odd delimiter": JOBS.read_text().replace("|", "@"),
    "commas": JOBS.read_text().replace("|", ",").replace("c[01-02]", "c[01,02]").replace("[2-3]", "[2,3]"),
    "spreadsheet": "\n".join(";".join(f'"{cell}"' for cell in line.split("|")) for line in [HEADER, *ROWS]),
    "lower case": JOBS.read_text().lower().replace("t08", " 08"),
    "pasted": f"$ sacct -P -o {HEADER.replace('|', ',')}\n\n{HEADER}\n|||\n"
    + "\n".join([*ROWS[:4], HEADER, *ROWS[4:]]),
    "reversed": "\n".join([HEADER, *reversed(ROWS)]),
    "step 0 as a number": JOBS.read_text().replace("702.0|", "702|"),
    "twice": JOBS.read_text() * 2,
    "utf-16": JOBS.read_text().replace("\n", "\r\n").encode("utf-16"),
    "fixed width": fixed_width([9, 7, 9, 4, 10, 11, 8, *[19] * 4, 5, 15, 7], [HEADER, *ROWS]).replace(
        "   mesh", "  mèsh"
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same(form):
    assert COLLECTOR.recognise(text_source(FORMS[form]))
    assert stages(imported(FORMS[form])[0]) == EXPECTED


@pytest.mark.parametrize("delimiter", ["|", ";", "\t", "##"])
def test_no_header(delimiter):
    text = "\n".join(ROWS).replace("|", delimiter)
    assert stages(imported(text, columns=tuple(HEADER.split("|")))[0]) == EXPECTED


def test_json_and_the_completion_log():
    events, _ = imported((FIXTURES / "slurm/jobs.json").read_text())
    assert stages(events) == {key: EXPECTED[key] for key in [("702", 1), ("704_2", 1), ("704_3", 1), ("705", 1)]}
    assert [attempt.slots for attempt in attempts(events).values()] == [16, 1, 1, 4]

    events, _ = imported((FIXTURES / "slurm/jobcomp.log").read_text())
    assert stages(events) == {
        ("703", 1): EXPECTED["703", 1][:2],
        ("703", 2): EXPECTED["703", 2],
        ("704_1", 1): EXPECTED["704_1", 1],
        ("708", 1): [("blocked", 180)],
    }
    assert (attempts(events)["704_1", 1].name, attempts(events)["704_1", 1].pool) == ("scan Partition=x", "cpu")


def test_a_completion_message_is_in_utc():
    times = {"@submit": "08:00", "@eligible": "08:00", "@start": "08:01", "@end": "08:11"}
    message = {"jobid": 9, "state": "TIMEOUT", "nodes": "c01", "het_job_id": 8, "het_job_offset": 1}
    text = json.dumps(message | {key: f"2025-04-14T{time}:00" for key, time in times.items()})
    assert COLLECTOR.recognise(text_source(text))
    job = attempts(imported(text, tz="Asia/Tokyo")[0])["8+1", 1]
    assert (job.start_time.isoformat(), job.seconds, job.outcome) == ("2025-04-14T08:00:00+00:00", 660, "timeout")


def test_free_text_may_hold_the_delimiter_and_line_breaks():
    header = "JobName|JobID|Constraints|State|Submit|SubmitLine|Start|End"
    text = table(('"a|b', "1", "x|y|z", "FAILED", 0, "sbatch --wrap a\nb\nc", 5, 9), header=header)
    text += table(("c|2", "3", "", "FAILED", 0, "", 5, 9), header=header)
    events, rejects, _ = collect(COLLECTOR, text_source(text.replace("x|y|z", "").replace("a|b", "a")))
    assert {key: job.name for key, job in attempts(events).items()} == {("1", 1): '"a'}
    assert [reject.cause for reject in rejects] == ["the row has 9 cells where there are 8 columns"]  # job 2, or 3?
    events, _ = imported(table(("a|b", "1", "x|y|z", "FAILED", 0, "p|q", 5, 9), header=header))
    assert (attempts(events)["1", 1].name, stages(events)["1", 1]) == ("a|b", [("queued", 5), ("running", 4)])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (("2", "FAILED", "Unknown", "Unknown", "None", "Unknown"), "neither a Submit nor a Start"),
        (("2", "RUNNING", 0, 0, "", "Unknown"), "running, and its Start is not known"),
        (("1.23457E+07", "FAILED", 0, 0, 1, 2), "rounded by a spreadsheet"),
        (("sacct: error: Connection refused",), "sacct reported an error"),
        (("2", "RUNNING", 0, 0, "soon", "Unknown"), "running, and its Start is not known"),
        (("1234567_100+", "FAILED", 0, 0, 1, 2), "cut short"),
        (("2_[1,3,5,...]", "PENDING", 0, 0, "", ""), "SLURM_BITSTR_LEN=0"),
        (("2_[1-9999999999]", "PENDING", 0, 0, "", ""), "is not a list of numbers"),
        (("2_[0x0].0", "FAILED", 0, 0, 1, 2), "is not a list of numbers"),
        (("2", "FAILED", 0), "3 cells where there are 6 columns"),
    ],
)
def test_a_bad_row_costs_only_itself(row, cause):
    events, rejects, _ = collect(COLLECTOR, text_source(table(row, ("1", "COMPLETED", 0, 0, 1, 2))))
    assert list(attempts(events)) == [("1", 1)]
    assert [(reject.origin, cause in reject.cause) for reject in rejects] == [("input, line 2", True)]


@pytest.mark.parametrize(
    ("text", "options", "said"),
    [
        (fixed_width([8, 8, 9], ["JobID|State|ExitCode", "1|FAILED|1:0"]), {}, forms.COMMAND),
        ("\n".join(ROWS), {}, "--columns"),
        ("\n".join(ROWS), {"columns": ("JobID", "Submit", "Start")}, "its rows have 14 cells, and --columns names 3"),
        ("PARTITION AVAIL NODES STATE NODELIST\ncpu* up 2 idle c[1-2]\n", {}, sinfo.COMMAND),
        ("NODELIST|PARTITION|STATE|CPUS\nc1|cpu|idle|8\n", {}, "--at TIME"),
        (JOBS.read_text().replace("705|tern", "705|skua"), {}, "--cluster skua --system skua"),
    ],
)
def test_a_refused_file_gives_no_events_and_says_what_to_do(text, options, said):
    events, rejects, context = collect(COLLECTOR, text_source(text), **options)
    assert (events, rejects) == ([], [])
    assert said in context.refusals[0][1]


def test_an_unusable_number_of_cpus_is_remarked_on():
    events, context = imported(JOBS.read_text().replace("|8|c01|mesh", "|#N/A|c01|mesh").replace("|16|", "|2K|"))
    assert [attempts(events)[id, 1].slots for id in ("701", "702")] == [1, 2048]
    assert context.remarks == ["1 record: has no usable number of CPUs, and counts as one slot"]


def test_one_cluster_of_several():
    text = JOBS.read_text().replace("702|tern", "702|skua")
    assert stages(imported(text, cluster="skua")[0]) == {("702", 1): EXPECTED["702", 1]}


def test_ids():
    rows = [(id, "PENDING", 0, 0, "", "") for id in ("5+0", "5+1", "6_[1-5:2,9%2]")]
    assert [id for id, _ in attempts(imported(table(*rows))[0])] == ["5", "5+1", "6_1", "6_3", "6_5", "6_9"]
    rows = [
        "JobID|JobName|State|Start|End",
        f"1234567_100|x|TIMEOUT|{T}|{T + 5}",
        f"1234567_100.batch|batch||{T}|{T + 8}",
    ]
    events, _ = imported(fixed_width([12, 7, 7, 10, 10], rows))
    assert stages(events) == {("1234567_100", 1): [("running", 5), ("killing", 3)]}


def test_what_is_unknown_is_not_zero():
    events, context = imported(
        table(
            ("1", "CANCELLED", 0, 0, 7, 7),
            ("2", "CANCELLED", 0, 0, 7, "Unknown"),
            ("3", "CANCELLED", 0, 500, "4294967294", 9),
            ("4", "TIMEOUT", 0, 0, 1, 9),
        )
    )
    assert stages(events) == {
        ("1", 1): [("queued", 7)],
        ("2", 1): [("queued", 7), ("running", 0)],
        ("3", 1): [("blocked", 9)],
        ("4", 1): [("queued", 1), ("running", 8)],
    }
    assert [job.flags for job in attempts(events).values()] == [[], ["end_unknown"], [], []]
    assert "1 job: ended at an unknown time" in context.remarks[-1]


def test_elapsed_stands_in_for_a_missing_column():
    events, _ = imported(table(("1", "FAILED", 0, 5, "1-00:00:07"), header="JobID|State|Submit|Start|Elapsed"))
    assert stages(events) == {("1", 1): [("queued", 5), ("running", 86407)]}
    events, _ = imported(table(("1", "FAILED", 0, 5), header="JobID|State|Submit|Start"))
    assert (attempts(events)["1", 1].outcome, attempts(events)["1", 1].flags) == ("failure", ["end_unknown"])


FIRST, SECOND = ("1", "REQUEUED", 0, 0, 10, 50), ("1", "COMPLETED", 52, 173, 200, 900)
FIRST_STAGES = [("queued", 10), ("running", 40)]
SECOND_STAGES = [("blocked", 121), ("queued", 27), ("running", 700)]


@pytest.mark.parametrize("imports", [[[FIRST, SECOND], [SECOND]], [[FIRST], [SECOND]], [[FIRST], [SECOND, FIRST]]])
def test_runs_keep_their_numbers_across_imports(imports):
    events, _ = imported(*(table(*rows) for rows in imports))
    assert stages(events) == {("1", 1): FIRST_STAGES, ("1", 2): SECOND_STAGES}


@pytest.mark.parametrize(("column", "first", "second"), [("Restarts", "0", "1"), ("Reason", "None", "BeginTime")])
def test_a_second_run_that_comes_first_is_known_for_what_it_is(column, first, second):
    header = f"JobID|State|Submit|Eligible|Start|End|{column}"
    events, _ = imported(
        table((*SECOND, second), header=header), table((*FIRST, first), (*SECOND, second), header=header)
    )
    assert stages(events) == {("1", 1): FIRST_STAGES, ("1", 2): SECOND_STAGES}


def test_an_earlier_run_that_nothing_foretold_takes_the_next_number_and_says_so():
    events, context = imported(table(SECOND), table(FIRST, SECOND))
    assert stages(events) == {("1", 1): SECOND_STAGES, ("1", 2): FIRST_STAGES}
    assert "numbered after a later attempt" in context.remarks[-1]


def test_a_run_that_a_requeue_replaced_is_lost_until_its_record_comes():
    texts = [table(("1", "RUNNING", 0, 0, 10, "Unknown")), table(SECOND)]
    assert attempts(imported(*texts)[0])["1", 1].flags == ["end_unknown"]
    events, _ = imported(*texts, table(FIRST, SECOND))
    assert (stages(events)["1", 1], attempts(events)["1", 1].flags) == (FIRST_STAGES, [])


@pytest.mark.parametrize("start", [10, 40])
def test_a_resized_job_is_one_attempt(start):
    events, _ = imported(table(("1", "RESIZING", 0, 0, 10, 40), ("1", "COMPLETED", 40, 40, start, 90)))
    assert stages(events) == {("1", 1): [("queued", 10), ("running", 80)]}


SNAPSHOTS = {
    "held": ([("1", "PENDING", 0, "Unknown", "", "", "JobHeldUser")], [("1", "FAILED", 0, 30, 40, 50, "")]),
    "held later": ([("1", "PENDING", 0, 0, "", "", "")], [("1", "FAILED", 0, 30, 40, 50, "")]),
    "array": ([("1_[1-2%1]", "PENDING", 0, 0, "", "", "")], [(f"1_{n}", "FAILED", 0, n, 5, 9, "") for n in (1, 2)]),
    "deferred": ([("1", "PENDING", 0, 50, "", "", "BeginTime")], [("1", "CANCELLED", 0, 50, "None", 20, "BeginTime")]),
    "running": ([("1", "RUNNING", 0, 0, 5, "Unknown", "")], [("1", "TIMEOUT", 0, 0, 5, 65, "")]),
    "completing": tuple([("1", "CANCELLED", 0, 0, 5, 9, ""), ("1.batch", "", 5, 5, 5, end, "")] for end in (9, 30)),
}


@pytest.mark.parametrize("case", SNAPSHOTS)
def test_a_snapshot_leaves_no_trace_in_the_next(case):
    earlier, later = (table(*rows, header="JobID|State|Submit|Eligible|Start|End|Reason") for rows in SNAPSHOTS[case])
    alone = attempts(imported(later)[0])
    assert attempts(imported(earlier, later)[0]) == alone
    assert attempts(imported(later, earlier)[0]) == alone


@pytest.mark.parametrize(
    ("day", "times", "elapsed", "expected", "doubted"),
    [
        ("10-26", ("01:50", "02:10", "02:20"), "01:10:00", (1200, 4200), False),
        ("10-26", ("01:50", "02:10", "03:20"), "01:10:00", (4800, 4200), False),
        ("10-26", ("02:50", "02:10", "02:20"), "", (1200, 600), False),
        ("10-26", ("01:00", "01:10", "02:20"), "", (600, 4200), True),
        ("03-30", ("01:50", "01:55", "03:05"), "", (300, 600), False),
    ],
)
def test_daylight_saving(day, times, elapsed, expected, doubted):
    row = ("1", "COMPLETED", *(f"2025-{day}T{time}:00" for time in times), elapsed)
    events, context = imported(table(row, header="JobID|State|Submit|Start|End|Elapsed"), tz="Europe/Oslo")
    assert stages(events)["1", 1] == list(zip(("queued", "running"), expected, strict=True))
    assert any("had twice" in remark for remark in context.remarks) == doubted


def sizes(events):
    return [(event.id, event.value) for event in events if event.kind == "pool"]


def test_nodes_are_workers():
    assert COLLECTOR.recognise(Source(FIXTURES / "slurm/nodes.txt"))
    events, _ = imported((FIXTURES / "slurm/nodes.txt").read_text())
    assert {id: (node.state, node.pool, node.slots) for (id, _), node in attempts(events, "worker").items()} == {
        "c01": ("running", "cpu", 8),
        "c02": ("running", "cpu", 8),
        "c03": ("stopped", "cpu", 8),
        "c04": ("stopped", "cpu", 8),
        "g1": ("stopping", "gpu", 4),
    }
    assert attempts(events, "worker")["c03", 1].reason == "fan is broken"
    assert sizes(events) == [("cpu", 24), ("gpu", 4)]  # c04 is only saving power


def test_a_node_comes_back():
    states = ["idle", "mixed", "alloc*", "down*", "alloc#", "idle", "idle+drain", "sleepy"]
    text = "".join(f"{T + 100 * n}\nNODELIST|PARTITION|STATE|CPUS\nc[08-09]|cpu|{s}|8\n" for n, s in enumerate(states))
    events, rejects, _ = collect(COLLECTOR, text_source(text))
    life = [("running", 200), ("stopping", 100), ("down", 100), ("booting", 100), ("running", 100)]
    assert stages(events, "worker") == {("c08", 1): life, ("c09", 1): life}
    assert [reject.cause for reject in rejects] == ["'sleepy' is not a node state of Slurm"]


def test_partitions_that_share_nodes_state_their_size():
    text = "NODELIST|PARTITION|STATE|CPUS\nc1|long|idle|8\nc2|long|idle|8\nc2|short|idle|8\nc3|short|drained|8\n"
    events, context = imported(text, at=str(T))
    assert sizes(events) == [("long", 16), ("short", 8)]
    assert {(node.pool, node.slots) for node in attempts(events, "worker").values()} == {("", 0)}
    assert "long, short share nodes" in context.remarks[0]
    assert context.shared == {"long": {"short"}, "short": {"long"}}

    events, context = imported(text, at=str(T), one_pool="tern")
    assert (sizes(events), context.shared) == ([("tern", 16)], {})
    assert {(node.pool, node.slots) for node in attempts(events, "worker").values()} == {("tern", 8)}


@pytest.mark.slow
def test_the_command_keeps_numbers_and_clusters_apart_through_the_store(embedded, quick_cli, tmp_path):
    quick_cli("import", JOBS, "--tz", "UTC")
    (tmp_path / "later").write_text("\n".join([HEADER, ROWS[9].replace("BeginTime", "None")]))
    quick_cli("import", tmp_path / "later", "--tz", "UTC")
    (tmp_path / "other").write_text(JOBS.read_text().replace("tern", "skua"))
    assert "--system skua" in quick_cli("import", tmp_path / "other", "--tz", "UTC", status=1).stderr
    query = "SELECT attempt, seconds FROM attempts WHERE id = '703' ORDER BY attempt"
    rows = json.loads(quick_cli("sql", query, "--format", "json").stdout)
    assert rows == [{"attempt": 1, "seconds": 182}, {"attempt": 2, "seconds": 1497}]


@pytest.mark.slow
def test_a_later_snapshot_of_the_nodes_leaves_history_as_it_was(embedded, quick_cli, tmp_path):
    def slots(at):
        rows = json.loads(quick_cli("report", "capacity", "--at", at, "--format", "json").stdout)
        return {row["pool"]: (row["busy"], row["idle"], row["stopping"]) for row in rows}

    (tmp_path / "nodes").write_text((FIXTURES / "slurm/nodes.txt").read_text().replace("Mon Apr 14", "Tue Apr 15"))
    quick_cli("import", JOBS, "--tz", "UTC", "--slots", "gpu=4")
    quick_cli("import", tmp_path / "nodes", "--tz", "UTC")
    assert slots("2025-04-14T08:27:00Z")["gpu"] == (4, 0, 0)
    # No records of jobs cover that day, so the two nodes that are up are not known to be idle.
    assert slots("2025-04-15T09:00:00Z") == {"cpu": (0, None, 0), "gpu": (0, 0, 4)}
