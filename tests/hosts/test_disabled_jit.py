"""`NUMBA_DISABLE_JIT=1`, which hosts set to debug their own functions or to measure coverage."""

from tests.hosts import processes

MODEL = processes.ROOT / "tests/model_file/version_1/LogisticRegression.npz"


def test_every_call_that_needs_a_kernel_names_the_setting():
    errors = processes.call("fresh_programs.errors_without_jit", str(MODEL), NUMBA_DISABLE_JIT=1)
    assert errors
    assert [call for call, message in errors.items() if "NUMBA_DISABLE_JIT is set" not in message] == []


def test_the_command_names_the_setting(tmp_path):
    (tmp_path / "rows.csv").write_text("x,y\n1,0\n2,0\n4,1\n6,1\n")
    arguments = "fit", "rows.csv", "--label", "y", "--model", "lda", "-o", "model.npz"
    process = processes.start("-m", "fastclf", *arguments, cwd=tmp_path, NUMBA_DISABLE_JIT=1)
    _, errors = process.communicate(timeout=600)
    assert process.returncode == 1
    assert "NUMBA_DISABLE_JIT is set" in errors
    assert "Traceback" not in errors
