"""What a suite is given (`Options`), what it yields (`Case`) and what a case measures (`Line`)."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean

from joblib import cpu_count


@dataclass(frozen=True)
class Options:
    seed: int = 0
    tiny: bool = False
    peers: bool = True
    shapes: int = 40
    threads: int = field(default_factory=cpu_count)
    file: Path | None = None
    label: str | None = None


@dataclass
class Line:
    """One measurement, in seconds. `peer` is another library; `baseline` is fastclf in another setting."""

    seconds: float
    name: str = ""
    peer: str | None = None
    baseline: str | None = None
    other_seconds: float | None = None
    lower_bound: bool = False
    limit: float | None = None
    agrees: bool | None = None
    evidence: str = ""
    targets: dict[str, bool] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def ratio(self) -> float | None:
        return None if self.other_seconds is None else self.other_seconds / self.seconds

    @property
    def missed(self) -> bool:
        return self.agrees is False or not all(self.targets.values())

    @property
    def peer_wins(self) -> bool:
        return self.peer is not None and self.ratio is not None and self.ratio < 1

    def require_speedup(self, floor: float) -> Line:
        if self.ratio is not None:
            self.targets[f"{floor:g}x faster"] = self.ratio >= floor
        return self

    def require_time_within(self, factor: float) -> Line:
        if self.ratio is not None:
            self.targets[f"at most {factor:g}x as long"] = self.ratio * factor >= 1
        return self

    def require_memory_under(self, extra_bytes: int, allowed_bytes: float) -> Line:
        self.targets[f"under {allowed_bytes / 1e6:.0f} MB extra"] = extra_bytes < allowed_bytes
        self.notes.append(f"{extra_bytes / 1e6:.0f} MB extra")
        return self

    def cells(self) -> dict[str, str]:
        """The line as text, by column heading."""
        bound = ">" if self.lower_bound else ""
        other = f"{self.peer or self.baseline} {bound}{_duration(self.other_seconds)}" if self.ratio else ""
        verdicts = [f"{target}: {'met' if met else 'MISSED'}" for target, met in self.targets.items()]
        answers = {True: "agree", False: "DIFFER", None: ""}[self.agrees]
        return {
            "case": self.name,
            "fastclf": _duration(self.seconds),
            "against": other,
            "ratio": f"{bound}{self.ratio:.2f}x" if self.ratio else "",
            "target": "; ".join(verdicts),
            "share of limit": f"{self.limit / self.seconds:.0%} of limit" if self.limit else "",
            "answers": " ".join(filter(None, [answers, self.evidence and f"({self.evidence})"])),
            "notes": "; ".join(self.notes),
        }


# A name, and the call that measures it. Nothing is generated for a case that is not called.
Case = tuple[str, Callable[[], Line]]


def mean_line(lines: Iterable[Line]) -> Line | None:
    """The geometric means of both sides' times, over the lines that have a peer."""
    if not (raced := [line for line in lines if line.peer and line.ratio]):
        return None
    return Line(
        geometric_mean(line.seconds for line in raced),
        "geometric mean",
        # Not `peer`, or the summary and the chart would count it as one more case.
        baseline="fastest peers",
        other_seconds=geometric_mean(line.other_seconds for line in raced),
        lower_bound=any(line.lower_bound for line in raced),
    )


def summarise(lines: Iterable[Line]) -> str:
    lines = list(lines)
    summary = f"Lines: {len(lines)}. Misses: {sum(line.missed for line in lines)}."
    if mean := mean_line(lines):
        summary += f" Geometric mean against the fastest peer: {mean.ratio:.1f}x."
    return summary


def _duration(seconds: float | None) -> str:
    assert seconds is not None
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"
