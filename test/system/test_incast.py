# SPDX-License-Identifier: BSD-3-Clause
"""Four processes write through one slow link of a bridge, which drops and does not mark.

Their shares depend on the clock: `./dev bench incast` measures them, and test/sim asserts them.
"""

import json
import os
import signal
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
BYTES_EACH = 64 * MESSAGE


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
    """By eth0 of its namespace."""
    assert process.returncode is None, str(process)
    return int(Path(f"/proc/{process.pid}/net/dev").read_text().split("eth0:")[1].split()[0])


@pytest.mark.slow
def test_four_senders_keep_every_byte_through_one_slow_link(make_netns, spawn):
    switch = make_netns()
    make_switch(switch)
    servers, commands = [], []
    for number in range(1, SENDERS + 1):
        host, sender = make_netns(), make_netns()
        servers.append(spawn(host.cmd(PERF, *attach(host, switch, "far", number), "--listen")))
        commands.append(sender.cmd(
            PERF, *attach(sender, switch, "near", 100 + number), "--connect", f"192.0.2.{number}",
            "--op", "write", "--size", MESSAGE, "--depth", 16, "--verify", "--seconds", 1000))
    for server in servers:
        server.wait_for("Listening")
    clients = [spawn(command) for command in commands]

    wait_until(lambda: min(map(bytes_received, servers)) > BYTES_EACH, "every sender's share", 600)
    for client in clients:
        os.kill(client.pid, signal.SIGINT)

    resent = 0
    for client, server in zip(clients, servers):
        # A wrong byte or a failed request ends either with status 1.
        [sent], [received] = verified_rows(client.wait()), verified_rows(server.wait())
        assert sent["messages"] > 0
        assert (sent["messages"], sent["lost"]) == (received["messages"], 0)
        resent += sent["retransmits"]
    [limiter] = json.loads(switch.run("tc", "-json", "-s", "qdisc", "show", "dev", "to_far").stdout)
    assert limiter["drops"] > 0 and resent > 0
