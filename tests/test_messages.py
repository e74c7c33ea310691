"""Errors, notes and findings are data, and only the command line spells them as flags and commands."""

import ast
import pickle
import re
import shlex
from datetime import timedelta
from pathlib import Path

import pytest

import lifecycle._ask
from lifecycle._base.errors import UsageError
from lifecycle._base.message import Message, Param, Question
from lifecycle._present.wording import command_line, with_flags
from tests.support import at

INTERFACE = re.compile(r"(?<![\w-])--(?:[a-z]|$)|\blifecycle [a-z]|</?(?:a|b|br|code|p|span)\b[^>]*>|#[0-9A-Fa-f]{6}\b")


def interface_words(source):
    """The strings in Python source that hold a flag, a command line, HTML or a colour."""
    texts = [node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant)]
    return [text for text in texts if isinstance(text, str) and INTERFACE.search(text)]


def test_the_asking_layer_names_no_flag_command_html_or_colour():
    files = list(Path(lifecycle._ask.__file__).parent.rglob("*.py"))
    assert len(files) > 20
    assert {file.name: found for file in files if (found := interface_words(file.read_text()))} == {}


@pytest.mark.parametrize("source", ['"give --since"', 'f"--{key}"', '"try `lifecycle demo`"', '"<b>"', '"#E69F00"'])
def test_such_words_would_be_found(source):
    assert interface_words(source)


def test_an_error_keeps_its_parts_and_users_text_stays_text():
    inner = Message("'--x {y}' is twice here: give ", Param("group_id"))
    error = pickle.loads(pickle.dumps(UsageError(inner, ", or see ", Question("report", "stuck", {"pool": "a b"}))))
    assert str(error) == "'--x {y}' is twice here: give `group_id`, or see `report stuck pool=a b`"
    assert with_flags(error.message) == (
        "'--x {y}' is twice here: give --group-id, or see `lifecycle report stuck --pool 'a b'`"
    )


def test_a_question_is_safe_to_paste_into_a_shell():
    params = {"system": "$(x); 'y'", "pool": "", "at": at(0.5), "longer_than": timedelta(seconds=90.25), "limit": None}
    assert shlex.split(command_line(Question("why", "-17", params))) == [
        *("lifecycle", "why", "--system", "$(x); 'y'", "--at", "2026-03-02T00:00:00.500000Z"),
        *("--longer-than", "90.25s", "--", "-17"),
    ]
