"""The manual's code and the example notebook run as they are printed."""

import ast
import json
from html import unescape

import pytest

from lifecycle import Tracer
from tests.conftest import ROOT
from tests.test_docs import blocks

pytestmark = pytest.mark.slow


def test_the_manuals_code(embedded, capsys):
    Tracer("ci").job("build-17", pool="linux").queued().running()
    exec("".join(blocks("docs/python.md", "python")), {})
    printed = capsys.readouterr().out
    assert "Job build-17 waited" in printed
    assert "| jobs |\n|--:|\n| 1 |" in printed


def test_the_notebook():
    """As in Jupyter, a cell shows its last expression."""
    cells = json.loads((ROOT / "examples/monthly-report.ipynb").read_text())["cells"]
    names, shown = {}, []
    for module in (ast.parse("".join(cell["source"])) for cell in cells if cell["cell_type"] == "code"):
        last = module.body.pop().value if isinstance(module.body[-1], ast.Expr) else ast.Constant(None)
        exec(compile(module, "cell", "exec"), names)
        if (value := eval(ast.unparse(last), names)) is not None:
            shown.append(value)
    usage, waits, why, summary = shown
    assert "<td>user1</td>" in usage._repr_html_()
    assert waits.shape == (7, 2)
    assert "because the pool was full" in why._repr_html_()
    assert "<h1>Summary of March 2026</h1>" in unescape(summary._repr_html_())
    assert [row["slot_hours"] for row in summary.sections["usage"]] == [row["slot_hours"] for row in usage]
