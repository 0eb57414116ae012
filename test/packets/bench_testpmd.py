#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-3-Clause
"""testpmd's rate for 64-byte frames through net_rdma in raw mode, against the bare memif port.

Two testpmd processes, one on each of two CPUs, forward the same frames to each other. One pair
has net_rdma above one end's port, and the pairs run in turn, in short slices.
"""

import os
import re
import statistics
import sys
import time
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))
from testbed import BUILD, EAL, Process, unique_name, wait_until  # noqa: E402

SLICES = 21
SLICE_SECONDS = 0.08
BURSTS_IN_FLIGHT = 16
RDMA = ["-d", BUILD / "drivers", "--vdev", "rdma_soft0,port=net_memif0,ip=192.0.2.1/24",
        "--vdev", "net_rdma0,dev=rdma_soft0"]


def command(process, line):
    before = process.stdout
    process.write(line + "\n")
    wait_until(lambda: process.stdout.count("testpmd> ") > before.count("testpmd> "), line)
    return process.stdout[len(before):]


def start_pair(stack, upper_layers):
    socket = f"/{unique_name()}"
    cpus = sorted(os.sched_getaffinity(0))
    pair = []
    for cpu, role, layers in ((cpus[0], "server", []), (cpus[-1], "client", upper_layers)):
        process = Process(["stdbuf", "-oL", "dpdk-testpmd", *EAL, f"--lcores=(0,1)@{cpu}",
                           "--vdev", f"net_memif0,role={role},socket={socket}", *layers, "--", "-i",
                           "--no-flush-rx", "--no-mlockall", "--total-num-mbufs=8192"])
        stack.callback(process.stop)
        process.wait_for("testpmd> ")
        pair.append(process)
    wait_until(lambda: "Link status: up" in command(pair[0], "show port info 0"), "the link")
    # A memif server can send only once its client has polled.
    command(pair[1], "start")
    time.sleep(SLICE_SECONDS)
    command(pair[0], f"start tx_first {BURSTS_IN_FLIGHT}")
    for process in pair:
        command(process, "stop")
    return pair


def measure(pair):
    """Millions of frames a second that come back to the plain end."""
    for process in pair:
        command(process, "start")
    command(pair[0], "show port stats 0")
    time.sleep(SLICE_SECONDS)
    rate = int(re.findall(r"Rx-pps: +(\d+)", command(pair[0], "show port stats 0"))[0]) / 1e6
    for process in pair:
        command(process, "stop")
    return rate


def main():
    # Each testpmd has two threads that spin on one CPU. With real-time priority they would hang.
    os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    with ExitStack() as stack:
        pairs = start_pair(stack, []), start_pair(stack, RDMA)
        bare, ours = zip(*([measure(pair) for pair in pairs] for _ in range(SLICES)))
    for label, pick in (("best", max), ("median", statistics.median)):
        print(f"{label}: bare memif {pick(bare):.1f} M frames/s, net_rdma {pick(ours):.1f}, "
              f"ratio {pick(ours) / pick(bare):.2f}")
    deciles = statistics.quantiles([a / b for a, b in zip(ours, bare)], n=10)
    print(f"neighbouring slices: {deciles[4]:.2f}, from {deciles[0]:.2f} to {deciles[-1]:.2f}")


if __name__ == "__main__":
    main()
