"""Every Python block in the manual, and every example script, runs as it stands."""

import re
import runpy
import sys
import timeit
from pathlib import Path

import polars as pl
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_limits

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Each of its sections needs another library, and runs by itself after the page's start.
RECIPES = ROOT / "docs/in-place.md"


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")


def run_blocks(text):
    script = Path("page.py").resolve()
    script.write_text("\n".join(BLOCK.findall(text)), encoding="utf-8")
    return runpy.run_path(str(script), run_name="__main__")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(text_of(page)) and page != RECIPES], ids=lambda p: p.name
)
def test_a_pages_blocks_run_in_order(page):
    assert any(not name.startswith("__") for name in run_blocks(text_of(page)))


@pytest.mark.parametrize(
    ("heading", "library"),
    [("Polars", "polars"), ("DuckDB", "duckdb"), pytest.param("Spark", "pyspark", marks=pytest.mark.slow)],
)
def test_a_recipe_scores_each_row_as_in_memory(heading, library, monkeypatch):
    pytest.importorskip(library)
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    start, *sections = text_of(RECIPES).split("\n## ")
    (section,) = (each for each in sections if each.startswith(heading))
    model = run_blocks(start + section)["model"]
    customers, scores = pl.read_parquet("customers.parquet"), pl.read_parquet("scores/*.parquet").sort("id")
    assert scores["id"].equals(customers["id"])
    assert_allclose(scores["chance"], model.predict_proba(customers)[:, 1], rtol=1e-12)


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs_and_says_something(example, capfd, monkeypatch):
    monkeypatch.setattr("sys.argv", [str(example)])
    # Repeats only steady a time, which is not checked.
    monkeypatch.setattr(timeit, "repeat", lambda call, **_: [timeit.timeit(call, number=1)])
    # The peers' BLAS threads would spin on the CPU that another test is using.
    with threadpool_limits(1, "blas"):
        runpy.run_path(str(example), run_name="__main__")
    assert capfd.readouterr().out


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda path: path.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", text_of(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []
