"""Random histories of a small fleet, for Hypothesis. Times are seconds after `support.START`."""

from hypothesis import strategies as st

from tests.support import at, event

DAY_S = 86_400
# Most events fall in the first two hours. Whole minutes make ties and clock skew common.
times = st.integers(0, 120).map(lambda minute: minute * 60) | st.integers(0, 7200)
_steps = st.sampled_from([-40, 0, 30, 300, 300, 900, 2400])
_POOLS = st.sampled_from(["linux", "linux", "gpu"])
_JOB_PATHS = [
    ["queued"],
    ["queued", "running"],
    ["queued", "running", "completed"],
    ["queued", "running", "completed"],
    ["blocked", "queued", "assigned", "provisioned", "running", "finishing", "completed"],
    ["queued", "running", "suspended", "running", "completed"],
    ["queued", "running", "killing", "killed", "killed"],
    ["queued", "killed"],
    ["queued", "assigned", "queued", "running", "completed", "completed"],
    ["running", "completed"],
]
_MACHINE_PATHS = [
    ["running"],
    ["requested"],
    ["requested", "running", "stopping", "stopped"],
    ["running", "stopped", "requested", "running", "stopped"],
]


@st.composite
def _life(draw, id, paths, *, start_s=None, **fields):
    """Each event repeats the descriptive fields, so that they are the same at every instant."""
    events, time_s = [], draw(times) if start_s is None else start_s
    for state in draw(st.sampled_from(paths)):
        outcome = draw(st.sampled_from(["success", "failure", None])) if state == "completed" else None
        approximate = draw(st.integers(0, 7)) == 7
        events.append(event(time_s, id, state, approximate=approximate, outcome=outcome, **fields))
        time_s = max(0, time_s + draw(_steps))
    return events


@st.composite
def _job(draw, number, system):
    pool = draw(_POOLS)
    fields = {
        "system": system,
        "pool": pool,
        "name": draw(st.sampled_from(["build", "test"])),
        "group_id": draw(st.sampled_from(["push", "push", "other"])) if number else "push",
        "slots": draw(st.integers(1, 2)),
        "host": draw(st.sampled_from([None, f"{pool}-0"])),
        "needs": [f"j{number - 1}"] if number and draw(st.booleans()) else None,
        "deadline": draw(st.none() | times.map(at)),
    }
    events = draw(_life(f"j{number}", _JOB_PATHS, **fields))
    if draw(st.integers(0, 3)) == 3:
        events += draw(_life(f"j{number}", _JOB_PATHS, attempt=2, **fields))
    return events


@st.composite
def fleets(draw, system="ci"):
    """Jobs j0, j1, ..., workers, resources, loops and pools' notes. The first event is at 0."""
    events = [event(0, "linux", kind="pool", note="max_slots", value=draw(st.integers(1, 5)), system=system)]
    for number in range(draw(st.integers(4, 9))):
        events += draw(_job(number, system))
    for number in range(draw(st.integers(0, 3))):
        pool = draw(_POOLS)
        worker = f"{pool}-{number}"
        events += draw(_life(worker, _MACHINE_PATHS, system=system, kind="worker", pool=pool, slots=2))
        events += draw(_life(f"disk-{number}", _MACHINE_PATHS, system=system, kind="resource", parent=worker))
        events += draw(_life(f"pass-{number}", [["running", "completed"]], system=system, kind="loop", name="scan"))
    for note in draw(st.lists(st.sampled_from(["max_slots", "reported_pending", "error", "change"]), max_size=4)):
        stated = {"value": draw(st.integers(0, 6)), "reason": "quota", "system": system}
        events.append(event(draw(times), draw(_POOLS), kind="pool", note=note, **stated))
    return events


@st.composite
def jobs_at(draw, start_s):
    """Jobs that have nothing to do with a fleet's, and that are over a few hours after `start_s`."""
    ending = [path for path in _JOB_PATHS if path[-1] in ("completed", "killed")]
    events = []
    for number in range(draw(st.integers(1, 3))):
        fields = {"pool": draw(_POOLS), "name": "build", "group_id": "unrelated"}
        life = draw(_life(f"unrelated-{start_s}-{number}", ending, start_s=DAY_S, **fields))
        moved = at(start_s) - at(DAY_S)
        events += [each.model_copy(update={"time": each.time + moved, "approximate": False}) for each in life]
    return events


def stated(since_s, until_s, note="covered", system="ci"):
    """What an import says about the period of its records."""
    return event(since_s, "*", kind="pool", note=note, attrs={"until": at(until_s).isoformat()}, system=system)
