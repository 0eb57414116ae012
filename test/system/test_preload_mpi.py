# SPDX-License-Identifier: BSD-3-Clause
"""Open MPI over four hosts that are network namespaces on one bridge."""

import pytest

from verbs_programs import RUN

COLLECTIVES = """
from array import array
from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
for count in (1, 1000, 100000):
    sums = array("q", bytes(8 * count))
    world.Allreduce(array("q", range(rank, rank + count)), sums)
    assert sums == array("q", (size * i + sum(range(size)) for i in range(count)))
    parts = array("q", bytes(8 * count * size))
    world.Alltoall(array("q", (i * size + rank for i in range(count * size))), parts)
    assert parts == array("q", ((rank * count + i) * size + sender
                                for sender in range(size) for i in range(count)))
print(f"rank {rank} of {size} on {MPI.Get_processor_name()} is right")
"""
# Stands in for ssh. A name of its own makes MPI take each namespace for a host.
AGENT = """#!/bin/sh
host=$1; shift
exec ip netns exec "$host" unshare --uts sh -c "hostname $host; $*"
"""


def bytes_received(host):
    return int(host.run("cat", "/sys/class/net/eth0/statistics/rx_bytes").stdout)


@pytest.mark.slow
def test_all_reduce_and_all_to_all(make_netns, tmp_path):
    switch, hosts = make_netns(), [make_netns() for _ in range(4)]
    switch.ip("link add bridge0 up type bridge")
    switch.ip("address add 192.0.2.254/24 dev bridge0")
    for number, host in enumerate(hosts, 1):
        host.veth("eth0", f"port{number}", peer=switch)
        switch.ip(f"link set port{number} master bridge0")
        host.ip(f"address add 192.0.2.{number}/24 dev eth0")
    (tmp_path / "collectives.py").write_text(COLLECTIVES)
    (tmp_path / "agent").write_text(AGENT)
    (tmp_path / "agent").chmod(0o755)

    settings = {"plm_rsh_agent": tmp_path / "agent", "plm_rsh_no_tree_spawn": 1, "routed": "direct",
                "pml": "ucx", "pml_ucx_tls": "any", "pml_ucx_devices": "any", "btl": "self"}
    result = switch.run("mpirun", "--allow-run-as-root", "--bind-to", "none",
                        "--host", ",".join(host.name for host in hosts),
                        *(word for pair in settings.items() for word in ("--mca", *pair)),
                        "-x", "UCX_TLS=rc_verbs,ud_verbs,self", "-x", "UCX_NET_DEVICES=rdmadev0:1",
                        RUN, "--iface", "eth0", "/usr/bin/python3", tmp_path / "collectives.py",
                        timeout=200)
    for rank, host in enumerate(hosts):
        assert f"rank {rank} of 4 on {host.name} is right" in result.stdout, str(result)
        assert bytes_received(host) > 3 * 8 * 100000
