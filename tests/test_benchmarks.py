"""Every benchmark runs once at a tiny size, beside whichever peers are installed. No time is asserted."""

import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from benchmarks import asv_suites, command, ladder, logistic_peers, records, stopwatch, suites
from benchmarks.agreement import check_agreement, check_values
from benchmarks.lines import Line, Options, mean_line
from benchmarks.logistic_jobs import Problem
from benchmarks.workloads import Workload, generate

TINY = Options(tiny=True, shapes=8)


@pytest.mark.parametrize("suite", suites.STANDARD)
def test_suite_runs_and_its_answers_agree(suite):
    lines = list(command.measure(suite, TINY))
    assert lines
    assert len({line.name for line in lines}) == len(lines)
    assert [line.cells() for line in lines if line.agrees is False] == []


def test_own_file_is_compared_and_kept_out_of_the_report(tmp_path, capsys):
    data = generate(Workload(300, 4, 3, container="polars", text_labels=True))
    data.X.with_columns(kind=data.y, remark=polars.lit("text")).write_csv(tmp_path / "table.csv")
    arguments = ["--file", str(tmp_path / "table.csv"), "--label", "kind", "--results", str(tmp_path)]
    assert command.main(["file", "--tiny", *arguments]) == 0
    assert "300 of 300 rows, 4 numeric columns" in capsys.readouterr().out
    assert records.load_all(tmp_path) == []


def test_report_lists_every_miss_and_every_win_of_a_peer(tmp_path):
    lines = [
        Line(1.0, name, "peer", other_seconds=seconds).require_speedup(2)
        for name, seconds in {"ahead": 3.0, "narrow": 1.5, "behind": 0.5}.items()
    ]
    records.save(records.Record("floors", "a command", records.describe_machine(TINY), lines), tmp_path)
    assert command.main(["report", "--results", str(tmp_path), "--docs", str(tmp_path)]) == 0
    sections = dict(part.split("\n", 1) for part in (tmp_path / "speed.md").read_text("utf-8").split("\n## "))
    for heading, expected in {
        "Where a peer wins": ["behind"],
        "Missed targets": ["narrow", "behind"],
    }.items():
        assert [line.name for line in lines if f"| {line.name} |" in sections[heading]] == expected
    assert (tmp_path / "speed.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("wrong", [0.51, np.nan])
def test_different_answers_are_a_miss(wrong):
    line, proba = Line(1.0), np.full((3, 2), 0.5)
    check_agreement(line, "predict_proba", np.full((3, 2), wrong), proba, proba.dtype)
    assert line.missed


@pytest.mark.parametrize(("theirs", "missed"), [(-1000.001, False), (-1000.1, True), (np.nan, True)])
def test_values_are_compared_relative_to_their_size(theirs, missed):
    line = Line(1.0)
    check_values(line, -1000.0, theirs, np.dtype("float64"))
    assert line.missed == missed


@pytest.mark.parametrize(("proba", "missed"), [([0.5, 0.3, 0.2], True), ([0.4, 0.4, 0.2], False)])
def test_top_labels_may_differ_only_at_a_tie(proba, missed):
    line, proba = Line(1.0), np.array([proba])
    ours, theirs = (np.array([[0, 1, 2]]), proba), (np.array([[1, 0, 2]]), proba)
    check_agreement(line, "predict_top_k", ours, theirs, proba.dtype)
    assert line.missed == missed


@pytest.mark.parametrize("classes", [2, 4])
def test_objective_is_the_penalised_log_loss(classes):
    data = generate(Workload(200, 3, classes, "float64", weighted=True))
    model = LogisticRegression().fit(data.X, data.y)
    loss = log_loss(data.y, model.predict_proba(data.X), sample_weight=data.weights, normalize=False)
    penalty = (0.375 * (model.coef_**2).sum() + 0.25 * np.abs(model.coef_).sum()) / 2
    assert Problem(data, TINY, C=2, l1_ratio=0.25).objective(model) == pytest.approx(loss + penalty)


@pytest.mark.parametrize("suite", ["shapes", "logistic_shapes", "interfaces"])
def test_shapes_follow_the_seed(suite):
    def names(seed):
        return [name for name, _ in suites.load(suite).cases(replace(TINY, tiny=False, seed=seed))]

    assert names(1) == names(1) != names(2)


def test_mean_is_geometric_and_can_miss():
    lines = [Line(1.0, peer="peer", other_seconds=seconds) for seconds in (1.0, 16.0)]
    mean = mean_line([*lines, Line(1.0)])
    assert mean.ratio == pytest.approx(4)
    assert mean.require_speedup(5).missed


@pytest.mark.parametrize("needed", [3e-2, 9e-5, 2e-5])
def test_ladder_does_not_overshoot_by_much(needed, monkeypatch):
    monkeypatch.setattr(stopwatch, "PAUSE_SECONDS", 0)
    found = ladder.climb(logistic_peers.Solver(lambda tol: tol), lambda tol: tol / needed, 10, Options())
    assert needed / 2 < found.setting <= needed


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_call_answers_or_is_stopped():
    assert stopwatch.run_forked(lambda: 7, 60).answer == 7
    assert stopwatch.run_forked(lambda: time.sleep(600), 0.01) is None
    with pytest.raises(RuntimeError, match="a peer failed"):
        stopwatch.run_forked(lambda: 1 / 0, 60)


@pytest.mark.slow
@pytest.mark.parametrize("entries_per_row", [None, 5])
@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_skglm_has_the_same_objective(entries_per_row, l1_ratio):
    pytest.importorskip("skglm")
    data = generate(Workload(200, 20, 2, skewed=True, entries_per_row=entries_per_row))
    problem = Problem(data, TINY, 0.3, l1_ratio)
    for solver in logistic_peers.skglm_solvers(problem).values():
        assert problem.objective(solver.fit(1e-8)) == pytest.approx(problem.optimum, rel=1e-7)


def test_extra_memory_sees_a_temporary_copy():
    assert stopwatch.extra_memory(lambda: np.sort(np.ones(10_000_000))) > 50e6


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("model", asv_suites.Fit.params[1])
def test_asv_fits(model, monkeypatch):
    monkeypatch.setenv("FASTCLF_BENCH_TINY", "1")
    suite = asv_suites.Fit()
    for step in (suite.setup, suite.time_fit, suite.peakmem_fit_and_score):
        step("tall", model)
    assert suite.model.score(suite.data.X, suite.data.y) > 0.6


@pytest.mark.parametrize("model", asv_suites.Score.params[1])
def test_asv_scores(model, monkeypatch):
    monkeypatch.setenv("FASTCLF_BENCH_TINY", "1")
    suite = asv_suites.Score()
    for method in suite.params[2]:
        suite.setup("multi", model, method)  # It runs each timed call, to warm it.
        assert suite.method.__self__.n_features_in_ == suite.row.shape[1]


def test_asv_start_up_script_scores_in_silence(capsys):
    variables = {}
    exec(asv_suites.WarmStart().timeraw_later_process(), variables)
    np.testing.assert_allclose(variables["proba"].sum(axis=1), 1)
    assert capsys.readouterr().out == ""  # asv reads the time from standard output.


def test_kernel_timings_run():
    arguments = ["-q", "--benchmark-disable", "-k", "multi", "benchmarks/kernel_timings.py"]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *arguments],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"FASTCLF_BENCH_TINY": "1"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout
