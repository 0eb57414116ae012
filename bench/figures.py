# SPDX-License-Identifier: BSD-3-Clause
"""A measured ratio, how it is made from runs and printed, and how long to measure."""

from dataclasses import dataclass
from pathlib import Path
from statistics import median, median_high, median_low
from typing import Iterable, Iterator, Optional, Sequence

FAR_PING_NS = 150  # A cache line's way between cores that share no cache takes longer.
BUSY_PING_NS = 5000  # Beyond this the two lcores did not run at the same time.
FEWEST_RUNS = 3  # At one distance, for a median.

# Each column's heading, and its place in a line of the terminal.
COLUMNS = {"Work": "<40", "Runs": "<12", "Ours": ">8", "Theirs": ">8", "Unit": "<6",
           "Against": "<18", "Ratio": ">6", "Pairs": ">6", "Spread": "<14", "Goal": ""}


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


def digits(value: Optional[float]) -> str:
    if value is None:
        return ""
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


@dataclass(frozen=True)
class Figure:
    work: str
    runs: str  # Which were compared.
    peer: str
    unit: str
    ours: float
    theirs: float
    ratio: float
    low: Optional[float] = None
    high: Optional[float] = None
    goal: Optional[float] = None
    pairs: Optional[float] = None  # Beside a ratio of bests: the median over neighbouring runs.
    binding: bool = False  # Missing the goal fails the run.

    @property
    def less_is_better(self) -> bool:
        return self.unit in ("us", "instr")

    @property
    def verdict(self) -> str:
        if self.goal is None:
            return ""
        if self.runs == "busy":
            return "unclear"
        reached = [ratio <= self.goal if self.less_is_better else ratio >= self.goal
                   for ratio in (self.ratio, self.pairs) if ratio is not None]
        if all(reached):
            return "met"
        return "ROSE" if self.binding else "unclear" if any(reached) else "missed"

    def cells(self) -> list[str]:
        spread = "" if self.low is None else f"{digits(self.low)} to {digits(self.high)}"
        goal = "" if self.goal is None else (
            f"{'at most ' if self.less_is_better else ''}{self.goal:g}, {self.verdict}")
        return [self.work, self.runs, digits(self.ours), digits(self.theirs), self.unit, self.peer,
                digits(self.ratio), digits(self.pairs), spread, goal]


def terminal_line(cells: Iterable[str]) -> str:
    return "  " + " ".join(map(format, cells, COLUMNS.values())).rstrip()


def markdown_table(figures: Iterable[Figure]) -> str:
    """Without the columns that no figure fills."""
    lines = [list(COLUMNS), ["---"] * len(COLUMNS), *(figure.cells() for figure in figures)]
    columns = [column for column in zip(*lines) if any(column[2:])]
    return "".join(f"| {' | '.join(line)} |\n" for line in zip(*columns))


def spread(ratios: Sequence[float]) -> tuple[float, float]:
    """The 10th and 90th percentile, which for a few are the least and the most."""
    ordered, tenth = sorted(ratios), len(ratios) // 10
    return ordered[tenth], ordered[-1 - tenth]


def distance(ping_ns: float) -> str:
    return "busy" if ping_ns > BUSY_PING_NS else "far" if ping_ns > FAR_PING_NS else "near"


def by_distance(work: str, peer: str, unit: str, ours: Sequence[tuple[float, float]],
                theirs: Sequence[tuple[float, float]], goal: float) -> Iterator[Figure]:
    """Each run is a value and the ping around it. Medians of the runs at one distance."""
    figures = []
    for cores in ("near", "far"):
        mine, other = ([value for value, ping in runs if distance(ping) == cores]
                       for runs in (ours, theirs))
        if min(len(mine), len(other)) >= FEWEST_RUNS:
            low, high = spread([a / b for a in mine for b in other])
            figures.append(Figure(work, cores, peer, unit, median(mine), median(other),
                                  median(mine) / median(other), low, high, goal))
    yield from figures or [by_bests(work, peer, unit, [value for value, _ in ours],
                                    [value for value, _ in theirs], goal)]


def by_bests(work: str, peer: str, unit: str, ours: Sequence[float], theirs: Sequence[float],
             goal: Optional[float] = None) -> Figure:
    """For runs that took turns and know no ping: best against best, checked by the neighbours."""
    ratios = [mine / other for mine, other in zip(ours, theirs)]
    # Of two middle ratios the worse counts, so that one disturbed run of the peer wins nothing.
    pairs, mine, other = ((median_high(ratios), min(ours), min(theirs)) if unit == "us" else
                          (median_low(ratios), max(ours), max(theirs)))
    low, high = spread(ratios)
    return Figure(work, f"best of {len(ratios)}", peer, unit, mine, other, mine / other, low, high,
                  goal, pairs)


def size_name(size: int) -> str:
    for unit, scale in (("MiB", 1 << 20), ("KiB", 1 << 10)):
        if size >= scale:
            return f"{size // scale} {unit}"
    return f"{size} B"
