"""What `lifecycle.query` takes and gives."""

import json
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from lifecycle._base.values import as_texts
from lifecycle._present.output import to_json
from lifecycle.query import LifecycleError, NotFound, UsageError
from tests.serve.server import ODD
from tests.support import at

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("value", "texts"),
    [
        ("7d", ["7d"]),
        (True, ["true"]),
        (600.0, ["600"]),
        (1e-5, ["0.00001"]),
        (Decimal("0.12"), ["0.12"]),
        (np.float64(0.95), ["0.95"]),
        (np.array([600, 800]), ["600", "800"]),
        (range(2), ["0", "1"]),
        ({"region": "a=b", "gpus": 2}, ["region=a=b", "gpus=2"]),
        (date(2026, 3, 2), ["2026-03-02"]),
        (pd.Timestamp("2026-03-02T01:00+01:00"), ["2026-03-02T01:00:00+01:00"]),
        (np.datetime64("2026-03-02T01:00", "ns"), ["2026-03-02T01:00:00"]),
        (timedelta(seconds=90.5), ["90.5s"]),
        (np.timedelta64(300 * 10**9, "ns"), ["5m"]),
        (ZoneInfo("Europe/Oslo"), ["Europe/Oslo"]),
        (None, None),
    ],
    ids=repr,
)
def test_a_python_value_is_the_text_that_would_be_typed(value, texts):
    assert as_texts({"key": value}).get("key") == texts


def test_the_answers_are_the_command_lines(asked, filled_home, quick_cli):
    then = at(6000)
    for answer, command in [
        (
            asked.report("latency", by=["pool", "user"], attr={"user": "bob"}, since=at(1), started=True, at=then),
            "report latency --by pool,user --attr user=bob --since 2026-03-02T00:00:01Z --started",
        ),
        (asked.why("b", at=then), "why b"),
        (asked.why(pool="linux", since=date(2026, 3, 2), at=then), "why --pool linux --since 2026-03-02"),
        (asked.show("b", at=then), "show b"),
        (asked.show("b", events=True, at=then), "show b --events"),
    ]:
        printed = quick_cli(*command.split(), "--at", then.isoformat(), "--format", "json", "--home", filled_home)
        assert len(answer) > 0
        assert json.loads(to_json(answer.data)) == json.loads(printed.stdout)


def test_why_has_a_sentence_and_a_row_for_each_cause(asked):
    answer = asked.why("b")
    assert answer.summary == "Job b waited 50m in the pool linux, because the pool was full."
    assert answer.rows == [{"cause": "busy", "seconds": 3000, "share": 1, "meaning": "the pool was full"}]
    assert answer["queued"] == 3000


def test_times_are_read_and_given_in_the_zone(asked):
    zone = timezone(timedelta(hours=-5))
    since = datetime.fromisoformat("2026-03-01T19:05")
    answer = asked.report("latency", pool="linux", by="day", since=since, tz=zone)
    assert {(row["day"].isoformat(), row["count"]) for row in answer} == {("2026-03-01T00:00:00-05:00", 1)}
    assert answer.to_arrow().schema.field("day").type == pa.timestamp("us", "-05:00")


def test_columns_have_their_types_with_whole_values_and_with_none(asked):
    query = """
        SELECT 300.0 AS whole, toNullable(1) AS count, toDate('2026-03-02') AS day, start_time, deadline,
            [start_time] AS times, attrs, flags, approximate, toUInt64(-1) AS hash, (1, 'a') AS mixed
        FROM attempts WHERE id = {id:String} AND start_time <= {until:DateTime64(6)}
    """
    answer = asked.sql(query, {"id": "a", "until": at(0)})
    assert repr(answer.rows[0]["whole"]) == "300.0"
    assert answer.rows[0]["day"] == date(2026, 3, 2)
    assert answer.rows[0]["times"] == [at(0)]
    time, text = pa.timestamp("us", UTC), pa.string()
    types = [pa.float64(), pa.int64(), pa.date32(), time, time, pa.list_(time), pa.map_(text, text), pa.list_(text)]
    assert answer.to_arrow().schema.types == [*types, pa.bool_(), pa.uint64(), text]
    assert asked.sql(query, {"id": "a", "until": at(-1)}).to_arrow().schema.types[:8] == types
    assert answer.to_pandas().loc[0, ["attrs", "hash", "times"]].tolist() == [{"user": "ann"}, 2**64 - 1, [at(0)]]


def test_a_frame_keeps_whole_numbers_beside_unknown_ones(asked):
    frame = asked.sql("SELECT arrayJoin([9007199254740993, NULL]) AS big").to_pandas()
    assert frame["big"].tolist() == [9007199254740993, pd.NA]


def test_a_notebook_shows_users_text_as_text(asked):
    page = asked.report("pending", list=True, pool="odd")._repr_html_()
    assert "<td>&lt;img src=x" in page
    assert "<img" not in page + asked.why(ODD)._repr_html_() + asked.report("latency", name=ODD + "2")._repr_html_()
    assert "The first 60 of 100 rows." in repr(asked.sql("SELECT * FROM numbers(100)"))


def test_notes_are_plain_text_in_pythons_words(asked):
    answer = asked.report("slowest", pool="linux")
    assert [type(note) for note in answer.notes] == [str]
    assert answer.notes[0].endswith("For any still in it: `store.report('stuck')`.")
    assert answer.to_pandas().attrs["notes"] == answer.notes


def test_a_query_of_your_own(asked, tmp_path):
    (tmp_path / "long.sql").write_text("SELECT id FROM attempts WHERE seconds > {least:Float64} ORDER BY id")
    assert asked.report(tmp_path / "long.sql", param={"least": 4000}, pool="linux").rows == [{"id": "b"}]


@pytest.mark.parametrize(
    ("ask", "kind", "message"),
    [
        (lambda store: store.report("latncy"), NotFound, "there is no report 'latncy'"),
        (lambda store: store.report("latency", sinc="1d"), UsageError, "no option 'sinc'. Did you mean since?"),
        (lambda store: store.report("latency", since="soon"), UsageError, "`since`: 'soon' is not a time"),
        (lambda store: store.report("latency", pool=["a", "b"]), UsageError, "`pool` takes one value"),
        (lambda store: store.report("latency", by=object()), UsageError, "`by`: give text, a number"),
        (lambda store: store.report("nowhere.sql"), LifecycleError, "nowhere.sql: No such file"),
        (lambda store: store.why(), UsageError, "give a job's ID or pool='NAME'"),
        (lambda store: store.why("twin"), UsageError, "`system`"),
        (lambda store: store.show("nobody"), NotFound, "nobody"),
        (lambda store: store.sql("DROP TABLE _events"), LifecycleError, "readonly"),
    ],
)
def test_a_fault_is_one_of_the_public_errors(asked, ask, kind, message):
    with pytest.raises(LifecycleError) as raised:
        ask(asked)
    assert type(raised.value) is kind
    assert message in str(raised.value)
