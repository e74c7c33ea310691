"""Every file of the real records imports as its own format with no reject, or is refused with a reason."""

import json
from fnmatch import fnmatch

import pytest

pytestmark = pytest.mark.slow

# The first pattern that fits: the format, or the reason for refusal. A file that fits none is no scheduler's record.
IMPORTED = {
    "github/*": "github",
    "recorded/cylc": "cylc",
    "recorded/cylc/log/db": "cylc",
    "recorded/jobcomp.log": "slurm",
    "recorded/sacct/fixed-times.txt": "slurm",
    "*.psv": "slurm",
    "*sacct*.json": "slurm",
    "swf/*": "swf",
    "taskcluster/*": "taskcluster",
}
REFUSED = {
    "recorded/sacct/default.txt": "no usable times",
    "recorded/squeue-iterate.log": "the queue at one instant",
    "recorded/while-completing-5.txt": "the queue at one instant",
}
COLUMNS = ("count", "mean", "p50", "p90", "p99", "max")
# Computed from the files' own columns, with numpy. Those of the SWF logs are in collectors/test_swf.py.
REFERENCE = {
    "slurm/xdmod-pozidriv.psv": {
        "blocked": (40, 118, 121, 121, 121, 121),
        "queued": (11704, 7576.19, 141, 24351.5, 70092.71, 441534),
        "running": (11285, 2143.09, 311, 2318, 15947.84, 679179),
    },
    "taskcluster/group-bNq-partial.json": {
        "blocked": (195, 2297.76, 2225.33, 5360.12, 5720.00, 5846.73),
        "queued": (197, 99.36, 0.57, 611.92, 689.12, 691.87),
        "running": (197, 1653.55, 1355.54, 3425.04, 5385.33, 6586.73),
    },
}


def arguments(path):
    """A table with no header has its columns in a file beside it."""
    columns = path.with_name(f"{path.name}.columns")
    return [path, "--tz", "UTC", *(["--columns", columns.read_text().strip()] if columns.exists() else [])]


def look_up(table, name):
    return next((value for pattern, value in table.items() if fnmatch(name, pattern)), None)


def test_every_file_imports_or_is_refused_with_a_reason(shared_data, quick_cli):
    paths = [path for path in sorted(shared_data.rglob("*")) if path.is_file()] + [shared_data / "recorded" / "cylc"]
    wrong, formats = {}, set()
    for path in paths:
        name = path.relative_to(shared_data).as_posix()
        done = quick_cli("import", "--dry-run", *arguments(path), status=None)
        if format_ := look_up(IMPORTED, name):
            formats.add(format_)
            right = done.returncode == 0 and f" as {format_};" in done.stderr and " 0 events" not in done.stderr
        elif path.suffix == ".columns":  # a header with no rows
            right = " 0 events" in done.stderr or "Refused" in done.stderr
        elif name == "recorded/scripts/lib.sh":  # it lists sacct's columns, and so may pass for its output
            right = done.returncode == 1 and ("No record was usable" in done.stderr or "Refused" in done.stderr)
        else:
            right = done.returncode == 1 and f"Refused {path}: " in done.stderr and "Period" not in done.stderr
            right &= (look_up(REFUSED, name) or "") in done.stderr and "bug" not in done.stderr.partition("begins")[0]
        if not right:
            wrong[name] = done.stderr
    assert wrong == {}
    assert formats == set(IMPORTED.values())


@pytest.mark.parametrize("name", REFERENCE)
def test_the_reference_figures(name, shared_data, quick_cli):
    quick_cli("import", *arguments(shared_data / name))
    rows = json.loads(quick_cli("report", "latency", "--format", "json").stdout)
    found = {row["stage"]: tuple(row[column] for column in COLUMNS) for row in rows if row["stage"] in REFERENCE[name]}
    assert found == {stage: pytest.approx(figures, abs=0.006) for stage, figures in REFERENCE[name].items()}
