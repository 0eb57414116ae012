# SPDX-License-Identifier: BSD-3-Clause
"""Four processes write through one slow link of a bridge, which drops and does not mark."""

import json
import os
import signal
import time
from pathlib import Path

import pytest

from perf_tools import ONE_LCORE, PERF, verified_rows
from testbed import wait_until

SENDERS = 4
MESSAGE = 65536
MTU = 4200
# Eight pollers may share two cores, so they pause for about as long as the queue lasts: 21 ms.
LINK_BITS_PER_S = 50_000_000
QUEUE_BYTES = 128 * 1024
WARM_UP_BYTES = 8 * MESSAGE
WINDOW_SECONDS = 10


def make_switch(switch):
    """The bridges `near` and `far`; what goes from one to the other passes the limiter."""
    switch.veth("to_far", "to_near", mtu=MTU)
    for bridge, trunk in (("near", "to_far"), ("far", "to_near")):
        switch.ip(f"link add {bridge} up type bridge")
        switch.ip(f"link set {trunk} master {bridge}")
    switch.run("tc", "qdisc", "add", "dev", "to_far", "root", "tbf", "rate", LINK_BITS_PER_S,
               "burst", 4 * MTU, "limit", QUEUE_BYTES)


def attach(host, switch, bridge, number):
    """Returns the arguments of rdmadev-perf for a device at 192.0.2.`number`."""
    host.veth("eth0", f"port{number}", peer=switch, mtu=MTU)
    switch.ip(f"link set port{number} master {bridge}")
    return ["--vdev", "net_af_packet0,iface=eth0,framesz=4608,blocksz=36864,framecnt=512",
            *ONE_LCORE, "--json",
            "--device", f"rdma_soft0,port=net_af_packet0,ip=192.0.2.{number}/24,mtu={MTU}"]


def bytes_received(process):
    """By eth0 of its namespace. Running a command to ask would blur the time of the reading."""
    assert process.returncode is None, str(process)
    return int(Path(f"/proc/{process.pid}/net/dev").read_text().split("eth0:")[1].split()[0])


def bytes_received_in_all(host):
    return json.loads(host.ip("-json -stats link show eth0"))[0]["stats64"]["rx"]["bytes"]


def arrival_rates(servers):
    """Bits per second that reach each server, over a time in which every sender is at work."""
    wait_until(lambda: min(map(bytes_received, servers)) > WARM_UP_BYTES, "all senders")
    start, before = time.monotonic(), [bytes_received(server) for server in servers]
    time.sleep(WINDOW_SECONDS)
    after, seconds = [bytes_received(server) for server in servers], time.monotonic() - start
    return [(last - first) * 8 / seconds for first, last in zip(before, after)]


def jain_fairness(rates):
    return sum(rates) ** 2 / (len(rates) * sum(rate ** 2 for rate in rates))


@pytest.mark.slow
def test_four_senders_keep_every_byte_through_one_slow_link(make_netns, spawn):
    switch = make_netns()
    make_switch(switch)
    server_hosts, servers, commands = [make_netns() for _ in range(SENDERS)], [], []
    for number, host in enumerate(server_hosts, 1):
        servers.append(spawn(host.cmd(PERF, *attach(host, switch, "far", number), "--listen")))
        sender = make_netns()
        commands.append(sender.cmd(
            PERF, *attach(sender, switch, "near", 100 + number), "--connect", f"192.0.2.{number}",
            "--op", "write", "--size", MESSAGE, "--depth", 16, "--verify", "--seconds", 1000))
    for server in servers:
        server.wait_for("Listening")
    clients = [spawn(command) for command in commands]

    rates = arrival_rates(servers)
    for client in clients:
        os.kill(client.pid, signal.SIGINT)

    goodputs, resent = [], 0
    for client, server, host, rate in zip(clients, servers, server_hosts, rates):
        # A wrong byte or a failed request ends either with status 1.
        [sent], [received] = verified_rows(client.wait()), verified_rows(server.wait())
        assert (sent["messages"], sent["lost"]) == (received["messages"], 0)
        # Headers and packets that arrived twice do not count.
        goodputs.append(rate * sent["messages"] * MESSAGE / bytes_received_in_all(host))
        resent += sent["retransmits"]
    [limiter] = json.loads(switch.run("tc", "-json", "-s", "qdisc", "show", "dev", "to_far").stdout)
    share = sum(goodputs) / LINK_BITS_PER_S
    print(f"incast: payload is {share:.1%} of the link (goal 85%), "
          f"fairness {jain_fairness(goodputs):.3f} (goal 0.9); "
          f"Mbit/s {[round(goodput / 1e6, 1) for goodput in goodputs]}, "
          f"link {sum(rates) / LINK_BITS_PER_S:.1%} busy, {limiter['packets']} frames passed, "
          f"{limiter['drops']} dropped, {resent} resent")
    # The goals are not asserted, since the figures depend on the load of the machine.
    assert limiter["drops"] > 0 and resent > 0
    assert min(goodputs) > 0 and share <= 1
