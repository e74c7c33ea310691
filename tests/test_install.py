"""The project as users install it, in new environments outside the checkout."""

import shlex
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.conftest import ROOT

FOLDERS = {"lifecycle": "lifecycle", **{name: f"lifecycle/{name}" for name in ("collectors", "queries", "schemas")}}
pytestmark = pytest.mark.slow  # Building and installing reach the package registry.

THREE_LINES = "from lifecycle import Tracer\njob = Tracer('ci').job('j')\njob.queued().running().completed()"


def run(*command, cwd, status=0):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted work is tested too."""
    folder = tmp_path_factory.mktemp("repository")
    for name in FOLDERS:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false")
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "all"]):
        run("git", *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--outdir", folder, repository, cwd=folder)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_in_one_package(repository, wheel):
    tracked = [name.partition("/") for name in run("git", "ls-files", *FOLDERS, cwd=repository).stdout.splitlines()]
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packed == {f"{FOLDERS[folder]}/{rest}" for folder, _, rest in tracked}


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_plain_install_and_then_the_extra(source, repository, wheel, tmp_path, kafka):
    url = wheel.as_uri() if source == "wheel" else f"git+file://localhost{repository}"
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    python, lifecycle = tmp_path / "venv/bin/python", tmp_path / "venv/bin/lifecycle"
    # Users have no constraints file, so one install takes the newest versions that pyproject.toml allows.
    pins = ("--constraint", ROOT / "constraints.txt") if source == "wheel" else ()
    install = (python, "-m", "pip", "install", "--no-compile", *pins)

    run(*install, f"lifecycle-tracer @ {url}", cwd=tmp_path)
    run(python, "-c", THREE_LINES, cwd=tmp_path)
    assert run(lifecycle, "run", "k", "--", "echo", "ran", cwd=tmp_path).stdout == "ran\n"
    to_kafka = ("--kafka", kafka.bootstrap, "--topic", f"install-{source}")
    run(lifecycle, "emit", "queued", "l", "--no-ship", *to_kafka, cwd=tmp_path)
    assert "Shipped 1 line" in run(lifecycle, "ship", "--once", *to_kafka, cwd=tmp_path).stderr
    submitted, started = "2026-03-02T10:00:00+01", "2026-03-02T09:00:05Z"
    call = ("started", "flow", "1/model", 1, "localhost", "background", 12, submitted, started, None)
    run(lifecycle.with_name("lifecycle-cylc-handler"), *call, cwd=tmp_path)
    assert "for: store" in run(lifecycle, "status", cwd=tmp_path).stdout
    for command in ("report latency", "show j", "why j", "consume", "import swf x", "demo", "serve", "sql 1", "check"):
        message = run(lifecycle, *command.split(), cwd=tmp_path, status=1).stderr
        assert message.count("\n") == 1, message
        advice = shlex.split(message.partition("Install it with: ")[2])
        # Anyone may register the distribution's name, so the advice must not ask a registry for it.
        assert advice[:4] == [str(python), "-m", "pip", "install"], message
        assert "lifecycle" not in " ".join(advice[1:])

    if source == "wheel":
        run(*advice, *install[4:], cwd=tmp_path)
    else:
        run(*install, f"lifecycle-tracer[server] @ {url}", cwd=tmp_path)
    report = run(lifecycle, "report", "latency", "--system", "ci", "--format", "csv", cwd=tmp_path).stdout
    assert [line.split(",")[:2] for line in report.split()[1:]] == [["queued", "1"], ["running", "1"], ["total", "1"]]
    query = "SELECT sum(seconds) FROM stages WHERE id = 'flow//1/model'"
    assert float(run(lifecycle, "sql", query, "--format", "csv", cwd=tmp_path).stdout.split()[1]) == 5
    assert "simulated" in run(lifecycle, "demo", "--home", tmp_path / "demo", cwd=tmp_path).stdout.lower()
    run(python, "-c", "import lifecycle._serve.app", cwd=tmp_path)
    shutil.rmtree(tmp_path / "venv")
