"""Job ids and node lists, with their ranges written out."""

from __future__ import annotations

import re

_MAX_TASKS = 4_000_001  # Slurm's own limit on an array
_MAX_NODES = 200_000
_JOB_ID = re.compile(r"(\d{1,10})(?:_(\d{1,10})|_\[([^\]]*)\]?|\+(\d{1,4}))?(?:\.(\S+))?", re.ASCII)
_RANGE = re.compile(r"(\d{1,10})(?:-(\d{1,10})(?::([1-9]\d{0,9}))?)?", re.ASCII)


def looks_like_job_id(text: str) -> bool:
    return _JOB_ID.fullmatch(text) is not None and text.count("[") == text.count("]")


def job_id(text: str) -> tuple[list[str], str | None, str | None]:
    """The id, or the tasks of `7_[1-3]`; the array or heterogeneous job that it is part of; and the step.

    Raises ValueError. The first part of a heterogeneous job, `7+0`, is `7`: the id that sbatch printed.
    """
    if text.isascii() and text.isdigit():
        return [text], None, None
    if "E+" in text and re.fullmatch(r"\d([.,]\d+)?E\+\d+", text):
        raise ValueError(f"the job id {text!r:.60} was rounded by a spreadsheet; import sacct's own file")
    match = _JOB_ID.fullmatch(text)
    if match is None or (match[3] is not None and ("]" not in text or "..." in text)):
        if text.endswith("+"):
            raise ValueError(f"the job id {text!r} is cut short; run sacct with --parsable2")
        if "_[" in text:
            raise ValueError(f"the list of tasks {text!r:.60} is cut short; set SLURM_BITSTR_LEN=0 for sacct")
        raise ValueError(f"{text!r:.60} is not a job id such as 123, 123_4 or 123+1")
    job, task, tasks, part, step = match.groups()
    if tasks is not None:
        ids = [f"{job}_{number}" for number in _tasks(tasks.partition("%")[0])]
    else:
        ids = [f"{job}_{task}" if task else f"{job}+{part}" if part and int(part) else job]
    return ids, job if tasks or task or part else None, step


def _tasks(text: str) -> list[str]:
    if re.fullmatch(r"0x[0-9a-fA-F]{1,1000001}", text) and int(text, 16):
        return [str(number) for number, bit in enumerate(reversed(f"{int(text, 16):b}")) if bit == "1"]
    return _numbers(text, _MAX_TASKS)


def _numbers(text: str, most: int) -> list[str]:
    """`08-10,20-24:2`. Leading zeros are kept."""
    numbers: list[str] = []
    for part in text.split(","):
        match = _RANGE.fullmatch(part)
        listed = range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1)) if match else None
        if not match or not listed or len(numbers) + len(listed) > most:
            raise ValueError(f"{text!r:.60} is not a list of numbers such as 1-3,7")
        numbers += [str(number).zfill(len(match[1])) for number in listed]
    return numbers


def node_names(text: str) -> list[str]:
    """`gpu[1-2],login` gives gpu1, gpu2 and login. Raises ValueError."""
    if text.isalnum():
        return [text]
    if not re.fullmatch(r"(?:[\w.,-]|\[[\d,-]+\])+", text):
        raise ValueError(f"{text!r:.60} is not a list of nodes such as gpu[1-4],login")
    names: list[str] = []
    for pattern in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", text):
        found = [""]
        for index, part in enumerate(re.split(r"[\[\]]", pattern)):
            endings = _numbers(part, _MAX_NODES) if index % 2 else [part]
            if len(names) + len(found) * len(endings) > _MAX_NODES:
                raise ValueError(f"{text!r:.60} names too many nodes")
            found = [name + end for name in found for end in endings]
        names += found
    return names
