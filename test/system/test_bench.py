# SPDX-License-Identifier: BSD-3-Clause
"""The benchmark runs and draws. No speed is asserted."""

import json
import os
from xml.etree import ElementTree

import pytest

from testbed import ROOT, run

BENCH = ROOT / "bench/run"


def test_an_unknown_row_is_refused_with_the_list():
    process = run([BENCH, "tiny"], check=False)
    assert process.returncode == 2 and "there are small, large" in process.stderr


@pytest.mark.slow
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_a_quick_run_gives_figures_and_charts(tmp_path):
    run([BENCH, "--quick", "--output", tmp_path, "qps", "charts"], timeout=600)
    figures = json.loads((tmp_path / "figures.json").read_text())
    assert figures and all(0 < row["low"] <= row["ratio"] <= row["high"] for row in figures)
    for name in ("rate", "bandwidth", "latency"):
        chart = ElementTree.parse(tmp_path / f"{name}.svg").getroot()
        _, _, width, height = map(float, chart.get("viewBox").split())
        points = [point.split(",") for line in chart.findall("{*}polyline")
                  for point in line.get("points").split()]
        assert points and all(0 <= float(x) <= width and 0 <= float(y) <= height for x, y in points)
        assert "bare link" in [text.text for text in chart.findall("{*}text")]
