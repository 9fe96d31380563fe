"""A suite's results as JSON, with the machine and the versions that produced them."""

from __future__ import annotations

import json
import os
import platform
from dataclasses import asdict, dataclass
from importlib.metadata import distributions
from pathlib import Path

import psutil
from llvmlite import binding

from benchmarks import hardware, suites
from benchmarks.lines import Line, Options

PACKAGES = "fastclf numba numpy scipy scikit-learn scikit-learn-intelex onnxruntime glum skglm pandas polars"
CPU_SWITCHES = (
    "NUMBA_CPU_NAME NUMBA_CPU_FEATURES OPENBLAS_CORETYPE NPY_DISABLE_CPU_FEATURES MKL_ENABLE_INSTRUCTIONS "
    "ARROW_USER_SIMD_LEVEL POLARS_DISABLE_AVX512"
)


@dataclass
class Record:
    suite: str
    command: str
    machine: dict[str, str]
    lines: list[Line]


def describe_machine(options: Options) -> dict[str, str]:
    features = binding.get_host_cpu_features()
    vectors = next((name for name in ("avx512f", "avx2", "sve", "neon") if features.get(name)), "baseline")
    installed = {package.name: package.version for package in distributions()}
    versions = [f"{name} {installed[name]}" for name in PACKAGES.split() if name in installed]
    products = [
        f"{hardware.product_rate(t, options) / 1e9:.0f} GFLOP/s in {t}" for t in ("float32", "float64")
    ]
    held = "".join(f", {name}={os.environ[name]}" for name in CPU_SWITCHES.split() if name in os.environ)
    return {
        "Hardware": f"{binding.get_host_cpu_name()} ({platform.machine()}, {vectors}), "
        f"{options.threads} CPUs, {psutil.virtual_memory().total / 1e9:.0f} GB, {platform.system()}",
        "Rates": f"reading {hardware.read_rate(options) / 1e9:.1f} GB/s; "
        f"matrix product {', '.join(products)}",
        "Versions": ", ".join([f"Python {platform.python_version()}", *versions]) + held,
    }


def save(record: Record, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    text = json.dumps(asdict(record), indent=1, default=lambda numpy_scalar: numpy_scalar.item())
    (folder / f"{record.suite}.json").write_text(text, encoding="utf-8")


def load_all(folder: Path) -> list[Record]:
    paths = [folder / f"{suite}.json" for suite in suites.STANDARD]
    stored = [json.loads(path.read_text(encoding="utf-8")) for path in paths if path.exists()]
    return [Record(**record | {"lines": [Line(**line) for line in record["lines"]]}) for record in stored]
