# SPDX-License-Identifier: BSD-3-Clause
"""The software HCA on DPDK's own virtual ports, and on its bus."""

import struct

import pytest
from scapy.layers.l2 import Ether
from scapy.utils import wrpcap

import wire
from peers import GROUP, make_peers  # noqa: F401
from testbed import ANY_CPU, EAL, run, wait_until
from wire import OUR_MAC, OURS, PEER, PEER_MAC, pattern, roce


def test_a_fixed_function_stream_survives_gaps(built, tmp_path):
    messages = {number: pattern(100 + 900 * (number % 5), number) for number in range(100)}
    packets = []
    for number, data in {**messages, 0xffffffff: b""}.items():
        pieces = [data[at:at + 1024] for at in range(0, len(data), 1024)] or [b""]
        target = struct.pack("!QII", 0x10000000 + number % 64 * 8192, 0x4200, len(data))
        for index, piece in enumerate(pieces):
            first, last = index == 0, index == len(pieces) - 1
            opcode = ((wire.WRITE_ONLY_IMM if first else wire.WRITE_LAST_IMM) if last else
                      (wire.WRITE_FIRST if first else wire.WRITE_MIDDLE))
            headers = target * first + struct.pack("!I", number) * last
            packets.append(((number, index), roce(wire.UC_SERVICE | opcode, headers, piece,
                                                  dqpn=0x100, psn=len(packets), ackreq=0)))
    lost = {(4, 0), (9, 2), (14, 3), (20, 0), (33, 1), (33, 2)}
    wrpcap(str(tmp_path / "in.pcap"), [Ether(frame) for key, frame in packets if key not in lost])
    output = run([built("apps/examples/fixed_peer"), *EAL, f"--lcores=0@{ANY_CPU}", "--vdev",
                  f"net_pcap0,rx_pcap={tmp_path}/in.pcap,tx_pcap={tmp_path}/out.pcap", "--",
                  f"rdma_soft0,port=net_pcap0,ip={OURS[4]},mac={OUR_MAC}",
                  PEER[4], PEER_MAC]).stdout
    damaged = {number for number, _ in lost}
    assert output.splitlines()[-len(messages) + len(damaged) - 1:] == [
        *(f"message {number}: {len(data)} bytes, sum {sum(data)}"
          for number, data in messages.items() if number not in damaged),
        f"{len(lost)} packets missing"]
    # Only the file's header: the sender was asked nothing.
    assert (tmp_path / "out.pcap").stat().st_size <= 24


def test_stock_testpmd_probes_the_driver_and_leaves_its_port_alone(plugins, spawn):
    testpmd = spawn(["dpdk-testpmd", *EAL, f"--lcores=(0,1)@{ANY_CPU}", "-d", plugins,
                     "--vdev=net_null0", "--vdev=net_null1",
                     f"--vdev=rdma_soft0,port=net_null0,ip={OURS[4]}/24",
                     "--vdev=rdma_soft1,port=net_null1,mtu=banana",
                     "--", "-i", "--total-num-mbufs=2048"])
    testpmd.write("show port summary all\nshow device info all\nquit\n")
    output = testpmd.wait().output
    assert "Number of available ports: 1" in output
    assert "Driver name: rdma_soft" in output
    assert "rdma_soft1: mtu=banana is wrong; accepted: 344 to 16000" in output


def test_memif(peers, tmp_path):
    port = f"net_memif0,socket={tmp_path}/memif,socket-abstract=no,bsize=8192,rsize=9,role="
    peers.mtu = 4096
    peers.on_port(None, port + "server", OURS[4], PEER[4]).wait_for("meet card")
    peers.on_port(None, port + "client", PEER[4], OURS[4])
    # A resend proves no loss: a peer that waits for the CPU may cause one.
    assert not {"rcvd_seq_err", "implied_nak_seq_err", "out_of_seq_request"} & set(peers.finish())


@pytest.mark.parametrize("version", [4, 6])
def test_tap_and_af_packet_through_a_snooping_bridge(peers, netns, version):
    netns.ip("link add br0 up type bridge mcast_snooping 1")
    netns.veth("ours", "ours-br")
    peers.on_port(netns, "net_tap0,iface=tap0", OURS[version], PEER[version]).wait_for("meet card")
    peers.on_port(netns, "net_af_packet0,iface=ours,qpairs=2", PEER[version], OURS[version])
    for link in ("tap0", "ours-br"):
        netns.ip(f"link set {link} master br0 up")

    def both_joined():
        peers.relay(hold="ready0")
        return netns.run("bridge", "mdb", "show").stdout.count(f"grp {GROUP[version]} ") == 2
    wait_until(both_joined, "Linux to understand the membership reports")
    peers.finish()


@pytest.mark.slow
def test_af_xdp_refuses_a_pool_with_gaps(peers, netns):
    netns.veth("one", "other")
    process = peers.on_port(netns, "net_af_xdp0,iface=one", OURS[4], PEER[4], ",pool=gapped")
    assert "would lose frames in the gaps" in process.wait(check=False).output


@pytest.mark.slow
@pytest.mark.parametrize("pool", ["", ",pool=packed"])
def test_af_xdp(peers, netns, pool):
    netns.veth("one", "other")
    peers.rounds = 12  # Enough to use every mbuf.
    peers.on_port(netns, "net_af_xdp0,iface=one", OURS[4], PEER[4], pool)
    peers.on_port(netns, "net_af_packet0,iface=other", PEER[4], OURS[4])
    peers.finish()


@pytest.mark.parametrize("port, mtu, advice", [
    ("net_af_packet0,iface=ours", 1968, "framesz=4608,blocksz=36864"),
    ("net_af_packet0,iface=ours,framesz=4608,blocksz=36864", 3000, "the interface's MTU"),
    ("net_memif0,role=server", 2030, "bsize=8192"),
    ("net_tap0", 1504, "all the port carries")])
def test_an_mtu_that_would_lose_frames_is_refused(peers, netns, port, mtu, advice):
    if port == "net_tap0" and run(["pkg-config", "--modversion", "libdpdk"]).stdout >= "24.11":
        pytest.skip("this DPDK's tap port takes jumbo frames")
    netns.veth("ours", "theirs", mtu=3000)
    output = peers.on_port(netns, port, OURS[4], PEER[4], ",mtu=4200").wait(check=False).output
    assert f"accepted: 344 to {mtu} (" in output and advice in output


def test_the_port_goes_down_with_the_kernels_interface(peers, netns):
    netns.veth("ours", "theirs")
    process = peers.on_port(netns, "net_af_packet0,iface=ours", OURS[4], PEER[4])
    process.wait_for("meet card")
    netns.ip("link set theirs down")
    process.wait_for("event PORT_ERR")
    netns.ip("link set theirs up")
    process.wait_for("event PORT_ERR\nevent PORT_ACTIVE")
