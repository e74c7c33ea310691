"""`import slurm`, on the records of real clusters."""

import json

import pytest

from lifecycle.collectors._slurm import COLLECTOR

from .helpers import attempts, collect, stages

WHOLE = ["all-fields.psv", "duplicates.psv", "duplicates-epoch.psv", "duplicates.json", "sacct.json"]


def read(path):
    listed = path.with_name(f"{path.name}.columns")
    columns = tuple(listed.read_text().strip().split("|")) if listed.exists() else None
    events, rejects, context = collect(COLLECTOR, path, columns=columns)
    assert (rejects, context.refusals) == ([], [])
    doubts = [remark for remark in context.remarks if "disagree" in remark or "could not be read" in remark]
    # That file's job has an Elapsed of 86,301 s, and ends 94,363 s after its start.
    assert len(doubts) == (path.name == "sacct-21.8.8.json")
    return events


@pytest.mark.parametrize(
    ("name", "count"),
    {
        "sonar-fox-2025.psv": 122,
        "slurm2sql.psv": 2,
        "xdmod-array-ranges.psv": 17,
        **{f"sacct-{version}.json": 1 for version in ("21.8.8", "22.5.9", "23.2.6", "23.11.5")},
    }.items(),
)
def test_public_files(shared_data, name, count):
    found = attempts(read(shared_data / "slurm" / name))
    assert len(found) == count
    flags = [flag for attempt in found.values() for flag in attempt.flags]
    assert flags == (["end_unknown"] if name == "slurm2sql.psv" else [])  # one cancelled job there has no End


def test_the_forms_of_one_recording_agree(shared_data):
    folder = shared_data / "recorded/sacct"
    everything = attempts(read(folder / "by-id.psv"))
    reference = stages(read(folder / "by-id.psv"))
    assert len(reference) == 51
    eligible = {key: value for key, value in reference.items() if key[0] not in ("12", "21")}
    newest = {key: value for key, value in eligible.items() if key != ("9", 1)}

    def without_steps(jobs):
        return {key: [stage for stage in value if stage[0] != "killing"] for key, value in jobs.items()}

    def described(attempt):
        return attempt.outcome, attempt.name, attempt.pool, attempt.host, attempt.slots, attempt.group_id

    expected = dict.fromkeys(WHOLE, eligible) | dict.fromkeys(["wide.psv", "wide-epoch.psv"], newest)
    expected |= {"alloc.psv": without_steps(newest), "../jobcomp.log": without_steps(reference)}
    for name, jobs in expected.items():
        events = read(folder / name)
        assert stages(events) == jobs, name
        assert all(described(job) == described(everything[key]) for key, job in attempts(events).items()), name

    # These two hold no sign that job 9 was requeued, and the second has no Eligible.
    by_id = {id: value for (id, _), value in newest.items()}
    assert {id: value for (id, _), value in stages(read(folder / "fixed-times.txt")).items()} == by_id
    for (id, _), value in stages(read(folder / "trailing-pipe.psv")).items():
        waits = [stage for stage in by_id.pop(id) if stage not in value[1:] or stage[0] in ("blocked", "queued")]
        assert value[0] == ("queued", sum(seconds for _, seconds in waits))
    assert by_id == {}
    assert "no usable times" in collect(COLLECTOR, folder / "default.txt")[2].refusals[0][1]


def test_the_recorded_kill(shared_data, embedded, quick_cli):
    quick_cli("import", shared_data / "recorded/sacct/duplicates.psv", shared_data / "recorded/cylc", "--tz", "UTC")
    rows = json.loads(quick_cli("report", "kills", "--system", "cylc", "--at", "2099-01-01", "--format", "json").stdout)
    assert [(row["id"].rpartition("/")[2], row["attempt"]) for row in rows] == [("model", 1)]
    assert (rows[0]["lag"], rows[0]["overlap"]) == (pytest.approx(20, abs=1.5), pytest.approx(13, abs=1))
