# SPDX-License-Identifier: BSD-3-Clause
"""The benchmark runs and draws. No speed is asserted, but the instruction counts are."""

import json
import os
import shutil
import sys
from xml.etree import ElementTree

import pytest

from testbed import ROOT, run

BENCH = ROOT / "bench/run"
BASELINE = json.loads((ROOT / "bench/instructions.json").read_text())


def test_an_unknown_row_is_refused_with_the_list():
    process = run([BENCH, "tiny"], check=False)
    assert process.returncode == 2 and "there are small, large" in process.stderr


def python(script, *arguments, **options):
    return run([sys.executable, "-B", "-c", script, *arguments], env={"PYTHONPATH": BENCH.parent},
               **options)


def run_after(changes, *arguments):
    """Runs the benchmark with some of its measurements replaced."""
    script = ("import runpy, figures, instructions, rows\n"
              f"{changes}\n"
              f"runpy.run_path({str(BENCH)!r}, run_name='__main__')")
    return python(script, *arguments, check=False)


def saved(folder, *keys):
    return [tuple(row[key] for key in keys)
            for row in json.loads((folder / "figures.json").read_text())]


@pytest.mark.parametrize("factor, same_platform, verdict, status", [
    (0.9, True, "met", 0), (1.01, True, "met", 0), (1.03, True, "ROSE", 1), (1.5, False, "", 0)])
def test_a_rise_in_instructions_is_flagged(tmp_path, factor, same_platform, verdict, status):
    process = run_after(f"""
instructions.require = len
instructions.platform = lambda: {BASELINE["platform"] if same_platform else "another"!r}
instructions.measure = lambda: {{"send 64 ud": {BASELINE["counts"]["send 64 ud"] * factor}}}
""", "--output", tmp_path, "instructions")
    assert (process.returncode, saved(tmp_path, "verdict")) == (status, [(verdict,)]), process


def test_no_instruction_count_has_grown(tmp_path):
    if shutil.which("valgrind") is None:
        pytest.skip("needs valgrind")
    here = python("import instructions; print(instructions.platform())").stdout.strip()
    if here != BASELINE["platform"]:
        pytest.skip(f"the counts are for {BASELINE['platform']}, not for {here}")
    process = run([BENCH, "--output", tmp_path, "instructions"], check=False, timeout=300)
    assert process.returncode == 0, (
        f"{process.stdout}If a rise is meant, accept it with ./dev bench instructions --record")
    assert [(work, verdict) for work, peer, verdict in saved(tmp_path, "work", "peer", "verdict")
            if peer == "the baseline"] == [(shape, "met") for shape in BASELINE["counts"]]


def test_the_run_goes_on_after_a_row_that_fails_or_overruns(tmp_path):
    process = run_after("""
import signal
rows.small = lambda _: [1 / 0]
rows.large = lambda _: [signal.raise_signal(signal.SIGALRM)]
rows.loss = lambda _: [figures.by_bests("work", "peer", "Gbit/s", [1, 3], [2, 4], 0.5)]
""", "--output", tmp_path, "small", "large", "loss")
    assert process.returncode == 1 and "FAILED: small, large" in process.stdout
    tables = (tmp_path / "figures.md").read_text()
    assert "ZeroDivisionError" in tables and "out of time" in tables
    assert ("| work | best of 2 | 3 | 4 | Gbit/s | peer | 0.75 | 0.5 | 0.5 to 0.75 | 0.5, met |"
            in tables)


def test_like_is_compared_with_like(tmp_path):
    run_after("""
rows.small = lambda _: figures.by_distance("work", "peer", "Mmsg/s", [(8, 60)] * 3 + [(3, 230)] * 5,
                                           [(16, 60)] * 5 + [(4, 230)] * 3, 0.6)
rows.large = lambda _: [figures.by_bests("lucky", "peer", "Mmsg/s", [1, 1, 8], [4, 4, 4], 0.6),
                        figures.by_bests("latency", "peer", "us", [2, 4, 4], [1, 2, 2], 2)]
""", "--output", tmp_path, "small", "large")
    assert saved(tmp_path, "runs", "ratio", "verdict") == [
        ("near", 0.5, "missed"), ("far", 0.75, "met"), ("best of 3", 2, "unclear"),
        ("best of 3", 2, "met")]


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
