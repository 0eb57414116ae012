# SPDX-License-Identifier: BSD-3-Clause
"""rdmadev-perf's storage traffic, and traffic beside an lcore that registers memory."""

import os

import pytest

from perf_tools import perf, rows, run_client, start_server, verified_rows
from testbed import free_port


@pytest.mark.parametrize("arguments", [
    "", "--verify", "--verify --depth 1 --inline 64 --mtu 1024", "--working-set 1M --depth 5",
    "--verify --depth 2 --loss 0.03 --reorder 0.03 --qp-timeout 14"])
def test_storage_completes_every_command(arguments):
    [row] = verified_rows(perf(f"--op storage --qps 3 --iters 70 {arguments}"))
    assert (row["op"], row["size"], row["messages"]) == ("storage", 16384, 210)


def test_storage_runs_between_processes(spawn):
    port = free_port()
    server = start_server(spawn, f"--port {port}")
    client = run_client(f"--connect 127.0.0.1:{port} --op storage --qps 2 --iters 70 --verify")
    for process in (client, server.wait()):
        assert [row["messages"] for row in verified_rows(process)] == [140]


def test_storage_is_compared_at_its_mean_size():
    [row] = verified_rows(perf("--op storage --qps 4 --compare raw --seconds 0.03"))
    assert row["size"] == 16384 and row["ratio"] > 0


@pytest.mark.parametrize("arguments", ["", "--verify"])
def test_storage_notices_wrong_data(built, arguments):
    process = perf(f"--op storage --iters 100 --depth 1 {arguments}", check=False,
                   env={"LD_PRELOAD": built("test/perf/perf_meddler.so"), "MEDDLE": "spoil"})
    assert process.returncode == 1 and "data mismatch" in process.stderr, str(process)
    assert [row["verified"] for row in rows(process)] == [False]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_regions_are_registered_beside_traffic():
    process = perf("--op send --size 64 --verify --reregister --compare send --seconds 0.1", eal=[])
    assert all(row["registrations_per_s"] > 0 for row in verified_rows(process))


@pytest.mark.parametrize("arguments, complaint", [
    ("--op storage --size 4k", "takes only their mean"),
    ("--op storage --latency", "takes no --latency"),
    ("--op storage --transport uc", "takes only --op send or write"),
    ("--op write --reregister", "needs --compare"),
    ("--op write --reregister --compare write", "needs two lcores"),
])
def test_what_makes_no_sense_is_refused(arguments, complaint):
    process = perf(arguments, check=False)
    assert process.returncode != 0 and complaint in process.stderr
