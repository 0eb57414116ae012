# SPDX-License-Identifier: BSD-3-Clause
"""RoCE frames against scapy and tshark, with the test playing the peer."""

import random
import struct

import pytest
from scapy.contrib.roce import AETH, BTH, GRH
from scapy.layers.inet import ICMP, IP, UDP
from scapy.layers.inet6 import ICMPv6EchoRequest, IPv6
from scapy.layers.l2 import Dot1Q
from scapy.utils import checksum, rdpcap

import wire
from testbed import run
from wire import (MS, OURS, PEER, PEER_MAC, PEER_QPN, QPN, aeth, body, deth, ether, network_header,
                  pattern, reth, roce)
from wire import puppet, puppet_process  # noqa: F401

HOST = f"ip={OURS[4]}/24,ip={OURS[6]}/64,neigh={PEER[4]}@{PEER_MAC},neigh={PEER[6]}@{PEER_MAC}"


def connect(device, arguments="", version=4, **attributes):
    device.start(HOST + (",roce=v1" if version == 1 else "") + arguments)
    device.qp(qpn=QPN, peer_qpn=PEER_QPN, to=PEER[4 if version == 4 else 6], **attributes)


def statuses(device):
    return [completion.status for completion in device.completions()]


@pytest.mark.parametrize("length, pad", [(1, 3), (2, 2), (3, 1), (5, 3)])
def test_short_messages_are_padded(device, length, pad):
    connect(device)
    data = pattern(length)
    device.write(offset=0, data=data + b"\xee" * 8)
    device.send(qpn=QPN, length=length)
    device.send(qpn=QPN, length=length, opcode=wire.WRITE, va=0x1122334455, rkey=77)
    device.feed(roce(wire.READ_REQUEST, reth(0, length)))
    frames = {frame[BTH].opcode: frame for frame in device.frames()}
    assert [frame[BTH].padcount for frame in frames.values()] == [pad] * 3
    assert body(frames[wire.SEND_ONLY]) == data + bytes(pad)
    assert body(frames[wire.WRITE_ONLY]) == (struct.pack("!QII", 0x1122334455, 77, length) + data
                                             + bytes(pad))
    assert body(frames[wire.READ_RESPONSE_ONLY])[4:] == data + bytes(pad)

    device.write(offset=100, data=b"\xee" * 300)
    device.receive(qpn=QPN, offset=100, length=64)
    device.send(qpn=QPN, offset=300, length=length, opcode=wire.READ)
    device.feed(roce(wire.SEND_ONLY, payload=data, psn=1))
    device.feed(roce(wire.WRITE_ONLY, reth(200, length), data, psn=2))
    device.feed(roce(wire.READ_RESPONSE_ONLY, aeth(msn=3), data, psn=2))
    lengths = {completion.offset: completion.length for completion in device.completions()}
    assert lengths[100] == lengths[300] == length
    assert device.memory(100, 300) == (data + b"\xee" * (100 - length)) * 3


VARIANTS = {
    "migreq": dict(migreq=1),
    "no migreq": dict(migreq=0),
    "ip id": dict(ip=network_header(4, id=0xbeef)),
    "low source port": dict(udp=UDP(sport=7, dport=4791, chksum=0)),
    "udp checksum": dict(udp=UDP(sport=0xc000, dport=4791)),
    "priority tag": dict(link=ether() / Dot1Q(vlan=0, prio=3)),
    "ipv6 flow label": dict(ip=network_header(6, fl=0xabcde, tc=0x62)),
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("trailer, segment", [(b"", 9999), (b"\x5a" * 18, 9999), (b"", 100)])
def test_frames_of_other_vendors_are_accepted(device, variant, trailer, segment):
    connect(device, version=6 if "ipv6" in variant else 4)
    data = pattern(1025)
    device.receive(qpn=QPN, length=2048)
    for psn, opcode in enumerate((wire.SEND_FIRST, wire.SEND_LAST)):
        frame = roce(opcode, payload=data[1024 * psn:][:1024], psn=psn, **VARIANTS[variant])
        assert device.feed(frame + trailer, segment=segment)
    assert device.completions() == [("SUCCESS", QPN, 0, 1025, 0)]
    assert device.memory(0, 1030) == data + bytes(5)
    assert [(ack[BTH].psn, ack[AETH].syndrome >> 5) for ack in device.frames()] == [(0, 0), (1, 0)]


def test_a_router_may_change_ttl_dscp_and_ecn(device):
    connect(device, hops=64, tclass=0x68)
    frame = bytearray(roce(wire.WRITE_ONLY, reth(0, 4), b"data"))
    frame[15], frame[22], frame[24:26] = 0xb9, 3, b"\0\0"
    frame[24:26] = struct.pack("!H", checksum(bytes(frame[14:34])))
    device.feed(frame)
    assert device.memory(0, 4) == b"data"
    ack = device.frame()
    assert (ack[IP].ttl, ack[IP].tos >> 2, ack[IP].flags) == (64, 0x68 >> 2, "DF")


def test_ipv6_header_follows_the_path(device):
    connect(device, version=6, hops=9, tclass=0x68, flow=0x12345)
    device.send(qpn=QPN, length=8)
    header = device.frame()[IPv6]
    assert (header.src, header.dst) == (OURS[6], PEER[6])
    assert (header.hlim, header.tc >> 2, header.fl) == (9, 0x68 >> 2, 0x12345)


@pytest.mark.parametrize("length, opcodes", [(1024, [10]), (1025, [6, 8]), (2048, [6, 8]),
                                             (2049, [6, 7, 8])])
def test_writes_are_cut_at_the_path_mtu(device, length, opcodes):
    connect(device)
    device.write(offset=0, data=pattern(length))
    device.send(qpn=QPN, length=length, opcode=wire.WRITE)
    frames = device.frames()
    assert [(frame[BTH].opcode, frame[BTH].psn) for frame in frames] == list(zip(opcodes, range(3)))
    assert b"".join(map(body, frames))[16:] == pattern(length) + bytes(-length % 4)
    assert frames[-1][BTH].ackreq and frames[-1][BTH].dqpn == PEER_QPN
    assert len({frame[UDP].sport for frame in frames}) == 1


def test_the_last_byte_of_a_write_lands_last(device):
    connect(device)
    data = pattern(2049)
    device.feed(roce(wire.WRITE_FIRST, reth(0, 2049), data[:1024]))
    device.feed(roce(wire.WRITE_LAST, payload=data[2048:], psn=2))
    assert device.memory(2048, 1) == b"\0"
    device.feed(roce(wire.WRITE_MIDDLE, payload=data[1024:2048], psn=1))
    assert device.memory(0, 2049) == data


def test_nothing_is_resent_during_an_rnr_delay(device):
    connect(device, timeout=8)
    device.send(qpn=QPN, length=4)
    device.frame()
    for _ in range(10):
        device.feed(roce(wire.ACK, aeth(0x20), ackreq=0))
        assert device.raw_frames(655_359_000) == []
        assert device.frame(100_000)[BTH].psn == 0
    device.feed(roce(wire.ACK, aeth(msn=1), ackreq=0))
    assert statuses(device) == ["SUCCESS"]


def test_a_read_is_repeated_from_its_first_missing_packet(device):
    """Once asked again for the end of a READ, Linux ignores requests for its earlier packets."""
    connect(device, timeout=18)
    device.send(qpn=QPN, length=4)
    device.frame(10_000)
    device.feed(roce(wire.ACK, aeth(msn=1), ackreq=0))
    device.send(qpn=QPN, length=8192, opcode=wire.READ)
    requests = device.frames(100 * MS)
    assert len(requests) > 2 and {request[BTH].psn for request in requests} == {1}


def test_a_send_with_no_receive_gets_the_rnr_timer(device):
    connect(device, rnr_timer=1)
    device.feed(roce(wire.SEND_ONLY, payload=b"early"))
    assert device.frame()[AETH].syndrome == 0x21
    device.receive(qpn=QPN, length=64)
    for _ in range(2):
        device.feed(roce(wire.SEND_ONLY, payload=b"early"))
    assert device.completions() == [("SUCCESS", QPN, 0, 5, 0)]


def test_two_qps_of_one_address_talk_without_the_port(device):
    device.start(HOST)
    device.qp(qpn=QPN, peer_qpn=PEER_QPN, to=OURS[4])
    device.qp(qpn=PEER_QPN, peer_qpn=QPN, to=OURS[4])
    device.write(offset=0, data=pattern(3000))
    device.receive(qpn=PEER_QPN, offset=4096, length=4096)
    device.send(qpn=QPN, length=3000)
    assert device.frames(MS) == []
    assert statuses(device) == ["SUCCESS"] * 2
    assert device.memory(4096, 3000) == pattern(3000)


@pytest.mark.parametrize("version", [4, 6, 1])
def test_a_vlan_changes_the_tag_and_not_the_icrc(device, version):
    sent = {}
    for vlan in (None, 100):
        connect(device, f",vlan={vlan or 0}", version, sl=5 if vlan else 0)
        device.send(qpn=QPN, length=16)
        device.run()
        for tag in (200, vlan):
            device.feed(roce(wire.WRITE_ONLY, reth(0, 4), b"data", link=ether(tag),
                             ip=network_header(version)))
        sent[vlan] = [data for _, data in device.raw_frames()]
        assert [wire.dissect(data)[BTH].opcode for data in sent[vlan]] == [wire.SEND_ONLY, wire.ACK]
    assert sent[100] == [data[:12] + b"\x81\x00\xa0\x64" + data[12:] for data in sent[None]]


def test_the_default_priority_tags_an_untagged_address(device):
    connect(device, ",priority=3")
    device.send(qpn=QPN, length=16)
    tag = device.frame()[Dot1Q]
    assert (tag.vlan, tag.prio) == (0, 3)


def test_the_roce_v1_write_of_a_connectx_lands(device, shared_data):
    frame = rdpcap(str(shared_data / "connectx/frames.pcap"))[1]
    iova, rkey, length, data = struct.unpack("!QII5s3x", body(frame))
    address = wire.gid_text(frame[GRH].dgid)
    device.start(f"roce=v1,ip={address},mac={frame.dst}", iova=iova, rkey=rkey)
    device.qp(qpn=frame[BTH].dqpn, peer_qpn=PEER_QPN, to=address, psn=frame[BTH].psn)
    device.write(offset=0, data=b"\xee" * 8)
    assert device.feed(frame.original)
    assert (length, device.memory(0, 8)) == (5, data + b"\xee" * 3)


def test_a_datagram_gives_its_ipv4_header_and_a_way_back(device):
    connect(device, type=wire.UD)
    device.write(offset=0, data=b"\x60" * 100)
    device.receive(qpn=QPN, length=100)
    device.feed(roce(wire.UD_SEND, deth(), b"ping", ip=network_header(4, tos=0x48)))
    assert device.completions() == [("SUCCESS", QPN, 0, 44, 0)]
    header = device.memory(20, 20)
    assert checksum(header) == 0 and IP(header).src == PEER[4]
    device.ah(reply=1)
    device.send(qpn=QPN, peer_qpn=PEER_QPN, offset=40, length=4)
    reply = device.frame()
    assert (reply[IP].dst, reply[IP].tos >> 2, reply[IP].ttl) == (PEER[4], 0x48 >> 2, 255)
    assert body(reply) == struct.pack("!II", wire.QKEY, QPN) + b"ping"


def changed(frame, offset, value):
    return frame[:offset] + bytes([value]) + frame[offset + 1:]


def write(**changes):
    return roce(wire.WRITE_ONLY, reth(0, 8), b"intruder", **changes)


BAD_FRAMES = {
    "payload bit": (changed(write(), 71, 0), "rx_icrc_errors"),
    "wrong icrc": (write(icrc=1), "rx_icrc_errors"),
    "cut short": (write()[:-5], "rx_malformed"),
    "ip checksum": (write(ip=network_header(4, chksum=1)), "rx_malformed"),
    "udp length": (write(udp=UDP(dport=4791, len=20)), "rx_malformed"),
    "header version": (write(version=1), "rx_malformed"),
    "no reth": (roce(wire.WRITE_ONLY), "rx_malformed"),
    "pad beyond payload": (roce(wire.SEND_ONLY, padcount=3), "rx_malformed"),
    "unknown qp": (write(dqpn=QPN ^ 0x800000), "rx_unknown_qp"),
    "another sender": (write(ip=network_header(4, src="192.0.2.3")), "rx_wrong_peer"),
    "another partition": (write(pkey=0x8001), "bad_pkey_cntr"),
    "another service": (roce(wire.UC_SERVICE | wire.WRITE_ONLY, reth(0, 8), b"intruder"),
                        "rx_wrong_opcode"),
}


@pytest.mark.parametrize("name", BAD_FRAMES)
def test_a_bad_frame_is_counted_and_dropped(device, name):
    frame, counter = BAD_FRAMES[name]
    connect(device)
    device.feed(frame)
    assert device.counter(counter) == 1
    assert device.frames(MS) == [] and device.memory(0, 8) == bytes(8)
    device.feed(write())
    assert device.memory(0, 8) == b"intruder"


@pytest.mark.parametrize("header", [reth(0, 8, rkey=wire.RKEY ^ 1), reth(-4, 8),
                                    reth((1 << 20) - 4, 8), reth(-wire.IOVA - 4 + (1 << 64), 8)],
                         ids=["key", "before", "beyond", "wrapping"])
def test_a_bad_key_or_range_touches_no_byte(device, header):
    connect(device)
    device.feed(roce(wire.WRITE_ONLY, header, b"intruder"))
    assert device.frame()[AETH].syndrome == 0x62
    assert device.memory(0, 8) == device.memory((1 << 20) - 8, 8) == bytes(8)


@pytest.mark.parametrize("version", [4, 6, 1])
def test_no_damaged_frame_reaches_memory(device, version):
    connect(device, version=version)
    frame = roce(wire.WRITE_ONLY, reth(0, 8), b"intruder", ip=network_header(version))
    start = len(frame) - 40
    dice = random.Random(version)
    for length in range(1, len(frame)):
        device.feed(frame[:length])
    for offset in set(range(start, len(frame))) - {start + 4}:
        device.feed(changed(frame, offset, frame[offset] ^ 1 << dice.randrange(8)))
    assert device.frames(MS) == [] and device.memory(0, 8) == bytes(8)
    device.feed(frame)
    assert device.memory(0, 8) == b"intruder"


def exercise(device, version, vlan):
    """Makes the device send every common kind of packet."""
    def feed(opcode, *parts, **bth):
        device.feed(roce(opcode, *parts, link=ether(vlan), ip=network_header(version), **bth))

    to = PEER[4 if version == 4 else 6]
    device.qp(qpn=QPN + 1, peer_qpn=PEER_QPN + 1, to=to, type=wire.UC)
    device.qp(qpn=QPN + 2, type=wire.UD)
    device.ah(to=to)
    for length in (0, 5, 3000):
        for opcode in (wire.WRITE, wire.WRITE_IMM, wire.SEND, wire.SEND_IMM):
            for qpn in (QPN, QPN + 1):
                device.send(qpn=qpn, opcode=opcode, length=length, va=0xabc000, rkey=7, imm=9)
    for opcode in (wire.SEND, wire.SEND_IMM):
        device.send(qpn=QPN + 2, peer_qpn=PEER_QPN, opcode=opcode, length=5)
    for opcode in (wire.READ, wire.COMPARE_SWAP, wire.FETCH_ADD):
        device.send(qpn=QPN, opcode=opcode, length=8, va=0xabc000, rkey=7, compare_add=3, swap=4)
    feed(wire.READ_REQUEST, reth(0, 3000))
    feed(wire.READ_REQUEST, reth(0, 1), psn=3)
    feed(wire.FETCH_ADD_REQUEST, struct.pack("!QIQQ", wire.IOVA, wire.RKEY, 1, 0), psn=4)
    feed(wire.SEND_ONLY, psn=5)


@pytest.mark.parametrize("version", [4, 6, 1])
def test_frames_show_nothing_of_an_mbufs_past(device, version):
    sent = []
    for byte in (0x00, 0xa5):
        device.finish()
        device.soil(byte=byte)
        connect(device, ",pool=puppet", version)
        exercise(device, version, None)
        for ping in (network_header(4) / ICMP(), network_header(6) / ICMPv6EchoRequest()):
            device.feed(ether() / ping)
        for stranger in ("192.0.2.9", "2001:db8::9")[version == 1:]:
            device.next_hop(stranger)
        sent.append([*map(bytes, device.greetings), *device.raw_frames(MS)])
    assert len(sent[0]) > 50 and sent[0] == sent[1]


@pytest.mark.parametrize("version, vlan", [(4, None), (6, 100), (1, None)])
def test_tshark_reads_our_capture_without_complaint(device, tmp_path, version, vlan):
    capture = tmp_path / "own.pcapng"
    connect(device, f",vlan={vlan or 0},pcap={capture}", version)
    exercise(device, version, vlan)
    sent = [frame[BTH] for frame in device.frames(MS)]
    assert {bth.opcode for bth in sent} == {*range(0x15), *range(0x20, 0x2c), 0x64, 0x65}
    fields = ["frame.packet_flags_direction", "infiniband.bth.opcode", "infiniband.bth.psn",
              "infiniband.reth.va", "_ws.expert.message", "_ws.malformed"]
    # RoCE v2 leaves the UDP checksum zero, and the payload is not RPC, whatever it looks like.
    output = run(["tshark", "-n", "-r", capture, "-o", "ip.check_checksum:TRUE",
                  "-o", "udp.ignore_ipv6_zero_checksum:TRUE", "--disable-protocol", "rpcordma",
                  "-T", "fields",
                  *(f"-e{field}" for field in fields)]).stdout
    rows = [line.split("\t") for line in output.splitlines()]
    assert [row for row in rows if row[4] or row[5]] == []
    assert sum(int(row[0], 0) == 1 for row in rows) == 4
    ours = [row for row in rows if int(row[0], 0) == 2 and row[1]]
    assert [(int(row[1]), int(row[2])) for row in ours] == [(b.opcode, b.psn) for b in sent]
    assert {int(row[3], 0) for row in ours if row[3]} == {0xabc000}
