import json
import signal
import subprocess
import sys

import pytest

from lifecycle import testing
from lifecycle._log import LogReader, log_folder
from tests.support import at, event

LIFECYCLE = [sys.executable, "-m", "lifecycle"]


def logged(home):
    items = []
    LogReader(log_folder(home, None)).drain(lambda chunks: items.extend(i for c in chunks for i in c.items()))
    return items


def test_emit_takes_every_field(quick_cli, home):
    options = "--system ci --attempt 2 --at 1772409600.5 --approximate --step S --seq 4 --outcome timeout --reason r"
    options += " --name n --pool p --group-id g --host h --url u --slots 3 --deadline 2026-03-02T00:01:00Z --needs a"
    options += " --needs b --runs-as slurm:5:1 --attr k=v=w --source hook"
    quick_cli("emit", "killed", "j", *options.split())
    quick_cli(
        "emit",
        *["note", "p", "--system", "ci", "--kind", "pool", "--note", "max_slots", "--value", "6"],
        "--at",
        at(1).isoformat(),
    )
    fields = {
        "attempt": 2,
        "approximate": True,
        "step": "S",
        "seq": 4,
        "outcome": "timeout",
        "reason": "r",
        "name": "n",
    }
    fields |= {"pool": "p", "group_id": "g", "host": "h", "url": "u", "slots": 3, "deadline": at(60), "source": "hook"}
    fields |= {"needs": ["a", "b"], "runs_as": {"system": "slurm", "id": "5:1"}, "attrs": {"k": "v=w"}}
    found = sorted(logged(home), key=lambda each: each.time)
    assert found == [event(0.5, "j", "killed", **fields), event(1, "p", kind="pool", note="max_slots", value=6)]


def test_emit_says_what_is_wrong(quick_cli, cli):
    assert "'done' is not one of" in quick_cli("emit", "done", "j", status=2).stderr
    assert "missing the argument ID" in quick_cli("emit", "queued", status=2).stderr
    assert "LIFECYCLE_LOG_MAX_BYTES" in quick_cli("emit", "queued", "j", "--log-max-bytes", "0", status=2).stderr
    assert "a worker cannot be queued" in cli("emit", "queued", "j", "--kind", "worker", status=1).stderr
    assert json.loads(quick_cli("status", "--format", "json").stdout)["rejects"] == 1


@pytest.mark.parametrize(
    ("script", "status", "outcome", "reason"),
    [
        ("cat", 0, "success", ""),
        ("cat; exit 3", 3, "failure", "exit status 3"),
        ("cat; kill -9 $$", 137, "failure", "signal 9"),
    ],
)
def test_run_passes_on_input_output_and_the_exit_status(cli, home, script, status, outcome, reason):
    assert cli("run", "j", "--pool", "p", "--", "sh", "-c", script, input="hello", status=status).stdout == "hello"
    (attempt,) = testing.attempts(logged(home))
    assert (attempt.pool, attempt.state, attempt.outcome, attempt.reason) == ("p", "completed", outcome, reason)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "status", "outcome"),
    [
        (["sh", "-c", "kill -TERM $$"], 143, "cancellation"),
        (["sh", "-c", "kill -ALRM $$"], 142, "timeout"),
        (["timeout", "0.01", "sleep", "60"], 124, "timeout"),
    ],
)
def test_run_records_a_command_that_another_stopped_as_killed(cli, home, command, status, outcome):
    cli("run", "j", "--slots", "-1", "--", *command, status=status)
    reject, *events = logged(home)
    assert [(each.state, each.outcome) for each in testing.attempts(events)] == [("killed", outcome)]
    assert reject.cause.startswith("slots")


def test_run_a_command_that_does_not_exist(cli, home):
    assert "cannot start no-such-program" in cli("run", "j", "--", "no-such-program", status=127).stderr
    assert testing.attempts(logged(home))[0].outcome == "error"


def test_the_command_runs_even_if_nothing_can_be_recorded(cli):
    assert cli("run", "j", "--home", "/dev/null/x", "--topic", "a b", "--", "echo", "ran").stdout == "ran\n"


def test_a_killed_command_is_killing_until_it_is_really_gone(home):
    script = "trap 'echo asked; read line; exit 7' TERM; trap 'echo poked' USR1; echo up; while :; do sleep 0.05; done"
    with subprocess.Popen(
        [*LIFECYCLE, "run", "j", "--", "sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as wrapper:
        for answer, number in ((b"up\n", signal.SIGUSR1), (b"poked\n", signal.SIGTERM)):
            assert wrapper.stdout.readline() == answer
            wrapper.send_signal(number)
        assert wrapper.stdout.readline() == b"asked\n"
        assert [each.state for each in logged(home)] == ["running", "killing"]
        wrapper.stdin.close()
    assert wrapper.returncode == 7
    assert [(each.state, each.reason) for each in logged(home)] == [("killed", "exit status 7 after SIGTERM")]
