"""Running a function of the tests in a new interpreter, as a host program would run it."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "NUMBA_THREADING_LAYER")


def start(*arguments, python=sys.executable, cwd=ROOT, **variables):
    """A variable of None is unset. The working folder comes first on the path, and then the project."""
    merged = os.environ | dict.fromkeys(_THREAD_VARIABLES) | {"PYTHONPATH": ROOT} | variables
    environment = {name: str(value) for name, value in merged.items() if value is not None}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([python, *map(str, arguments)], cwd=cwd, env=environment, **pipes)


def output_of(process):
    try:
        output, errors = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == 0, f"exit status {process.returncode}\n{output}\n{errors}"
    return output


def start_call(function, *arguments, **options):
    """`function` is a path below tests/hosts, as "module.name". Its arguments and result are JSON."""
    module, name = function.split(".")
    code = f"import json; from tests.hosts.{module} import {name}; print(json.dumps({name}(*{arguments!r})))"
    return start("-c", code, **options)


def result_of(process):
    return json.loads(output_of(process).splitlines()[-1])


def call(function, *arguments, **options):
    return result_of(start_call(function, *arguments, **options))
