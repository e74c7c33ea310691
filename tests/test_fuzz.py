"""The fuzzer itself runs by hand. This only shows that it can fail."""

import sys
from dataclasses import replace

from lifecycle._collect import registry as _registry
from lifecycle.collectors import _swf
from tests import fuzz


def test_the_fuzzer_finds_a_planted_bug(monkeypatch, tmp_path, capsys):
    def careless(sources, context):
        for line in sources[0].lines():
            if not line.value.startswith(";"):
                yield context.event(id=1, time=context.time(1772445600 + int(line.value.split()[1])), state="queued")

    monkeypatch.setattr(_registry, "load_all", lambda: ({"swf": replace(_swf.COLLECTOR, read=careless)}, {}))
    monkeypatch.setattr(fuzz.tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "argv", ["fuzz", "--seed", "1", "--cases", "100", "--only", "swf"])
    assert fuzz.main() == 1
    assert "in careless" in capsys.readouterr().out
