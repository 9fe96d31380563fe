"""Compare fastclf with its peers. `report` turns the stored results into docs/speed.md and docs/speed.png."""

from __future__ import annotations

import argparse
import re
import shlex
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import records, suites
from benchmarks.lines import Line, Options, mean_line, summarise


def measure(suite: str, options: Options, only: str = "") -> Iterator[Line]:
    """Measure the cases of a suite whose names match a regular expression."""
    module, lines = suites.load(suite), []
    for name, case in module.cases(options):
        if re.search(only, name):
            # Solvers are stopped early on purpose, and the gap is reported in place of their warnings.
            with warnings.catch_warnings(action="ignore"), threadpool_limits(options.threads):
                line = case()
            line.name = name
            lines.append(line)
            yield line
    if hasattr(module, "MEAN_FLOOR") and not only and (mean := mean_line(lines)):
        yield mean.require_speedup(module.MEAN_FLOOR)


def main(argv: Sequence[str] | None = None) -> int:
    """Return 1 when any line misses its target or its answers differ. Tiny runs have no time targets."""
    argv = sys.argv[1:] if argv is None else argv
    parser = _parser()
    given = parser.parse_args(argv)
    if ("file" in given.suites) != (given.file is not None):
        parser.error("the suite `file` and the option --file go together")
    options = Options(given.seed, given.tiny, given.peers, given.shapes, file=given.file, label=given.label)
    command = f"python -m benchmarks {shlex.join(argv)}"
    complete = given.peers and not (given.only or given.tiny)

    failed = False
    for suite in [s for name in given.suites for s in (suites.STANDARD if name == "all" else [name])]:
        if suite == "report":
            from benchmarks.report import write_report

            if not (stored := records.load_all(given.results)):
                parser.error(f"no complete results in {given.results}; run a suite first")
            print(f"Wrote {write_report(stored, given.docs)}")
            continue
        print(f"\n{suite}", flush=True)
        start, lines = time.perf_counter(), []
        for line in measure(suite, options, given.only):
            print(" | ".join(filter(None, line.cells().values())), flush=True)
            lines.append(line)
        print(f"{summarise(lines)} Took {time.perf_counter() - start:.0f} s.")
        folder = given.results if complete and suite in suites.STANDARD else given.results / "partial"
        records.save(records.Record(suite, command, records.describe_machine(options), lines), folder)
        failed |= any(line.agrees is False if given.tiny else line.missed for line in lines)
    return int(failed)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="+", choices=[*suites.NAMES, "all", "report"], metavar="SUITE", help="%(choices)s")
    add("--only", default="", metavar="PATTERN", help="run the cases that this regular expression finds")
    add("--seed", type=int, default=Options.seed, help="of the shapes")
    add("--shapes", type=int, default=Options.shapes, help="how many shapes to draw")
    add("--tiny", action="store_true", help="only show that every case runs")
    add("--no-peers", dest="peers", action="store_false", help="time fastclf alone")
    add("--file", type=Path, help="a CSV or Parquet table of your own, for the suite `file`")
    add("--label", help="its label column (default: the last)")
    add("--results", type=Path, default=Path("build/benchmarks"), help="default: %(default)s")
    add("--docs", type=Path, default=Path("docs"), help="where `report` writes (default: %(default)s)")
    return parser
