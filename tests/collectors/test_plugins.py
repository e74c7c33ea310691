"""The example of docs/collectors/plugins.md, registered as an installer would register it."""

import re
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "collectors" / "plugins.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)


@pytest.fixture
def farm(tmp_path, monkeypatch):
    """The example's log, in the working folder of commands that have the plug-in and a broken one."""
    project = tomllib.loads(blocks("toml")[0])["project"]
    ((group, entries),) = project["entry-points"].items()
    site = tmp_path / "site"
    info = site / "lifecycle_renderfarm-1.0.dist-info"
    info.mkdir(parents=True)
    (site / "renderfarm.py").write_text(blocks("python")[0])
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: {project['version']}\n")
    lines = [f"{name} = {value}" for name, value in (entries | {"broken": "absent:COLLECTOR"}).items()]
    (info / "entry_points.txt").write_text("\n".join([f"[{group}]", *lines]))
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "farm.log").write_text(blocks("text")[0])
    return tmp_path / "farm.log"


def stages(store):
    return [
        tuple(row.values()) for row in store.query("SELECT pool, stage, seconds FROM stages ORDER BY position").rows
    ]


@pytest.mark.slow
def test_the_example_imports_beside_a_broken_plug_in(farm, cli, embedded):
    done = cli("import", farm, "--pool", "night", "--tz", "UTC")
    assert "the collector broken cannot be loaded: ModuleNotFoundError" in done.stderr
    assert "which machine rendered a shot" in done.stderr
    assert stages(embedded) == [("night", "queued", 180), ("night", "running", 2520)]
    assert "cannot be loaded" in cli("import", "broken", farm, status=1).stderr


def test_the_example_runs_with_no_store(farm):
    names = {}
    exec("\n".join(blocks("python")), names)
    assert [item.state for item in names["items"]] == ["queued", "running", "completed"]


@pytest.mark.slow
def test_the_example_watches_until_sigterm_and_resumes(farm, cli, embedded, home):
    whole = farm.read_text()
    farm.write_text(whole[: whole.rindex("2026")])
    arguments = ["watch", "renderfarm", "farm.log", "--tz", "UTC"]
    command = [sys.executable, "-m", "lifecycle", *arguments, "--interval", "1h"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as watcher:
        try:
            while not list(home.glob("watch/renderfarm/*.json")):
                assert watcher.poll() is None, watcher.stderr.read()
                time.sleep(0.1)
            assert stages(embedded) == [("farm", "queued", 180), ("farm", "running", None)]
        finally:
            watcher.send_signal(signal.SIGTERM)
        assert "Wrote 2 events" in watcher.stderr.read()
    assert watcher.returncode == 0
    farm.write_text(whole)
    assert "Wrote 1 event " in cli(*arguments, "--once").stderr
    assert stages(embedded)[-1] == ("farm", "running", 2520)
    assert "LOG is missing" in cli("watch", "renderfarm", status=2).stderr
