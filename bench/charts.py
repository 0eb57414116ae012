# SPDX-License-Identifier: BSD-3-Clause
"""Rate, bandwidth and latency against message size, as SVG."""

import math
import shutil
from collections import defaultdict
from html import escape
from typing import Callable, Iterable

from figures import Figure, Settings, size_name
from programs import ROOT, Measure, perf, ucx

SIZES = [16, 64, 256, 1024, 4096, 16384, 65536, 262144, 1048576]
OPS = {"raw": "bare link", "write": "WRITE", "send": "SEND", "read": "READ"}
UCX = {"sm": "UCX shared memory", "tcp": "UCX over TCP"}
# Colours that stay apart for colour-blind readers; the peers are dashed as well.
STYLES = {"bare link": ("#555555", "2 3"), "WRITE": ("#0072b2", "none"),
          "SEND": ("#009e73", "none"), "READ": ("#d55e00", "none"),
          "UCX shared memory": ("#cc79a7", "7 4"), "UCX over TCP": ("#e69f00", "7 4")}
WIDTH, HEIGHT = 760, 380
LEFT, RIGHT, TOP, BOTTOM = 60, 585, 45, 330

Series = dict[str, dict[int, float]]


def axis(values: list[float], logarithmic: bool) -> tuple[list[float], Callable[[float], float]]:
    """The ticks, and the share of the height at which a value stands."""
    if logarithmic:
        low, high = math.floor(math.log10(min(values))), math.floor(math.log10(max(values))) + 1
        return ([10.0 ** power for power in range(low, high + 1)],
                lambda value: (math.log10(value) - low) / (high - low))
    magnitude = 10.0 ** math.floor(math.log10(max(values) / 6))
    step = next(n * magnitude for n in (1, 2, 5, 10) if n * magnitude * 6 >= max(values))
    steps = math.ceil(max(values) / step)
    return [step * i for i in range(steps + 1)], lambda value: value / (step * steps)


def text(x: float, y: float, words: str, anchor: str = "start", size: int = 12) -> str:
    return (f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" font-size="{size}">'
            f"{escape(words)}</text>")


def line(points: Iterable[tuple[float, float]], colour: str, dashes: str, width: int) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return (f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}" '
            f'stroke-dasharray="{dashes}"/>')


def chart(title: str, series: Series, logarithmic: bool) -> str:
    sizes = sorted({size for points in series.values() for size in points})
    ticks, share = axis([value for points in series.values() for value in points.values()],
                        logarithmic)

    def x(size: int) -> float:
        return LEFT + (RIGHT - LEFT) * math.log(size / sizes[0]) / math.log(sizes[-1] / sizes[0])

    def y(value: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * share(value)

    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
             f'width="{WIDTH}" font-family="sans-serif" fill="#222222">',
             f"<title>{escape(title)}</title>",
             f'<rect width="{WIDTH}" height="{HEIGHT}" fill="#ffffff"/>',
             text(LEFT, 26, title, size=15),
             text((LEFT + RIGHT) / 2, HEIGHT - 10,
                  "Message size. Each point is the best of its runs.", "middle")]
    for tick in ticks:
        parts += [line([(LEFT, y(tick)), (RIGHT, y(tick))], "#dddddd", "none", 1),
                  text(LEFT - 8, y(tick) + 4, f"{tick:g}", "end")]
    parts += [text(x(size), BOTTOM + 18, size_name(size), "middle") for size in sizes]
    for row, name in enumerate(name for name in STYLES if name in series):
        level = TOP + 8 + 22 * row
        width = 4 if name == "WRITE" else 2  # SEND often lies on it.
        parts += [line([(x(size), y(value)) for size, value in sorted(series[name].items())],
                       *STYLES[name], width),
                  line([(RIGHT + 14, level), (RIGHT + 40, level)], *STYLES[name], width),
                  text(RIGHT + 46, level + 4, name)]
    return "\n".join([*parts, "</svg>", ""])


def draw(settings: Settings) -> Iterable[Figure]:
    """the best of several runs against message size, drawn as SVG"""
    rates: Series = defaultdict(dict)
    latencies: Series = defaultdict(dict)

    def note(name: str, size: int, rate: float, latency: float) -> None:
        rates[name][size] = max(rate, rates[name].get(size, 0))
        latencies[name][size] = min(latency, latencies[name].get(size, math.inf))

    sizes = SIZES[1::3] if settings.quick else SIZES
    peers = UCX if shutil.which("ucx_perftest") and not settings.quick else {}
    # Each size is visited at times far apart, so that every program meets the cores at their best.
    for visit in range(1 if settings.quick else 4):
        for size in sizes:
            for row in perf(f"--op {','.join([*OPS] * 2)} --size {size} --seconds 0.04"):
                note(OPS[row["op"]], size, row["mmsg_per_s"], row["p50_us"])
            for transport, name in peers.items():
                if visit not in ((0,) if transport == "tcp" else (0, 2)):
                    continue
                count = min(5e5 if transport == "sm" else 2e4, 3e8 / size)
                note(name, size, ucx(transport, "tag_bw", size, count).mmsg_per_s,
                     ucx(transport, "tag_lat", size, count / 10).latency_us)
    bandwidths = {name: {size: Measure(size, rate).gbit_per_s for size, rate in points.items()}
                  for name, points in rates.items()}
    for name, title, series, logarithmic in (
            ("rate", "Million messages a second", rates, True),
            ("bandwidth", "Gbit/s of payload", bandwidths, False),
            ("latency", "Median latency in µs: half a round trip, for READ a whole one", latencies,
             True)):
        path = (ROOT / "doc" if settings.record else settings.output) / f"{name}.svg"
        path.write_text(chart(title, series, logarithmic), encoding="utf-8")
        print(f"  wrote {path}")
    return []
