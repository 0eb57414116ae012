# SPDX-License-Identifier: BSD-3-Clause
"""Running rdmadev-perf, alone or as a server and a client."""

import json

from testbed import ANY_CPU, BUILD, run

PERF = BUILD / "apps/rdmadev-perf"
# Both ends take turns on one thread, which a loaded machine slows far less than two.
ONE_LCORE = ["--lcores", f"0@{ANY_CPU}", "--no-huge", "--no-pci", "--"]


def rows(process):
    return [json.loads(line) for line in process.stdout.splitlines()]


def verified_rows(process):
    found = rows(process)
    assert found, str(process)
    assert all(row["verified"] is True and row["messages"] > 0 for row in found), str(process)
    return found


def perf(arguments, eal=ONE_LCORE, **options):
    return run([PERF, *eal, "--json", *arguments.split()], **options)


def start_server(spawn, arguments, prefix=(), **options):
    server = spawn([*prefix, PERF, "--json", "--listen", *arguments.split()], **options)
    server.wait_for("Listening")
    return server


def run_client(arguments, prefix=(), **options):
    return run([*prefix, PERF, "--json", *arguments.split()], **options)
