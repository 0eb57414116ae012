# SPDX-License-Identifier: BSD-3-Clause
"""A measured ratio, and how long to measure."""

from dataclasses import dataclass
from pathlib import Path
from statistics import median, median_high, median_low
from typing import ClassVar, Optional, Sequence


@dataclass(frozen=True)
class Settings:
    quick: bool
    output: Path
    record: bool

    @property
    def rounds(self) -> int:
        """How often programs that cannot alternate within one process take turns."""
        return 2 if self.quick else 5

    def scaled(self, amount: float) -> float:
        return amount / 4 if self.quick else amount


def digits(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


@dataclass(frozen=True)
class Figure:
    work: str
    peer: str
    unit: str
    ours: float
    theirs: float
    ratio: float
    low: Optional[float] = None
    high: Optional[float] = None
    best_to_best: Optional[float] = None
    goal: Optional[float] = None
    less_is_better: bool = False
    binding: bool = False  # Missing the goal fails the run.

    HEADING: ClassVar[str] = (f"  {'work':30}{'ours':>9}{'theirs':>9} {'unit':7}{'against':19}"
                              f"{'ratio':>6}  {'spread':14}{'bests':>6}  goal")

    @property
    def reached(self) -> bool:
        if self.goal is None:
            return True
        return self.ratio <= self.goal if self.less_is_better else self.ratio >= self.goal

    def __str__(self) -> str:
        spread = "" if self.low is None else f"{self.low:.2f} to {self.high:.2f}"
        bests = "" if self.best_to_best is None else f"{self.best_to_best:.2f}"
        verdict = "met" if self.reached else "ROSE" if self.binding else "missed"
        goal = "" if self.goal is None else (
            f"{'<=' if self.less_is_better else '>='} {self.goal:g} {verdict}")
        return (f"  {self.work:30}{digits(self.ours):>9}{digits(self.theirs):>9} {self.unit:7}"
                f"{self.peer:19}{self.ratio:6.2f}  {spread:14}{bests:>6}  {goal}").rstrip()


def from_rounds(work: str, peer: str, unit: str, ours: Sequence[float], theirs: Sequence[float],
                goal: Optional[float] = None) -> Figure:
    """Each of our runs against the peer's run next to it, and the best against the best."""
    ratios = [mine / other for mine, other in zip(ours, theirs)]
    less_is_better = unit == "us"
    best = min(ours) / min(theirs) if less_is_better else max(ours) / max(theirs)
    # Of two middle ratios the worse counts, so that one disturbed run of the peer wins nothing.
    ratio = median_high(ratios) if less_is_better else median_low(ratios)
    return Figure(work, peer, unit, median(ours), median(theirs), ratio,
                  min(ratios), max(ratios), best, goal, less_is_better)


def size_name(size: int) -> str:
    for unit, scale in (("MiB", 1 << 20), ("KiB", 1 << 10)):
        if size >= scale:
            return f"{size // scale} {unit}"
    return f"{size} B"
