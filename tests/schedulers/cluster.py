"""A real Slurm cluster of two nodes, with accounting, in one scratch folder.

It changes the host's name and /etc/hosts, so it starts only inside the namespaces that `run` makes.
"""

import os
import socket
import subprocess
from contextlib import ExitStack, contextmanager

from .processes import PATIENCE_S, background, own_network, until

NODES = ("n1", "n2")
CPUS_PER_NODE = 2
HOOKS = ("PrologSlurmctld", "Prolog", "Epilog", "EpilogSlurmctld")

_SLURM_CONF = """\
ClusterName=testbed
SlurmctldHost=head(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
MailProg=/bin/true

# No control groups, and nodes that claim more CPUs than the machine has.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU

# Quick to schedule, and slow to give up on a loaded machine.
SchedulerParameters=sched_interval=1,batch_sched_delay=0
MessageTimeout=60
BatchStartTimeout=120
ReturnToService=2
KillWait=10

AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass={folder}/munge.sock
JobCompType=jobcomp/filetxt
JobCompLoc={folder}/jobcomp.log

PrologSlurmctld={folder}/PrologSlurmctld
Prolog={folder}/Prolog
Epilog={folder}/Epilog
EpilogSlurmctld={folder}/EpilogSlurmctld

NodeName=n1 NodeHostname=head NodeAddr=127.0.0.1 Port=7001 CPUs={cpus}
NodeName=n2 NodeHostname=head NodeAddr=127.0.0.1 Port=7002 CPUs={cpus}
PartitionName=batch Nodes=n[1-2] Default=YES
PartitionName=debug Nodes=n2
"""

_SLURMDBD_CONF = """\
DbdHost=head
DbdAddr=127.0.0.1
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.sock
PidFile={folder}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
"""

# A hook waits for as long as a test holds it, runs what the test has added, and notes the time by its own clock.
_HOOK = """\
#!/bin/bash
PATH=/usr/bin:/bin
while [ -e {folder}/hold-{hook}-$SLURM_JOB_ID ]; do sleep 0.1; done
if [ -e {folder}/also-{hook} ]; then {folder}/also-{hook} || exit; fi
echo $EPOCHREALTIME >> {folder}/ended-{hook}-$SLURM_JOB_ID
"""


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.env = {
            "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": str(folder),
            "USER": "root",
            "LANG": "C.UTF-8",
            "TZ": "UTC",
            "SLURM_CONF": str(folder / "slurm.conf"),
        }

    def run(self, *command, check=True, env=None):
        """What a command prints."""
        done = subprocess.run(
            command, env=self.env | (env or {}), cwd=self.folder, capture_output=True, text=True, timeout=PATIENCE_S
        )
        assert done.returncode == 0 or not check, f"{command} failed: {done.stdout}{done.stderr}"
        return done.stdout

    def submit(self, script, *options):
        return self.run("sbatch", "--parsable", "--wrap", script, *options).strip()

    def state(self, job):
        """Empty once the job has left the queue."""
        listed = self.run("squeue", "--noheader", "--array", "--format=%i %T")
        return dict(line.split() for line in listed.splitlines()).get(job, "")

    def await_state(self, job, state):
        until(lambda: self.state(job) == state, f"job {job} is {state or 'gone'}")

    def hold(self, hook, job):
        (self.folder / f"hold-{hook}-{job}").touch()

    def release(self, hook, job):
        (self.folder / f"hold-{hook}-{job}").unlink()

    def ended(self, hook, job):
        """The times at which the hook finished for the job, in seconds since 1970."""
        path = self.folder / f"ended-{hook}-{job}"
        return [float(line) for line in path.read_text().split()] if path.exists() else []

    def reset(self):
        """Leave no job, hold or drained node for the next test."""
        for path in [*self.folder.glob("hold-*"), *self.folder.glob("also-*")]:
            path.unlink()
        self.run("scancel", "--user=root")
        until(lambda: not self.run("squeue", "--noheader"), "the queue is empty")
        for node in NODES:
            self.run("scontrol", "update", f"NodeName={node}", "State=RESUME", check=False)


@contextmanager
def running_cluster(folder):
    own_network()
    cluster = Cluster(folder)
    _prepare_host(cluster)
    _write_settings(folder)
    with ExitStack() as daemons:

        def start(name, *command):
            daemons.enter_context(background(command, folder / f"{name}.log", cluster.env))

        cluster.run("mungekey", "--create", f"--keyfile={folder}/munge.key")
        files = [f"--{option}={folder}/munge.{end}" for option, end in _MUNGE_FILES.items()]
        start("munged", "munged", "--foreground", "--force", *files)
        database = ("--no-defaults", "--user=root", f"--datadir={folder}/database", "--innodb-log-file-size=16M")
        cluster.run("mariadb-install-db", *database, "--skip-test-db")
        start("mariadbd", "mariadbd", *database, f"--socket={folder}/database.sock", "--skip-grant-tables")
        until(lambda: _listens(3306), "MariaDB listens")
        start("slurmdbd", "slurmdbd", "-D")
        until(lambda: _listens(6819), "slurmdbd listens")
        start("slurmctld", "slurmctld", "-D")
        until(lambda: _listens(6817), "slurmctld listens")
        for node in NODES:
            start(f"slurmd-{node}", "slurmd", "-D", "-N", node)
        idle = ("sinfo", "--noheader", "--partition=batch", "--format=%D %T")
        until(lambda: cluster.run(*idle, check=False) == "2 idle\n", "both nodes are idle")
        yield cluster


_MUNGE_FILES = {"socket": "sock", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _prepare_host(cluster):
    # The resolver returns IPv4 addresses only to a host that has one besides 127.0.0.1.
    cluster.run("ip", "address", "add", "127.0.0.9/8", "dev", "lo")
    socket.sethostname("head")
    hosts = cluster.folder / "hosts"
    hosts.write_text(f"127.0.0.1 head localhost {' '.join(NODES)}\n")
    cluster.run("mount", "--bind", str(hosts), "/etc/hosts")


def _write_settings(folder):
    (folder / "slurm.conf").write_text(_SLURM_CONF.format(folder=folder, cpus=CPUS_PER_NODE))
    (folder / "slurmdbd.conf").write_text(_SLURMDBD_CONF.format(folder=folder))
    os.chmod(folder / "slurmdbd.conf", 0o600)
    for hook in HOOKS:
        (folder / hook).write_text(_HOOK.format(folder=folder, hook=hook))
        os.chmod(folder / hook, 0o755)
