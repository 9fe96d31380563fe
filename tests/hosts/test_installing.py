"""A built wheel and an install from git each run the quickstart, far from the checkout."""

import shutil

import pytest

from tests.hosts.processes import ROOT, output_of, start

pytestmark = pytest.mark.slow


def run(*arguments, cwd):
    return output_of(start(*arguments, cwd=cwd, PYTHONPATH=None))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_the_quickstart(source, tmp_path):
    if source == "wheel":
        run("-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT, cwd=tmp_path)
        (requirement,) = tmp_path.glob("fastclf-*.whl")
    elif (ROOT / ".git").exists():
        requirement = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    run("-m", "venv", "environment", cwd=tmp_path)
    (python,) = (tmp_path / "environment").glob("*/python" + ".exe" * (ROOT.drive != ""))

    def run_installed(*arguments):
        return output_of(start(*arguments, python=python, cwd=tmp_path, PYTHONPATH=None))

    run_installed("-m", "pip", "install", requirement)
    assert run_installed("-c", "import fastclf; print(fastclf.__file__)").startswith(str(tmp_path))
    output = run_installed(shutil.copy(ROOT / "examples" / "quickstart.py", tmp_path))
    assert "MiniBatchLogisticRegression" in output
    assert "generated rows" in output
