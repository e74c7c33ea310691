"""The tables that sacct and sinfo print: delimited or in columns, with or without a header."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from .. import Context, Record, Refused, column_key, split_cells
from .ids import looks_like_job_id
from .rows import state_of

_USUAL_DELIMITERS = ("|", "\t", ";", ",")
# Slurm escapes nothing, so these may hold the delimiter or a line break.
_FREE_TEXT = frozenset(
    {
        *("jobname", "comment", "admincomment", "systemcomment", "constraints", "submitline", "workdir", "extra"),
        *("stdin", "stdout", "stderr", "wckey", "container"),
    }
)
_COMMA_LISTS = re.compile(r"jobid|partition|nodelist|flags|licenses|.*tres.*|.*gres")
_MAX_SURPLUS_CELLS = 200
_MAX_LINES_IN_ROW = 100
_TIMES = ("submit", "eligible", "start", "end")
_is_time = re.compile(r"(?i)\d{9,10}|.*\d.*\d:\d\d.*|unknown|none|n/a|").fullmatch
_is_count = re.compile(r"[\d.]*K?").fullmatch
_LOOKS: dict[str, Callable[[str], object]] = {
    "jobid": looks_like_job_id,
    "jobidraw": looks_like_job_id,
    "state": state_of,
    **dict.fromkeys(_TIMES, _is_time),
    **dict.fromkeys(("ncpus", "alloccpus", "reqcpus", "nnodes", "elapsedraw", "restarts"), _is_count),
    **dict.fromkeys(("alloctres", "reqtres"), re.compile(r"([^,=]+=[^,=]+(,|$))*").fullmatch),
    "nodelist": re.compile(r"(?:[^\[\]=]|\[[^\[\]]*\])*").fullmatch,
}
_WORD = re.compile(r"(?i)None assigned|CANCELLED by \d+|\S+")


@dataclass(frozen=True)
class Layout:
    keys: list[str]
    delimiter: str
    """Empty where spaces line the columns up."""
    header: str = ""
    """The header's line, if the file has one."""
    columns: Sequence[tuple[int, int]] = ()
    """Where each column lies, from the dashes under the header."""


def find_layout(head: str, known: Iterable[str], delimiter: str | None = None) -> Layout | None:
    """From the first line with the most known names, and at least two."""
    keys = {column_key(name) for name in known}
    lines = [line for line in head.split("\n") if line.strip()][:50]
    best, most = None, 1
    for line, below in zip(lines, [*lines[1:], ""], strict=False):
        letters = column_key(line)
        # A pasted command names the columns too.
        if len(line) > 8192 or re.search(r"\b(sacct|sinfo) +-", line) or sum(key in letters for key in keys) <= most:
            continue
        odd = [mark for mark, _ in Counter(re.findall(r"[^\w\s]+", line)).most_common(1)]
        for mark in [delimiter] if delimiter else [*odd, *_USUAL_DELIMITERS, ""]:
            layout = _layout(line, below, mark)
            if (found := len(keys.intersection(layout.keys))) > most:
                best, most = layout, found
    return best


def _layout(line: str, below: str, delimiter: str) -> Layout:
    if delimiter.strip(" "):
        return Layout(_keys([] if '"' in delimiter else split_cells(line, delimiter)), delimiter, line.strip())
    columns = [match.span() for match in re.finditer(r"-+", below)] if not below.strip("- ") else []
    names = line.split()
    return Layout(_keys(names), "", line.strip(), columns if len(columns) == len(names) else ())


def _keys(names: Sequence[str]) -> list[str]:
    keys = [column_key(name) for name in names]
    while keys and not keys[-1]:
        keys.pop()
    return keys


def layout_without_header(head: str, columns: Sequence[str], delimiter: str | None) -> Layout:
    """Raises Refused unless some line has a cell for each column, and a job's id where that belongs."""
    keys = _keys(columns)
    id_at = next((index for index, key in enumerate(keys) if key in ("jobid", "jobidraw")), None)
    if id_at is None:
        raise Refused("--columns names no JobID")
    lines = [line for line in head.split("\n") if line.strip()][:200]
    odd = [match[1] for line in lines[:1] if (match := re.match(r"\d[\d_]*([^\w\s.+\[]+)", line))]
    marks = [delimiter] if delimiter else [*_USUAL_DELIMITERS, *odd, ""]

    def fitting(mark: str) -> int:
        split_lines = (_cells(line, mark, len(keys)) for line in lines)
        return sum(_fits(cells, len(keys)) and looks_like_job_id(cells[id_at].strip()) for cells in split_lines)

    best = max(marks, key=fitting)
    if lines and not fitting(best):
        widths = (Counter(len(_cells(line, mark, 0)) for line in lines).most_common(1)[0][0] for mark in marks)
        if (width := max(widths)) == len(keys):
            raise Refused(f"column {id_at + 1} holds no job ids; check the order of --columns")
        raise Refused(f"its rows have {width} cells, and --columns names {len(keys)}")
    return Layout(keys, best)


def _cells(line: str, delimiter: str, width: int) -> list[str]:
    if not delimiter.strip(" "):
        return _WORD.findall(line)
    # A spreadsheet quotes cells. To Slurm a quote is plain text, and then the quoted reading does not fit.
    if '"' in line and _fits(cells := split_cells(line, delimiter), width):
        return cells
    return line.split(delimiter)


def _fits(cells: list[str], width: int) -> bool:
    """sacct --parsable, and some spreadsheets, end a row with more delimiters."""
    return len(cells) == width or (len(cells) > width and not "".join(cells[width:]).strip())


def row_lines(lines: Iterable[Record[str]], layout: Layout, context: Context) -> Iterator[Record[str]]:
    """The text of each row below the header, and of each repeat of the header. Titles and empty rows are skipped."""
    lines = iter(lines)
    if layout.header:
        next((line for line in lines if line.value.strip() == layout.header), None)
    filler = f"-` \t{layout.delimiter}"
    body = (line for line in lines if line.value.strip(filler))
    if not layout.delimiter or _FREE_TEXT.isdisjoint(layout.keys):
        return body
    return _joined(body, layout, context)


def _joined(lines: Iterator[Record[str]], layout: Layout, context: Context) -> Iterator[Record[str]]:
    """Mends the rows that a line break in free text, such as a name or `sbatch --wrap`, has cut in pieces."""
    keys, delimiter = layout.keys, layout.delimiter
    whole = len(keys) - 1
    pieces: list[Record[str]] = []
    marks = 0
    id_at = next((index for index, key in enumerate(keys) if key in ("jobid", "jobidraw")), 0)

    def goes_on(text: str, count: int) -> bool:
        if keys[min(marks, whole)] not in _FREE_TEXT or len(pieces) > _MAX_LINES_IN_ROW or text.startswith("sacct:"):
            return False
        if count >= whole:
            return marks == 0 and text.strip() != layout.header
        # After a whole row, a line with a job's id in its place is the first piece of the next row.
        return marks < whole or count < max(1, id_at) or not looks_like_job_id(text.split(delimiter)[id_at].strip('" '))

    def rows() -> list[Record[str]]:
        if len(pieces) < 2 or marks < whole:
            return pieces
        context.remark("goes on over several lines, as a name with a line break does", counting="record")
        text, raw = "\n".join(piece.value for piece in pieces), b"\n".join(piece.data for piece in pieces)
        return [Record(text, pieces[0].place, pieces[0].number, raw)]

    for line in lines:
        count = line.value.count(delimiter)
        if marks and count >= whole and len(pieces) == 1:  # as nearly always
            yield pieces[0]
            pieces[0], marks = line, count
            continue
        if not goes_on(line.value, count):
            yield from rows()
            pieces, marks = [], 0
        pieces.append(line)
        marks += count
    yield from rows()


def split(line: str, layout: Layout) -> dict[str, str]:
    """Raises ValueError."""
    keys = layout.keys
    if layout.columns:
        return dict(zip(keys, _cut(line, layout.columns), strict=True))
    cells = _cells(line, layout.delimiter, len(keys))
    if len(cells) == len(keys):
        return dict(zip(keys, map(str.strip, cells), strict=True))
    if _fits(cells, len(keys)):
        row = dict(zip(keys, map(str.strip, cells), strict=False))
        # An empty last cell also makes a row with one delimiter too many seem to fit.
        if _FREE_TEXT.isdisjoint(keys) or "jobid" not in keys or _is_plausible(row):
            return row
        if not cells[-1].strip() and layout.header.endswith(layout.delimiter):
            cells.pop()
    if len(keys) < len(cells) <= len(keys) + _MAX_SURPLUS_CELLS and (mended := _mend(cells, layout)):
        return mended
    raise ValueError(f"the row has {len(cells)} cells where there are {len(keys)} columns")


def _is_plausible(row: dict[str, str]) -> bool:
    return all(looks(row[key]) for key, looks in _LOOKS.items() if row.get(key))


def _cut(text: str, columns: Sequence[tuple[int, int]]) -> list[str]:
    """sacct pads to a number of bytes. A file that an editor has recoded may line up by characters instead."""
    raw = text.encode()
    if all(raw[end : end + 1] in (b"", b" ") for _, end in columns) and not raw[columns[-1][1] :].strip():
        return [raw[start:end].decode(errors="replace").strip() for start, end in columns]
    if all(text[end : end + 1] in ("", " ") for _, end in columns):
        return [text[start:end].strip() for start, end in columns]
    raise ValueError("the row does not line up with the dashes under the header")


def _mend(cells: list[str], layout: Layout) -> dict[str, str] | None:
    """Share surplus cells among the columns that can hold the delimiter. Values left in doubt are left out.

    A path through the row gives each column some cells. A value is sure if all paths on which every value looks
    right agree on it. None if the job's id, state or times are in doubt.
    """
    keys, glue = layout.keys, layout.delimiter or " "
    if layout.header.endswith(glue) and not cells[-1].strip():
        cells = cells[:-1]
    surplus, of_jobs = len(cells) - len(keys), "jobid" in keys or "jobidraw" in keys

    def value(column: int, before: int, after: int) -> str:
        return glue.join(cells[column + before : column + after + 1]).strip()

    # For each column, the pairs of surplus cells used (before it, after it) that can be reached from the left.
    moves: list[list[tuple[int, int]]] = []
    reached = {0}
    for column, key in enumerate(keys):
        wide = key in _FREE_TEXT or (glue == "," and _COMMA_LISTS.fullmatch(key)) or (key == "reason" and not of_jobs)
        looks = _LOOKS.get(key) if of_jobs else None
        pairs = [(before, after) for before in reached for after in range(before, surplus + 1 if wide else before + 1)]
        moves.append([pair for pair in pairs if looks is None or looks(value(column, *pair))])
        reached = {after for _, after in moves[-1]}
    row, reached = {}, {surplus}
    for column in reversed(range(len(keys))):
        pairs = [pair for pair in moves[column] if pair[1] in reached]
        values = {value(column, *pair) for pair in pairs}
        if len(values) != 1 and (not values or keys[column] in ("jobid", "state", "partition", *_TIMES)):
            return None
        row[keys[column]] = values.pop() if len(values) == 1 else ""
        reached = {before for before, _ in pairs}
    return row
