# SPDX-License-Identifier: BSD-3-Clause
"""Instructions per message, which a noisy machine cannot move."""

import json
import os
import re
import tempfile
from pathlib import Path
from typing import Any, Iterator

from figures import Figure, Settings, size_name
from programs import PERF, Failure, json_rows, require, run

BASELINE = Path(__file__).with_name("instructions.json")
TOLERANCE = 1.02
WORK = (("write,send,read", 64, 50000), ("write,send,read", 65536, 500))


def compiler() -> str:
    program = PERF.read_bytes()
    found = (re.search(rb"(clang) version ([\d.]+)", program) or
             re.search(rb"(GCC): \(.*?\) ([\d.]+)", program))
    name = b" ".join(found.groups()).decode() if found else "an unknown compiler"
    return f"{name} on {os.uname().machine}"


def measure(ops: str, size: int, iterations: int) -> Iterator[tuple[str, float]]:
    """Both ends, with the program's own loop, take turns on one lcore. Set-up is left out."""
    with tempfile.TemporaryDirectory() as folder:
        rows = json_rows(run(
            "valgrind", "--quiet", "--tool=callgrind", f"--callgrind-out-file={folder}/out",
            "--collect-atstart=no", "--toggle-collect=perf_end_step",
            "--dump-after=perf_report_result", PERF, "--lcores",
            f"0@{min(os.sched_getaffinity(0))}", "--no-huge", "--no-pci", "--no-telemetry", "--",
            "--json", "--op", ops, "--size", size, "--iters", iterations, timeout=300))
        for part, row in enumerate(rows, 1):
            total = re.search(r"^totals: (\d+)", Path(f"{folder}/out.{part}").read_text(), re.M)
            if total is None or int(total[1]) == 0:
                raise Failure("callgrind saw no call of perf_end_step")
            name = f"{size_name(size)} {row['op'].upper()}"
            yield name, round(int(total[1]) / row["messages"], 1)


def against(baseline: dict[str, Any], built_by: str, counts: dict[str, float]) -> Iterator[Figure]:
    comparable = baseline["compiler"] == built_by
    if not comparable:
        print(f"  The baseline is from {baseline['compiler']}, so a rise is not flagged.")
    for name, value in counts.items():
        before = baseline["counts"][name]
        yield Figure(name, "", "the baseline", "instr", value, before, value / before,
                     goal=TOLERANCE if comparable else None, binding=True)


def count(settings: Settings) -> Iterator[Figure]:
    """instructions per message at both ends, by callgrind"""
    require("valgrind")
    counts = {name: value for work in WORK for name, value in measure(*work)}
    if settings.record:
        BASELINE.write_text(json.dumps({"compiler": compiler(), "counts": counts}, indent=1) + "\n")
    yield from against(json.loads(BASELINE.read_text()), compiler(), counts)
