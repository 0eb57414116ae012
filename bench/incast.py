# SPDX-License-Identifier: BSD-3-Clause
"""Senders that share one slow link of a bridge, which drops and does not mark."""

import json
import os
import signal
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Iterator, Sequence

from figures import Figure, Settings
from programs import (NOT_REAL_TIME, PERF, Command, Running, json_rows, namespaces, require, run,
                      started)
from rows import AF_PACKET, LARGE

SENDERS = 4
MTU = 4200
LINK_MBIT_PER_S = 50
QUEUE_BYTES = 128 * 1024


def ip(namespace: str, arguments: str) -> str:
    return run("ip", "-n", namespace, *arguments.split())


def make_switch(switch: str) -> None:
    """What goes from the bridge `near` to `far` passes the limiter."""
    ip(switch, f"link add to_far mtu {MTU} type veth peer name to_near mtu {MTU}")
    for bridge, trunk in (("near", "to_far"), ("far", "to_near")):
        ip(switch, f"link add {bridge} up type bridge")
        ip(switch, f"link set {trunk} up master {bridge}")
    run("tc", "-n", switch, "qdisc", "add", "dev", "to_far", "root", "tbf",
        "rate", f"{LINK_MBIT_PER_S}mbit", "burst", 4 * MTU, "limit", QUEUE_BYTES)


def attach(host: str, switch: str, bridge: str, number: int) -> Command:
    """Returns rdmadev-perf with a device at 192.0.2.`number`, on any CPU."""
    ip(host, f"link add eth0 mtu {MTU} type veth peer name port{number} mtu {MTU} netns {switch}")
    ip(switch, f"link set port{number} up master {bridge}")
    ip(host, "link set eth0 up")
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))))
    return ["ip", "netns", "exec", host, *NOT_REAL_TIME, PERF, "--vdev", AF_PACKET, "--no-huge",
            "--no-pci", "--lcores", f"0@({cpus})", "--", "--json", "--device",
            f"rdma_soft0,port=net_af_packet0,ip=192.0.2.{number}/24,mtu={MTU}"]


def bytes_received(server: Running) -> int:
    """Running a command to ask would blur the time of the reading."""
    return int(Path(f"/proc/{server.process.pid}/net/dev").read_text().split("eth0:")[1].split()[0])


def arrival_rates(servers: Sequence[Running], seconds: float) -> list[float]:
    """In Mbit/s, over a time in which every sender is at work."""
    for server in servers:
        server.wait_until(lambda running: bytes_received(running) > 8 * LARGE)
    start, before = time.monotonic(), [bytes_received(server) for server in servers]
    time.sleep(seconds)
    after, seconds = [bytes_received(server) for server in servers], time.monotonic() - start
    return [(last - first) * 8e-6 / seconds for first, last in zip(before, after)]


def payload_share(client: Running, server_host: str) -> float:
    """Of all that arrived: headers and packets that came twice do not count."""
    [sent] = json_rows(client.finish())
    [link] = json.loads(ip(server_host, "-json -stats link show eth0"))
    return float(sent["messages"] * LARGE / link["stats64"]["rx"]["bytes"])


def share_a_link(settings: Settings) -> Iterator[Figure]:
    """four senders through one slow link that drops"""
    require("tc")
    with namespaces(1 + 2 * SENDERS) as (switch, *hosts), ExitStack() as stack:
        make_switch(switch)
        servers = [stack.enter_context(started([*attach(host, switch, "far", number), "--listen"]))
                   for number, host in enumerate(hosts[:SENDERS], 1)]
        commands = [[*attach(host, switch, "near", 100 + number), "--connect", f"192.0.2.{number}",
                     *f"--op write --size {LARGE} --depth 16 --verify --seconds 1000".split()]
                    for number, host in enumerate(hosts[SENDERS:], 1)]
        for server in servers:
            server.wait_until(lambda running: "Listening" in running.output)
        clients = [stack.enter_context(started(command)) for command in commands]
        rates = arrival_rates(servers, settings.scaled(10))
        for client in clients:
            client.process.send_signal(signal.SIGINT)
        goodputs = [rate * payload_share(client, host)
                    for rate, client, host in zip(rates, clients, hosts)]
    total = sum(goodputs)
    fairness = total ** 2 / (SENDERS * sum(goodput ** 2 for goodput in goodputs))
    yield Figure("64 KiB WRITE, all senders", "one", "the link", "Mbit/s", total, LINK_MBIT_PER_S,
                 total / LINK_MBIT_PER_S, goal=0.85)
    yield Figure("Jain's fairness", "one", "equal shares", "", fairness, 1, fairness, goal=0.9)
