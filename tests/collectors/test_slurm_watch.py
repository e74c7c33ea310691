"""`watch slurm` in the cases that a real cluster does not give on demand. tests/schedulers has the others."""

import json
from types import SimpleNamespace

import pytest

from lifecycle.collectors import SourceDown
from lifecycle.collectors._slurm import COLLECTOR, commands, watching

from .helpers import attempts, stages

T = 1_750_000_000
JOB = {"jobid": "7", "submit": 0, "eligible": 0, "restarts": "0", "ncpus": "2", "partition": "cpu"}
STARTED = {"start": 10, "nodelist": "c1"}
NODE = {"nodelist": "c1", "partition": "cpu", "state": "mixed", "cpus": "8", "cpusaiot": "5/3/0/8", "reason": "none"}


class Script:
    """Stands in for Slurm's commands. In a job, a number is that many seconds after T."""

    def __init__(self):
        self.events, self.state, self.now = [], {}, T
        self.settings = "ClusterName = tern\nAccountingStorageType = accounting_storage/slurmdbd\nPrivateData = none\n"
        self.context = COLLECTOR.context()

    def poll(self, at, queue=(), accounts=(), nodes=(NODE,)):
        self.now = T + at
        self.answers = {"squeue": queue, "sacct": accounts, "sinfo": nodes}
        items = list(COLLECTOR.watch.poll(self.context, self.state))
        self.state = json.loads(json.dumps(self.state))
        self.events += items
        return items

    def run(self, program, *arguments):
        if program == "scontrol":
            return self.settings
        if self.answers[program] is None:
            raise SourceDown(f"{program} failed")
        keys = {"squeue": commands._SQUEUE.values(), "sacct": commands._SACCT, "sinfo": commands._SINFO.values()}
        rows = [row if program == "sinfo" else JOB | row for row in self.answers[program]]
        cells = [[row.get(key, "") for key in keys[program]] for row in rows]
        end = "\n" if program == "sacct" else "\x1e\n"
        return "".join("\x1f".join(str(T + c) if isinstance(c, int) else c for c in row) + end for row in cells)


@pytest.fixture
def slurm(monkeypatch):
    script = Script()
    monkeypatch.setattr(commands.Slurm, "_run", script.run)
    monkeypatch.setattr(watching, "time", SimpleNamespace(time=lambda: script.now))
    return script


def job(state, **fields):
    return [{"state": state, **fields}]


def steps(slurm):
    return [(stage.stage, stage.step, stage.seconds) for stage in attempts(slurm.events)["7", 1].stages]


def test_no_end_while_the_queue_lists_the_job(slurm):
    killed = job("CANCELLED by 5", **STARTED, end=20)
    slurm.poll(15, job("RUNNING", **STARTED, end=9000))
    slurm.poll(25, job("COMPLETING", **STARTED, end=20), killed)
    assert slurm.poll(80.5, job("COMPLETING", **STARTED, end=20), killed) == []
    assert stages(slurm.events)["7", 1] == [("queued", 10), ("running", 10), ("killing", None)]
    slurm.poll(90, job("CANCELLED", **STARTED, end=20), killed)
    assert stages(slurm.events)["7", 1] == [("queued", 10), ("running", 10), ("killing", 60.5)]
    assert slurm.poll(100, (), killed) == slurm.poll(2000) == []
    assert slurm.state["runs"] == []


def test_reasons_are_steps_and_a_start_in_the_same_second_does_not_go_back(slurm):
    slurm.poll(2, job("PENDING", reason="Priority"))
    slurm.poll(4, job("PENDING", reason="JobHeldUser", eligible="N/A"))
    slurm.poll(8, job("PENDING", reason="JobHeldUser", eligible="N/A"))
    slurm.poll(10.7, job("PENDING", reason="ReqNodeNotAvail, UnavailableNodes:c1", eligible=9))
    slurm.poll(12, job("RUNNING", **STARTED, eligible=9))
    assert steps(slurm) == [
        ("queued", "", 2),
        ("queued", "Priority", 2),
        ("blocked", "JobHeldUser", 5),
        ("queued", "", 1),
        ("queued", "ReqNodeNotAvail", 0),
        ("running", "", None),
    ]
    assert attempts(slurm.events)["7", 1].flags == []


def test_a_job_cancelled_while_its_nodes_boot_never_ran(slurm):
    slurm.poll(15, job("CONFIGURING", **STARTED))
    slurm.poll(45, job("CANCELLED", **STARTED, end=30))
    assert stages(slurm.events)["7", 1] == [("queued", 10), ("provisioning", 20)]


def test_accountings_stand_in_for_a_name_does_not_replace_the_queues(slurm):
    slurm.poll(15, job("RUNNING", **STARTED, jobname="model"))
    slurm.poll(45, (), job("CANCELLED", **STARTED, end=30, jobname="allocation"))
    assert (attempts(slurm.events)["7", 1].state, attempts(slurm.events)["7", 1].name) == ("killed", "model")


def test_accounting_may_be_down(slurm):
    slurm.poll(15, job("RUNNING", **STARTED))
    slurm.poll(25, job("COMPLETING", **STARTED, end=20), None)
    slurm.poll(35, job("TIMEOUT", **STARTED, end=20), None)
    assert stages(slurm.events)["7", 1] == [("queued", 10), ("running", 10), ("killing", 5)]
    assert slurm.state["accounted"] == T + 15
    assert "without accounting" in slurm.context.remarks[0]


def test_a_long_gap_is_caught_up_in_parts(slurm):
    reached = []
    for at in (0, 100_000, 100_030, 100_060):
        slurm.poll(at)
        reached.append(slurm.state["accounted"] - T)
    assert reached == [0, 43_200, 86_400, 100_060]


def test_a_clock_that_is_ahead_of_slurms_leaves_no_job_open(slurm):
    slurm.poll(14, job("PENDING", reason="Priority"))
    slurm.poll(20, job("FAILED", **STARTED, end=12))
    assert (attempts(slurm.events)["7", 1].outcome, attempts(slurm.events)["7", 1].flags) == ("failure", [])


def test_a_queue_that_is_down_ends_nothing(slurm):
    slurm.poll(15, job("RUNNING", **STARTED))
    with pytest.raises(SourceDown):
        slurm.poll(25, None, job("CANCELLED", **STARTED, end=20))
    assert attempts(slurm.events)["7", 1].state == "running"


def test_an_unknown_state_is_a_reject_and_no_end(slurm):
    slurm.poll(15, job("RUNNING", **STARTED))
    slurm.poll(25, job("NAPPING", **STARTED), job("FAILED", **STARTED, end=20))
    assert [reject.cause for reject in slurm.context.rejects] == ["'NAPPING' is not a job state of Slurm"]
    assert attempts(slurm.events)["7", 1].state == "running"


@pytest.mark.parametrize(("back_at", "flags", "running_s"), [(60, [], 20), (9000, ["end_unknown"], 0)])
def test_a_job_that_vanishes_ends_when_last_seen_unless_that_is_long_ago(slurm, back_at, flags, running_s):
    slurm.poll(30, job("RUNNING", **STARTED))
    slurm.poll(back_at)
    gone = attempts(slurm.events)["7", 1]
    assert (gone.flags, gone.approximate, gone.outcome, gone.stages[-1].seconds) == (flags, True, "", running_s)
    slurm.context.history = slurm.events
    slurm.poll(back_at + 30, (), job("FAILED", **STARTED, end=45))
    gone = attempts(slurm.events)["7", 1]
    assert (gone.flags, gone.outcome, gone.stages[-1].seconds) == ([], "failure", 35)


def test_a_requeue_first_seen_half_way_keeps_its_number(slurm):
    # Slurm already counts the restart, and shows the times of the run to come.
    slurm.poll(25, job("COMPLETING", start=25, end="NONE", restarts="1", nodelist="c1"))
    slurm.poll(28, job("COMPLETING", start=28, end="NONE", restarts="1"), job("REQUEUED", **STARTED, end=20))
    slurm.poll(40, job("PENDING", submit=30, eligible=151, restarts="1"), job("REQUEUED", **STARTED, end=20))
    assert stages(slurm.events) == {
        ("7", 1): [("queued", 10), ("running", 10), ("killing", 8)],
        ("7", 2): [("blocked", None)],
    }


@pytest.mark.parametrize("start", [10, 20])
def test_a_resized_job_is_one_attempt(slurm, start):
    resized = job("COMPLETED", submit=20, eligible=20, start=start, nodelist="c1", end=40, ncpus="1")
    slurm.poll(15, job("RUNNING", **STARTED))
    slurm.poll(45, job("COMPLETING", **STARTED, end=40), resized)
    slurm.poll(50, (), resized)
    slurm.poll(55, (), resized)
    assert stages(slurm.events) == {("7", 1): [("queued", 10), ("running", 30), ("finishing", 5)]}
    assert attempts(slurm.events)["7", 1].slots == 2


@pytest.mark.parametrize(("private", "pool", "size"), [("none", "cpu", 8), ("jobs,usage", "", 5)])
def test_the_cpus_of_hidden_jobs_are_not_idle(slurm, private, pool, size):
    slurm.settings = slurm.settings.replace("none", private)
    slurm.poll(15, job("RUNNING", **STARTED))
    assert attempts(slurm.events, "worker")["c1", 1].pool == pool
    assert [event.value for event in slurm.events if event.kind == "pool"] == [size]


def test_a_suspended_job_adds_nothing_to_a_shared_partitions_size(slurm):
    slurm.poll(15, job("SUSPENDED", **STARTED), nodes=(NODE, NODE | {"partition": "debug"}))
    assert {event.id: event.value for event in slurm.events if event.kind == "pool"} == {"cpu": 3, "debug": 3}


def test_a_node_that_is_no_longer_listed_has_stopped(slurm):
    slurm.poll(0)
    slurm.poll(30, nodes=())
    assert slurm.poll(60, nodes=()) == []
    assert stages(slurm.events, "worker") == {("c1", 1): [("running", 30)]}


def test_a_node_that_is_resumed_just_after_it_was_first_seen_is_running(slurm):
    slurm.poll(0, nodes=[NODE | {"state": "drained"}])
    slurm.poll(30)
    assert attempts(slurm.events, "worker")["c1", 1].state == "running"


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ("REQUEUE_HOLD", "job requeued in held state"),
        ("REQUEUE_HOLD", "Prolog failed"),
        ("SPECIAL_EXIT", "None"),
        ("RESV_DEL_HOLD", "Reservation course was deleted"),
    ],
)
@pytest.mark.parametrize("seen_before", [False, True])
def test_a_held_state_is_blocked_whatever_its_reason(slurm, state, reason, seen_before):
    if seen_before:
        slurm.poll(5, job("PENDING", reason="Priority"))
    slurm.poll(15, job(state, reason=reason))
    assert attempts(slurm.events)["7", 1].state == "blocked"
    slurm.poll(25, job("PENDING", reason="Priority", eligible=20))
    waits = stages(slurm.events)["7", 1]
    assert sum(seconds for stage, seconds in waits if stage == "blocked") == (5 if seen_before else 20)
    assert waits[-1] == ("queued", None)


def test_polls_are_covered_only_while_no_job_can_be_missed(slurm):
    def is_covered(at, **answers):
        slurm.context.periods.clear()
        slurm.poll(at, **answers)
        return bool(slurm.context.periods)

    assert [is_covered(0), is_covered(30, accounts=None), is_covered(60)] == [True, False, True]
    assert [is_covered(at) for at in (50_000, 50_030)] == [False, True]  # not until it has caught up
    slurm.settings = "AccountingStorageType = (null)\nMinJobAge = 300 sec\n"
    assert [is_covered(at) for at in (50_060, 51_000, 51_030)] == [True, False, True]
    slurm.context = COLLECTOR.context(user=("ada",))
    assert not is_covered(51_060)


def test_several_partitions_and_one_pool(slurm):
    nodes = [NODE, NODE | {"partition": "high"}]
    slurm.poll(5, job("PENDING", partition="high,cpu"), nodes=nodes)
    waiting = attempts(slurm.events)["7", 1]
    assert (waiting.pool, waiting.attrs["waits_in"]) == ("cpu", "cpu,high")
    assert slurm.context.shared == {"cpu": {"high"}, "high": {"cpu"}}
    slurm.poll(15, job("RUNNING", **STARTED, partition="high"), nodes=nodes)
    assert attempts(slurm.events)["7", 1].pool == "high"

    slurm.events, slurm.state, slurm.context = [], {}, COLLECTOR.context(one_pool="tern")
    slurm.poll(15, job("RUNNING", **STARTED, partition="high"), nodes=nodes)
    running, node = attempts(slurm.events)["7", 1], attempts(slurm.events, "worker")["c1", 1]
    assert (running.pool, running.attrs["partition"], node.pool, node.slots) == ("tern", "high", "tern", 8)
    assert slurm.context.shared == {}


def test_a_suspension_that_only_accounting_saw(slurm):
    slurm.poll(200, (), job("COMPLETED", **STARTED, end=110, suspended="00:01:00"))
    assert stages(slurm.events)["7", 1] == [("queued", 10), ("running", 20), ("suspended", 60), ("running", 20)]


def test_an_id_that_another_job_had_is_no_retry(slurm):
    slurm.poll(30, (), job("COMPLETED", **STARTED, end=20))
    slurm.context.history = slurm.events
    slurm.poll(9000)
    slurm.poll(10_000, job("PENDING", submit=9990, eligible=9990))
    slurm.poll(10_030, job("RUNNING", submit=9990, eligible=9990, start=10_010))
    assert {key: (job.state, job.flags) for key, job in attempts(slurm.events).items()} == {
        ("7", 1): ("completed", []),
        ("7~2", 1): ("running", ["reused_id"]),
    }


def test_without_slurm_the_command_says_so(quick_cli, tmp_path):
    assert "scontrol is not on the PATH" in quick_cli("watch", "slurm", env={"PATH": str(tmp_path)}, status=1).stderr
