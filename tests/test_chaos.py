"""The short schedule. `make chaos` plays the long one."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.chaos.faults import KINDS
from tests.chaos.schedule import rounds
from tests.servers.fixtures import skip_without_tools
from tests.servers.jaeger import fetch_jaeger
from tests.servers.kafka import fetch_kafka


@pytest.fixture
def chaos(tmp_path):
    with skip_without_tools():
        fetch_kafka(), fetch_jaeger()

    def run(arguments):
        done = subprocess.run(
            [sys.executable, "-m", "tests.chaos", "--minutes", "20", *arguments.split()],
            cwd=Path(__file__).parents[1],
            env=os.environ | {"TMPDIR": str(tmp_path)},
            capture_output=True,
            text=True,
        )
        assert not done.stderr, done.stdout + done.stderr
        assert not any(map(os.path.ismount, tmp_path.glob("*/*/home")))
        return done

    return run


@pytest.mark.servers
@pytest.mark.timeout(1500)
def test_one_fault_of_each_kind_loses_nothing(chaos):
    done = chaos(f"--seed 1 --faults {len(KINDS)}")
    assert done.returncode == 0, done.stdout
    assert sorted(re.findall(r"^ *(?:\d+  \w+|skipped) +([\w-]+)", done.stdout, re.MULTILINE)) == sorted(KINDS)


@pytest.mark.servers
@pytest.mark.parametrize(("defect", "path"), [("commit-before-write", "kafka"), ("ack-before-delivery", "local")])
def test_letting_go_of_events_too_early_is_caught(chaos, defect, path):
    done = chaos(f"--seed 1 --kind kill-consumer-polled --path {path} --defect {defect}")
    assert done.returncode == 1, done.stdout
    assert re.search(r"FAILED seed 1, round 1: \d+ events are missing", done.stdout), done.stdout
    assert re.search(rf"To repeat it: make chaos ARGS='--seed 1 --round 1 .* --defect {defect}'", done.stdout)


@pytest.mark.servers
def test_a_command_that_keeps_no_journal_is_caught(chaos):
    done = chaos("--seed 3 --kind kill-in-forget --path embedded --defect no-journal")
    assert done.returncode == 1, done.stdout
    assert re.search(r"FAILED seed 3, round 1: .*after the forget", done.stdout), done.stdout


def test_the_default_run_has_300_faults():
    paths = {path for kind in KINDS.values() for path in kind.paths}
    assert sum(len(each.kinds) for seed in range(1, 5) for each in rounds(seed, None, list(KINDS), paths, 16)) >= 300


def test_a_seed_fixes_the_schedule():
    first, again, other = (rounds(seed, 100, list(KINDS), ("kafka", "local"), 8) for seed in (1, 1, 2))
    assert first == again
    assert [each.kinds for each in first] != [each.kinds for each in other]
    assert sum(len(each.kinds) for each in first) == 100
    assert all(each.path in KINDS[kind].paths for each in first for kind in each.kinds)
