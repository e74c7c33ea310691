"""`lifecycle.testing`."""

import subprocess
import sys

import pytest

from lifecycle import InvalidEvent, Tracer, testing
from lifecycle.collectors import Reject
from tests.support import event

CHILDREN = """
import multiprocessing, os, sys
from lifecycle import Tracer, testing

def work(id):
    Tracer("ci").job(id).queued()

def start(job):
    job.running()

if __name__ == "__main__":
    with testing.capture() as events:
        if not os.fork():
            work("leaves-the-block")
            sys.exit()
        os.wait()
    print(events[0].id)
    with multiprocessing.get_context("fork").Pool(1) as older:
        for round in (1, 2):
            with testing.capture() as events:
                for method in ("fork", "forkserver"):
                    child = multiprocessing.get_context(method).Process(target=work, args=[method])
                    child.start()
                    child.join()
                older.apply(start, [Tracer("ci").job("pickled")])
                work("own")
            print(*(each.id for each in events), flush=True)
"""


@pytest.mark.slow
def test_capture_takes_the_events_of_child_processes_in_order(home, tmp_path):
    (tmp_path / "program.py").write_text(CHILDREN)
    output = subprocess.check_output([sys.executable, tmp_path / "program.py"], text=True, timeout=60)
    assert output == "leaves-the-block\n" + "fork forkserver pickled own\n" * 2
    assert not home.exists()


def test_a_childs_invalid_event_raises_when_the_capture_ends(home):
    code = "from lifecycle import Tracer; Tracer().job().finishing().completed(atempt=2)"
    job = Tracer("ci").job("j")
    with pytest.raises(InvalidEvent, match=r"child process.*atempt"), testing.capture() as events:
        subprocess.run([sys.executable, "-c", code], env=job.env({}), check=True)
    assert [(each.id, each.state) for each in events] == [("j", "finishing")]
    assert not home.exists()
    assert "LIFECYCLE_CAPTURE" not in job.env()
    job.queued()
    assert home.exists()


def test_attempts_leaves_a_reject_out_and_says_so():
    with pytest.warns(UserWarning, match="line 3: no such state"):
        (attempt,) = testing.attempts([Reject(b"x", "line 3", "no such state"), event(0, "j", "queued")])
    assert attempt.id == "j"
