"""Killed, but not gone: Cylc calls a task failed while Slurm still has its job, and the user retriggers it."""

import os
import re
import time
from datetime import datetime

import pytest

from .processes import background, until

pytestmark = pytest.mark.schedulers

POLL_S = 3
TASK = "storm/run1//1/model"

GLOBAL = """\
[scheduler]
    [[host self-identification]]
        method = hardwired
        host = localhost
[platforms]
    [[testbed]]
        hosts = localhost
        install target = localhost
        job runner = slurm
"""
FLOW = """\
[scheduler]
    UTC mode = True
[scheduling]
    [[graph]]
        R1 = model
[runtime]
    [[model]]
        platform = testbed
        script = '''
            echo $SLURM_JOB_ID $EPOCHREALTIME > $HOME/began-$CYLC_TASK_SUBMIT_NUMBER
            while [ ! -e $HOME/finish ]; do sleep 0.2; done
        '''
"""


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.fixture
def cylc(slurm, tmp_path):
    """Plays the workflow, as a user whose home is `tmp_path`. Gives a function that runs a Cylc command."""
    env = {"HOME": str(tmp_path), "PATH": f"{os.environ['LIFECYCLE_TEST_CYLC']}:{slurm.env['PATH']}"}
    for name, text in {
        ".cylc/flow/global.cylc": GLOBAL,
        "storm/flow.cylc": FLOW,
        ".bash_profile": f"export PATH={env['PATH']}\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    slurm.run("cylc", "install", tmp_path / "storm", env=env)
    with background(["cylc", "play", "--no-detach", "storm"], tmp_path / "cylc.log", slurm.env | env) as scheduler:
        yield lambda *arguments: slurm.run("cylc", *arguments, env=env)
        if scheduler.poll() is None:
            slurm.run("cylc", "stop", "--now", "--now", "storm", env=env, check=False)


def test_kills_and_wait_follow_the_epilog(slurm, cylc, start, ask, tmp_path):
    def began(attempt):
        path = tmp_path / f"began-{attempt}"
        job, at = until(lambda: path.exists() and path.read_text().split(), f"attempt {attempt} runs")
        return job, float(at)

    def kill():
        return next((row for row in ask("report", "kills", "--system", "cylc") if row["id"] == TASK), {})

    job, _ = began(1)
    start("watch", "slurm", "--interval", POLL_S)
    start("watch", "cylc", tmp_path / "cylc-run", "--interval", POLL_S)
    until(lambda: ask("sql", f"SELECT 1 FROM attempts WHERE system = 'slurm' AND id = '{job}'"), "Slurm is watched")
    slurm.hold("Epilog", job)
    before_kill = time.time()
    cylc("kill", TASK)
    slurm.await_state(job, "COMPLETING")
    after_kill = time.time()
    until(lambda: kill().get("declared"), "Cylc declares the task dead")
    waiting = start("wait", TASK, "--attempt", 1)

    retry = tmp_path / "cylc-run/storm/run1/log/job/1/model/02"

    def retrigger():
        # Cylc ignores a trigger while a poll of the killed job is under way.
        if not retry.exists():
            cylc("trigger", TASK)
            time.sleep(2)
        return (tmp_path / "began-2").exists()

    until(retrigger, "the task runs again")
    _, retry_began = began(2)
    until(lambda: kill()["overlap"], "the overlap shows")
    # Long enough that neither Slurm's End nor its last step could pass for the end of the Epilog.
    time.sleep(2 * POLL_S)
    assert kill()["gone"] is None
    assert waiting.poll() is None

    slurm.release("Epilog", job)
    assert waiting.wait(120) == 0
    (epilog_ended,) = slurm.ended("Epilog", job)
    row = kill()
    gone = seconds(row["gone"])
    # A poll that is due comes late on a loaded machine, and the controller hears of the Epilog's end a moment after.
    assert -POLL_S - 1.5 <= gone - epilog_ended <= 1.5
    assert before_kill - 1 <= seconds(row["requested"]) <= after_kill
    assert seconds(row["declared"]) < retry_began
    assert row["lag"] == pytest.approx(gone - seconds(row["requested"]))
    retry_started = re.search(r"CYLC_JOB_INIT_TIME=(.*)", (retry / "job.status").read_text())[1]
    assert row["overlap"] == pytest.approx(gone - seconds(retry_started), abs=1)
    assert row["approximate"] is True
