"""`watch slurm`, `import slurm` and the hooks, against a real cluster."""

import shutil
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from lifecycle._base.settings import load_settings
from lifecycle._store import open_store
from lifecycle.collectors._slurm import COLLECTOR, forms, sinfo
from lifecycle.events import Event
from lifecycle.fold import fold
from tests.conftest import ROOT

from .cluster import until

pytestmark = pytest.mark.schedulers


class Watch:
    """The watcher, polled by the test itself, so that what each poll sees does not depend on the machine's speed."""

    def __init__(self):
        self.events, self.state = [], {}
        self.context = COLLECTOR.context()
        self.context.history = self.events

    def poll(self):
        items = list(COLLECTOR.watch.poll(self.context, self.state))
        assert all(isinstance(item, Event) for item in items), items
        self.events += items
        return items

    def attempts(self, id):
        return fold(event for event in self.events if event.id == id and event.kind != "pool")

    def until(self, id, state):
        until(lambda: (self.poll(), [a.state for a in self.attempts(id)][-1:] == [state])[1], f"{id} is {state}")

    def size(self, pool):
        return [event.value for event in self.events if (event.kind, event.id) == ("pool", pool)][-1]


@pytest.fixture
def watch(slurm, monkeypatch, tmp_path):
    """Slurm sees its commands come from a user with no rights at all."""
    for name in ("scontrol", "squeue", "sacct", "sinfo"):
        as_nobody = "setpriv --reuid=nobody --regid=nogroup --clear-groups"
        (tmp_path / name).write_text(f'#!/bin/sh\nexec {as_nobody} {shutil.which(name)} "$@"\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{slurm.env['PATH']}")
    monkeypatch.setenv("SLURM_CONF", slurm.env["SLURM_CONF"])
    monkeypatch.setenv("SQUEUE_USERS", "nobody")
    return Watch()


def stages(attempt):
    names = [stage.stage for stage in attempt.stages]
    return [name for name, before in zip(names, [None, *names], strict=False) if name != before]


def test_a_job_is_followed_through_every_phase_and_a_requeue(slurm, watch):
    job = slurm.submit("sleep 600", "--hold", "--job-name=odd|name", "--cpus-per-task=2")
    slurm.hold("PrologSlurmctld", job)
    slurm.hold("Epilog", job)
    watch.until(job, "blocked")
    slurm.run("scontrol", "release", job)
    watch.until(job, "assigned")
    slurm.release("PrologSlurmctld", job)
    watch.until(job, "running")
    until(lambda: slurm.ended("Prolog", job), "the job is launched")
    slurm.run("scontrol", "suspend", job)
    watch.until(job, "suspended")
    slurm.run("scontrol", "resume", job)
    watch.until(job, "running")
    time.sleep(1)
    slurm.run("scontrol", "requeue", job)
    watch.until(job, "killing")
    assert [event for event in watch.poll() if event.id == job] == []
    last_seen = time.time()
    watch.poll()
    slurm.release("Epilog", job)
    watch.until(job, "blocked")
    slurm.run("scancel", job)
    watch.until(job, "killed")

    first, second = watch.attempts(job)
    assert stages(first) == ["blocked", "queued", "provisioning", "running", "suspended", "running", "killing"]
    assert "JobHeldUser" in [stage.step for stage in first.stages]
    assert (first.name, first.pool, first.slots, first.attrs["cluster"]) == ("odd|name", "batch", 2, "testbed")
    assert (first.state, first.reason, first.approximate, first.flags) == ("killed", "REQUEUED", True, [])
    assert last_seen <= first.end_time.timestamp() <= slurm.ended("Epilog", job)[0] + 5
    assert (second.attempt, stages(second), second.outcome, second.flags) == (2, ["blocked"], "cancellation", [])

    # Accounting knows less than the watcher saw, and importing it takes nothing away.
    slurm.run("bash", "-c", forms.COMMAND)
    watch.events += COLLECTOR.collect(slurm.folder / "jobs.txt", context=watch.context)
    assert [(a.stages, a.end_time) for a in watch.attempts(job)] == [(a.stages, a.end_time) for a in (first, second)]


def test_arrays_dependencies_and_pending_reasons(slurm, watch):
    whole = slurm.submit("sleep 600", "--ntasks=4")
    watch.until(whole, "running")
    array = slurm.submit("true", "--array=1-3")
    after = slurm.submit("exit 3", f"--dependency=afterany:{array}")
    until(lambda: (watch.poll(), watch.attempts(f"{array}_1")[0].stages[-1].step == "Resources")[1], "a reason shows")
    # Slurm keeps no record at all of a task that is cancelled out of a pending array.
    slurm.run("scancel", f"{array}_2")
    slurm.run("scancel", whole)
    watch.until(after, "completed")

    (last,) = watch.attempts(after)
    assert last.needs == (f"{array}_1", f"{array}_2", f"{array}_3")
    assert (stages(last)[:2], last.outcome) == (["blocked", "queued"], "failure")
    tasks = [attempt for id in last.needs for attempt in watch.attempts(id)]
    assert [("running" in stages(task), task.group_id) for task in tasks] == [(x, array) for x in (True, False, True)]
    assert all(task.end_time and not task.flags for task in tasks)


def test_a_drained_node_and_another_partitions_cpus_are_not_idle(slurm, watch, cli, ask):
    job = slurm.submit("sleep 600", "--partition=debug")
    watch.until(job, "running")
    watch.poll()
    assert (watch.size("batch"), watch.size("debug")) == (3, 2)
    slurm.run("scontrol", "update", "NodeName=n1", "State=DRAIN", "Reason=bad disk")
    watch.until("n1", "stopped")
    assert watch.attempts("n1")[0].reason == "bad disk"

    cli("watch", "slurm", "--once", "--cluster", "testbed", "--user", "root")
    pools = {row["pool"]: (row["busy"], row["idle"]) for row in ask("report", "capacity") if row["pool"]}
    assert pools == {"batch": (0, None), "debug": (1, None)}

    slurm.run("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=next")
    watch.until("n2", "stopping")
    assert (watch.size("batch"), watch.size("debug")) == (0, 0)
    slurm.run("bash", "-c", sinfo.COMMAND)
    (slurm.folder / "long.txt").write_text(slurm.run("sinfo", "--Node", "--long"))
    for name in ("nodes.txt", "long.txt"):
        events = COLLECTOR.collect(slurm.folder / name, context=COLLECTOR.context(tz="UTC"))
        assert {event.id: event.reason for event in events if event.state} == {"n1": "bad disk", "n2": "next"}
    slurm.run("scontrol", "update", "NodeName=n1", "State=RESUME")
    watch.until("n1", "running")
    assert stages(watch.attempts("n1")[0]) == ["running", "down", "running"]


def test_held_states_and_several_partitions(slurm, watch):
    special, held = slurm.submit("sleep 600", "--ntasks=2"), slurm.submit("sleep 600", "--ntasks=2")
    for job in (special, held):
        until(lambda job=job: slurm.ended("Prolog", job), "the job is launched")
    either = slurm.submit("sleep 600", "--partition=debug,batch", "--time=5")
    watch.until(either, "queued")
    (waiting,) = watch.attempts(either)
    assert waiting.attrs.items() >= {"waits_in": "batch,debug", "time_limit_s": "300", "nodes": "1"}.items()

    slurm.run("scontrol", "requeuehold", "State=SpecialExit", special)
    slurm.run("scontrol", "requeuehold", held)
    for job, state in {special: "SPECIAL_EXIT", held: "PENDING"}.items():
        slurm.await_state(job, state)
        watch.poll()
        assert stages(watch.attempts(job)[-1]) == ["blocked"]
    watch.until(either, "running")
    assert (
        watch.attempts(either)[0].pool == slurm.run("squeue", "--noheader", f"--jobs={either}", "--format=%P").strip()
    )


def test_the_recipe_gives_true_figures_for_a_suspension_and_a_resize(slurm, watch):
    job = slurm.submit("sleep 600", "--nodes=2", "--ntasks=4", "--no-kill")
    watch.until(job, "running")
    time.sleep(3)
    slurm.run("scontrol", "update", f"JobId={job}", "NumNodes=1")
    time.sleep(3)
    slurm.run("scancel", job)
    paused = slurm.submit("sleep 600")
    until(lambda: slurm.ended("Prolog", paused), "the job is launched")
    for command in ("suspend", "resume"):
        time.sleep(4)
        slurm.run("scontrol", command, paused)
    slurm.run("scancel", paused)
    sacct = ("sacct", "-X", f"--jobs={job},{paused}", "--format=State")
    until(lambda: slurm.run(*sacct).count("CANCELLED") == 2, "accounting has both")
    watch.until(job, "killed")
    assert [(attempt.slots, attempt.flags) for attempt in watch.attempts(job)] == [(4, [])]

    slurm.run("bash", "-c", forms.COMMAND)
    context = COLLECTOR.context()
    events = list(COLLECTOR.collect(slurm.folder / "jobs.txt", context=context))
    assert not [remark for remark in context.remarks if "disagree" in remark or "could not be read" in remark]
    (resized,), (suspended,) = (fold(event for event in events if event.id == id) for id in (job, paused))
    assert (resized.attrs["resized"], resized.slots in (2, 3, 4), stages(resized)[:2]) == (
        "4,2",
        True,
        ["queued", "running"],
    )
    assert sum(stage.seconds for stage in suspended.stages if stage.stage == "suspended") == pytest.approx(4, abs=2)


def test_every_form_that_slurm_writes_gives_the_same_jobs(slurm):
    array = slurm.submit("sleep 1", "--array=1-2", "--job-name=a|b, c")
    parts = slurm.run("sbatch", "--parsable", "--ntasks=1", ":", "--ntasks=1", "--wrap=true\ntrue").strip()
    ids = {f"{array}_1", f"{array}_2", parts, f"{parts}+1"}
    sacct = ("sacct", "--allusers", "--duplicates", f"--jobs={array},{parts}")
    until(lambda: slurm.run(*sacct, "-X", "--format=State").count("COMPLETED") == 4, "accounting has all four")
    columns = "--format=JobID,JobName,State,Submit,Eligible,Start,End,NodeList,AllocTRES,NCPUS"
    forms = [("--json",), ("-P", "--format=ALL"), (columns,), ("-p", columns), ("-P", "--delimiter=,", columns)]
    texts = [slurm.run(*sacct, *form) for form in forms] + [(slurm.folder / "jobcomp.log").read_text()]

    results = []
    for text in texts:
        (slurm.folder / "form").write_text(text)
        by_id = defaultdict(list)
        for event in COLLECTOR.collect(slurm.folder / "form", context=COLLECTOR.context(tz="UTC")):
            assert isinstance(event, Event), event
            by_id[event.id].append(event)
        results.append({id: [(a.stages, a.outcome, a.host, a.slots) for a in fold(by_id[id])] for id in ids})
    assert all(len(attempts) == 1 for attempts in results[0].values())
    assert results == [results[0]] * len(texts)


def test_usage_agrees_with_sreport(slurm, cli, ask):
    """Its users run no other test's jobs."""
    accounts = {"daemon": "physics", "nobody": "biology"}
    for user, account in accounts.items():
        slurm.run("sacctmgr", "--immediate", "add", "account", account)
        slurm.run("sacctmgr", "--immediate", "add", "user", user, f"account={account}")
    until(lambda: "biology" in slurm.run("scontrol", "show", "assoc_mgr", "flags=assoc"), "the accounts are known")

    def submit(user, script, *options):
        return slurm.submit(script, f"--uid={user}", "--output=/dev/null", "--chdir=/", *options)

    paused = submit("daemon", "sleep 600", "--ntasks=3")
    never_runs = submit("nobody", "true", "--hold")
    jobs = [paused, never_runs, submit("nobody", "sleep 2; exit 1"), submit("nobody", "sleep 2", "--array=1-2")]
    jobs.append(submit("daemon", "sleep 3", "--ntasks=2", "--partition=debug"))
    until(lambda: slurm.ended("Prolog", paused), "the job is launched")
    for command in (("scontrol", "suspend", paused), ("scontrol", "resume", paused), ("scancel", paused, never_runs)):
        time.sleep(3)
        slurm.run(*command)
    ends = ("sacct", "--allusers", "-X", "--noheader", f"--jobs={','.join(jobs)}", "--format=End")
    until(lambda: slurm.run(*ends).count("T") == 6, "accounting has every end")

    # sreport reads sums by the hour, which Slurm would make only once this hour is over.
    now_s = time.time()
    since, this_hour, end = (time.strftime("%Y-%m-%dT%H:00:00", time.gmtime(now_s + n * 3600)) for n in (-1, 0, 1))
    slurm.run("sacctmgr", "--immediate", "rollup", since, end)
    # It ends a longer period at the full hour nearest to now, which before half past leaves this hour out.
    theirs = Counter()
    for first, last in ((since, this_hour), (this_hour, end)):
        report = ("cluster", "UserUtilizationByAccount", f"start={first}", f"end={last}", "format=Login,Account,Used")
        lines = [line.split("|") for line in slurm.run("sreport", "-nP", "-t", "seconds", *report).splitlines()]
        theirs.update({(user, account): int(used_s) for user, account, used_s in lines if user in accounts})

    slurm.run("bash", "-c", forms.COMMAND)
    cli("import", "slurm", slurm.folder / "jobs.txt")
    rows = ask("report", "usage", "--by", "user,account", "--merge-pools", "--since", since, "--until", end)
    ours = {(row["user"], row["account"]): round(row["slot_hours"] * 3600) for row in rows if row["user"] in accounts}
    print(f"Processor-seconds: {ours} by usage, {theirs} by sreport")
    assert theirs.keys() == set(accounts.items())
    assert ours == theirs


def install_hook(slurm, tmp_path, home, command):
    hook = shutil.copy(ROOT / "examples/slurm-hooks/lifecycle-hook", tmp_path)
    settings = (ROOT / "examples/slurm-hooks/lifecycle-hook.conf").read_text()
    settings += f"LIFECYCLE={command}\nLIFECYCLE_HOME={home}\nSLURM_CONF={slurm.env['SLURM_CONF']}\n"
    Path(f"{hook}.conf").write_text(settings)
    for name in ("PrologSlurmctld", "Prolog", "Epilog"):
        (slurm.folder / f"also-{name}").write_text(f"#!/bin/sh\n{hook}\n")
        (slurm.folder / f"also-{name}").chmod(0o755)


def test_hooks_report_exact_times(slurm, tmp_path, home):
    install_hook(slurm, tmp_path, home, Path(sys.executable).with_name("lifecycle"))
    array = slurm.submit("sleep 600", "--array=1-2", "--job-name=--x $(y)")
    killed, requeued = f"{array}_2", f"{array}_1"  # the last task keeps the array's id as its raw one

    def attempts():
        with open_store(load_settings()) as store:
            rows = store.query("SELECT id, attempt, state, reason, name, approximate, end_time FROM attempts").rows
        return {row["id"]: tuple(row.values())[1:] for row in rows}

    until(lambda: [row[1] for row in attempts().values()] == ["running"] * 2, "both tasks run")
    slurm.hold("Epilog", array)
    slurm.run("scancel", killed)
    slurm.run("scontrol", "requeue", requeued)
    slurm.await_state(killed, "COMPLETING")
    time.sleep(3)
    released = time.time()
    slurm.release("Epilog", array)
    until(lambda: all(row[1] == "killed" and row[3] for row in attempts().values()), "both tasks are gone")

    found = attempts()
    assert found[requeued][:5] == (1, "killed", "REQUEUED", "--x $(y)", False)
    assert found[killed][:5] == (1, "killed", "CANCELLED", "--x $(y)", False)
    assert released <= found[killed][5].timestamp() <= slurm.ended("Epilog", array)[0]


def test_a_hook_whose_command_hangs_neither_delays_nor_fails_a_job(slurm, tmp_path, home):
    hangs = tmp_path / "hangs"
    hangs.write_text(f"#!/bin/sh\ntouch {hangs}.began\nwhile [ ! -e {hangs}.may-end ]; do sleep 1; done\nexit 1\n")
    hangs.chmod(0o755)
    install_hook(slurm, tmp_path, home, hangs)
    try:
        job = slurm.submit("true")
        slurm.await_state(job, "")
        until(Path(f"{hangs}.began").exists, "the hook has run its command")
    finally:
        Path(f"{hangs}.may-end").touch()
    assert slurm.run("squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%T") == "COMPLETED\n"
