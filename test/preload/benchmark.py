#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""perftest under rdmadev-run against ucx_perftest over TCP, in turns, on one host and two cores."""

import argparse
import os
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))

from testbed import Process, run  # noqa: E402
from verbs_programs import RUN, free_port, perftest_row, wait_for_tcp  # noqa: E402

# Ours and the column of its table; TCP's and its column; the unit; the bound on ours / TCP.
COMPARISONS = {
    "write-64k": ("ib_write_bw -s 65536 -n 20000", 3, "-t tag_bw -s 65536 -n 10000", 5, "MiB/s", 2),
    "write-64": ("ib_write_bw -s 64 -n 1000000", 4, "-t tag_bw -s 64 -n 100000", 7, "M/s", 10),
    "send-latency": ("ib_send_lat -s 8 -n 50000", 5, "-t tag_lat -s 8 -n 20000", 3, "us", 0.2),
    "write-latency": ("ib_write_lat -s 8 -n 20000", 5, "-t tag_lat -s 8 -n 20000", 3, "us", 3),
}


def run_both(command, client_words, cpus, env=None):
    port = free_port()
    pin = [["taskset", "-c", cpu] if cpu is not None else [] for cpu in cpus]
    server = Process([*pin[0], *command, "-p", port], env=env)
    try:
        wait_for_tcp(server, port)
        client = run([*pin[1], *command, "-p", port, "127.0.0.1", *client_words], env=env)
        server.wait()
        return client
    finally:
        server.stop()


def compare(name, rounds, cpus, fabric):
    ours, our_column, tcp, tcp_column, unit, bound = COMPARISONS[name]
    figures = []
    for _ in range(rounds):
        verbs = run_both([RUN, "--fabric", fabric, *ours.split(), "-F"], [], cpus)
        ucx = run_both(["ucx_perftest"], [*tcp.split(), "-w", 1000], cpus,
                       {"UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"})
        final = re.search(r"Final:(.*)", ucx.stdout)[1].split()
        figures.append((perftest_row(verbs)[our_column],
                        float(final[tcp_column]) / (1e6 if unit == "M/s" else 1)))
    medians = [statistics.median(side) for side in zip(*figures)]
    ratios = sorted(a / b for a, b in figures)
    print(f"{name:14} {medians[0]:9.2f} against {medians[1]:8.2f} {unit:6}"
          f"ratio {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f}), "
          f"goal {'at most' if unit == 'us' else 'at least'} {bound}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=COMPARISONS, help=" ".join(COMPARISONS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--pin", action="store_true", help="give each process one core")
    options = parser.parse_args()
    cpus = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, cpus)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as fabric:
        for name in options.names:
            compare(name, options.rounds, cpus if options.pin else [None, None], fabric)
        start = time.monotonic()
        run([RUN, "--fabric", fabric, "ibv_devinfo"])
        print(f"ibv_devinfo takes {time.monotonic() - start:.2f} s")


if __name__ == "__main__":
    main()
