"""What only a whole process shows: its imports, signals, pipes and terminal."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest

from fastclf.cli import main
from tests.tables import files

SCORE = [sys.executable, "-m", "fastclf", "score", "model.npz"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and terminals")


@pytest.fixture
def model(command, trees):
    command("fit trees.csv --label kind --model lda -o model.npz")
    # Scoring once here leaves the kernels in the cache for the child.
    command("score model.npz trees.csv -o -")


def test_scoring_is_quiet_and_imports_nothing_heavy(model):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    source = f"{report}; from fastclf.cli.main import main; main()"
    arguments = [sys.executable, "-c", source, "score", "model.npz", "trees.csv", "-o", "out.parquet"]
    child = subprocess.run(arguments, capture_output=True, text=True, check=True)
    modules = set(child.stdout.split())
    assert "polars" in modules and child.stderr == ""
    assert not modules & {"sklearn", "scipy.linalg", "scipy.sparse", "matplotlib", "pandas", "rich"}


@posix_only
def test_terminated_run_leaves_no_partial_output(model, trees):
    Path("out.csv.gz").write_text("earlier")
    pl.concat([trees] * 10_000).write_parquet("long.parquet")
    with subprocess.Popen([*SCORE, "long.parquet", "-o", "out.csv.gz"], stderr=subprocess.PIPE) as child:
        while child.poll() is None and not any(path.stat().st_size for path in Path().glob(".partial-*")):
            time.sleep(0.005)
        child.terminate()
        assert (child.communicate()[1], child.returncode) == (b"", 128 + signal.SIGTERM)
    assert Path("out.csv.gz").read_text() == "earlier"
    assert not list(Path().glob(".partial-*"))


@posix_only
def test_closed_pipe_ends_the_run_quietly(model, trees):
    pl.concat([trees] * 100).write_parquet("long.parquet")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*SCORE, "long.parquet", "-o", "-"], **pipes) as child:
        assert child.stdout.readline().startswith(b"prediction,")
        child.stdout.close()
        assert child.stderr.read() == b""


def test_a_panic_in_polars_is_one_line(model, trees):
    files.zero_the_middle(files.write(pl.concat([trees] * 25), Path("long.parquet")))
    child = subprocess.run([*SCORE, "long.parquet", "-o", "out.csv"], capture_output=True, text=True)
    (message,) = child.stderr.splitlines()
    assert child.returncode == 1 and message.startswith("fastclf: long.parquet: ")


@posix_only
@pytest.mark.parametrize("extension", ["parquet", "arrow", "csv"])
def test_a_file_cut_short_during_the_run_is_one_line(model, trees, extension):
    if extension == "parquet" and pl.__version__.startswith("1."):
        pytest.skip("Polars 1 maps a Parquet file into memory")
    path = files.write(pl.concat([trees] * 3000), Path(f"long.{extension}"), group_rows=20_000)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*SCORE, path, "-o", "-"], **pipes, text=True) as child:
        # The full pipe holds the run back until the file has been cut.
        child.stdout.readline()
        os.truncate(path, 1000)
        (message,) = child.communicate()[1].splitlines()
    assert child.returncode == 1 and message.startswith(f"fastclf: {path}: changed while")


@posix_only
@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
def test_a_pipe_is_an_input(command, model, name):
    piped = Path("trees.csv").read_text()
    child = subprocess.run([*SCORE, name, "-o", "-"], input=piped, capture_output=True, text=True, check=True)
    assert child.stdout == command("score model.npz trees.csv -o -").out


def test_terminal_gets_a_progress_bar(command, model, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    shown = command("score model.npz trees.csv -o out.csv").err
    assert "scoring" in shown and "100%" in shown


def test_usage_errors_are_one_line(refusal):
    assert "--model'. Choose from: lda, qda" in refusal("fit trees.csv --label kind -o model.npz", status=2)
    assert "--top-k" in refusal("score model.npz trees.csv -o - --top-k 0", status=2)


def test_missing_extra_says_how_to_install_it(refusal, monkeypatch):
    monkeypatch.setattr(main, "find_spec", lambda name: name != "polars")
    assert 'pip install "fastclf[cli]"' in refusal("info model.npz")
