# SPDX-License-Identifier: BSD-3-Clause
"""ARP, neighbour discovery, routes, ping, IGMP and MLD against scapy, on a virtual clock."""

import errno
import ipaddress

import pytest
from scapy.contrib.igmp import IGMP
from scapy.contrib.igmpv3 import IGMPv3, IGMPv3mq, IGMPv3mr
from scapy.contrib.roce import BTH
from scapy.layers import inet6
from scapy.layers.inet import ICMP, IP, IPOption_Router_Alert
from scapy.layers.inet6 import ICMPv6ND_NA, ICMPv6ND_NS, IPv6
from scapy.layers.l2 import ARP, Dot1Q

import wire
from wire import (MS, OUR_MAC, OURS, PEER, PEER_MAC, PEER_QPN, QPN, SECOND, deth, ether,
                  network_header, pattern, roce)
from wire import puppet, puppet_process  # noqa: F401

HOST = f"ip={OURS[4]}/24,ip={OURS[6]}/64"
BROADCAST = "ff:ff:ff:ff:ff:ff"
NEW_MAC = "02:00:00:00:00:99"
GROUP = {4: "239.129.2.3", 6: "ff0e::102:304"}
GROUP_MAC = {4: "01:00:5e:01:02:03", 6: "33:33:01:02:03:04"}
both_versions = pytest.mark.parametrize("version", [4, 6])


def solicitation(version, target=None, vlan=None, mac=PEER_MAC, **ip):
    target = target or OURS[version]
    if version == 4:
        return ether(vlan, dst=BROADCAST) / ARP(hwsrc=mac, psrc=PEER[4], pdst=target)
    return (ether(vlan, dst="33:33:ff:00:00:01")
            / IPv6(**{"src": PEER[6], "dst": "ff02::1:ff00:1", **ip}) / ICMPv6ND_NS(tgt=target)
            / inet6.ICMPv6NDOptSrcLLAddr(lladdr=mac))


def advert(version, address=None, mac=PEER_MAC, solicited=True, override=True):
    address = address or PEER[version]
    if version == 4 and solicited:
        return ether(src=mac) / ARP(op=2, hwsrc=mac, psrc=address, hwdst=OUR_MAC, pdst=OURS[4])
    if version == 4:
        return ether(src=mac, dst=BROADCAST) / ARP(hwsrc=mac, psrc=address, pdst=address)
    return (ether(src=mac, dst=OUR_MAC if solicited else "33:33:00:00:00:01")
            / IPv6(src=address, dst=OURS[6] if solicited else "ff02::1")
            / ICMPv6ND_NA(tgt=address, R=0, S=solicited, O=override)
            / inet6.ICMPv6NDOptDstLLAddr(lladdr=mac))


def asked_for(frame):
    if ARP in frame:
        assert (frame.op, frame.hwsrc, frame.psrc) == (1, OUR_MAC, OURS[4])
        return frame.pdst
    assert (frame[IPv6].hlim, frame.lladdr) == (255, OUR_MAC)
    return frame[ICMPv6ND_NS].tgt


def senders(device, version):
    """A UC QP and a datagram handle for the peer. Calling the result sends through both."""
    device.qp(qpn=QPN, peer_qpn=PEER_QPN, to=PEER[version], type=wire.UC)
    device.qp(qpn=QPN + 1, type=wire.UD)
    device.ah(to=PEER[version])

    def send():
        device.send(qpn=QPN, length=4)
        device.send(qpn=QPN + 1, peer_qpn=PEER_QPN, length=4)
        return device.frames()
    return send


def destinations(frames):
    return [frame.dst for frame in frames if BTH in frame]


@both_versions
@pytest.mark.parametrize("vlan", [None, 100])
def test_our_address_is_advertised_and_the_asker_remembered(device, version, vlan):
    device.start(f"{HOST},vlan={vlan or 0}")
    assert not device.feed(solicitation(version, vlan=200))
    assert not device.feed(solicitation(version, PEER[version] + "5", vlan))
    assert device.feed(solicitation(version, vlan=vlan))
    reply = device.frame()
    assert (reply.dst, reply[Dot1Q].vlan if Dot1Q in reply else None) == (PEER_MAC, vlan)
    if version == 4:
        assert (reply.op, reply.hwsrc, reply.psrc) == (2, OUR_MAC, OURS[4])
        assert (reply.hwdst, reply.pdst) == (PEER_MAC, PEER[4])
    else:
        assert (reply.tgt, reply.S, reply.O, reply.lladdr) == (OURS[6], 1, 1, OUR_MAC)
        assert (reply[IPv6].dst, reply[IPv6].hlim) == (PEER[6], 255)
    assert device.next_hop(PEER[version]) == PEER_MAC
    assert device.frames() == []


def test_duplicate_address_detection_finds_us(device):
    device.start(HOST)
    device.feed(ether(dst="33:33:ff:00:00:01") / IPv6(src="::", dst="ff02::1:ff00:1")
                / ICMPv6ND_NS(tgt=OURS[6]))
    reply = device.frame()
    assert (reply[IPv6].dst, reply.S, reply.tgt) == ("ff02::1", 0, OURS[6])


@both_versions
def test_traffic_waits_for_its_neighbour(device, version):
    device.start(HOST)
    (request,) = senders(device, version)()
    assert asked_for(request) == PEER[version]
    assert request.dst == (BROADCAST if version == 4 else "33:33:ff:00:00:02")
    assert {asked_for(frame) for frame in device.frames(150 * MS)} == {PEER[version]}
    assert device.feed(advert(version))
    assert destinations(device.frames()) == [PEER_MAC] * 2


@both_versions
def test_a_silent_neighbour_fails_and_may_come_later(device, version):
    device.start(HOST)
    assert device.next_hop(PEER[version]) == -errno.EINPROGRESS
    assert 5 <= len(device.frames(3200 * MS)) <= 12
    assert device.next_hop(PEER[version]) == -errno.EHOSTUNREACH
    assert len(device.frames(60 * SECOND)) <= 1
    assert device.next_hop(PEER[version]) == -errno.EINPROGRESS
    device.feed(advert(version))
    assert device.next_hop(PEER[version]) == PEER_MAC


@both_versions
def test_a_new_mac_reaches_existing_qps_and_handles(device, version):
    device.start(HOST)
    device.feed(solicitation(version))
    send = senders(device, version)
    assert destinations(send()) == [PEER_MAC] * 2
    device.feed(advert(version, mac=NEW_MAC, solicited=False))
    requests = device.frames(250 * MS)
    assert {asked_for(frame) for frame in requests} == {PEER[version]}
    assert [frame.dst == PEER_MAC for frame in requests[:3]] == [True, True, False]
    device.feed(advert(version, mac=NEW_MAC, solicited=False))
    assert destinations(send()) == [PEER_MAC] * 2
    device.feed(advert(version, mac=NEW_MAC))
    assert destinations(send()) == [NEW_MAC] * 2
    assert device.counter("neighbour_mac_changes") == 1


@both_versions
@pytest.mark.parametrize("age", [0, 31 * SECOND])
@pytest.mark.parametrize("kind", ["announcement", "reply", "request"])
def test_an_unasked_claim_moves_no_traffic_from_a_peer_that_answers(device, version, age, kind):
    claim = (solicitation(version, mac=NEW_MAC) if kind == "request" else
             advert(version, mac=NEW_MAC, solicited=kind == "reply"))
    device.start(HOST)
    device.feed(solicitation(version))
    send = senders(device, version)
    send()
    device.frames(age)
    for _ in range(2):
        device.feed(claim)
        device.feed(claim)
        frames = send()
        assert destinations(frames) == [PEER_MAC] * 2
        assert [asked_for(frame) for frame in frames
                if BTH not in frame and frame.dst == PEER_MAC] == [PEER[version]]
        device.feed(advert(version))
        assert device.frames(SECOND) == []
    assert device.counter("neighbour_mac_changes") == 0


def test_an_advert_without_override_only_starts_a_probe(device):
    device.start(HOST)
    device.feed(solicitation(6))
    send = senders(device, 6)
    send()
    device.feed(advert(6, mac=NEW_MAC, solicited=False, override=False))
    frames = send()
    assert destinations(frames) == [PEER_MAC] * 2
    assert [asked_for(frame) for frame in frames if BTH not in frame] == [PEER[6]]


@both_versions
def test_an_old_entry_is_checked_while_traffic_goes_on(device, version):
    device.start(HOST)
    device.feed(solicitation(version))
    send = senders(device, version)
    send()
    assert device.frames(31 * SECOND) == []
    frames = send()
    assert destinations(frames) == [PEER_MAC] * 2
    assert [(frame.dst, asked_for(frame)) for frame in frames if BTH not in frame] == [
        (PEER_MAC, PEER[version])]
    assert [frame.dst for frame in device.frames(5 * SECOND)].count(PEER_MAC) == 1
    assert destinations(send()) == [PEER_MAC] * 2
    device.feed(advert(version, mac=NEW_MAC))
    assert destinations(send()) == [NEW_MAC] * 2
    assert device.frames(400 * SECOND) == []
    assert device.next_hop(PEER[version]) == -errno.EINPROGRESS


def test_a_permanent_neighbour_holds_until_it_is_removed(device):
    device.start(f"{HOST},neigh={PEER[4]}@{NEW_MAC}")
    send = senders(device, 4)
    device.feed(advert(4))
    assert device.frames(400 * SECOND) == []
    assert destinations(send()) == [NEW_MAC] * 2
    device.neighbour(address=PEER[4], mac="0200000000aa")
    assert destinations(send()) == ["02:00:00:00:00:aa"] * 2
    device.neighbour(address=PEER[4])
    assert [asked_for(frame) for frame in send()] == [PEER[4]]
    assert device.attempt("neighbour", address=PEER[4]) == -errno.ENOENT


def test_a_flood_of_strangers_displaces_no_neighbour(device):
    device.start("ip=192.0.2.1/0")
    device.feed(solicitation(4))
    send = senders(device, 4)
    send()
    request = bytes(solicitation(4))
    strangers = [ipaddress.ip_address("10.0.0.1") + i for i in range(20000)]
    for stranger in strangers:
        device.feed(request[:28] + stranger.packed + request[32:])
    assert len(device.raw_frames()) == len(strangers)
    assert [frame.dst for frame in send()] == [PEER_MAC] * 2
    assert device.next_hop(strangers[-1]) == -errno.EINPROGRESS
    device.feed(advert(4, str(strangers[-1]), NEW_MAC))
    assert device.next_hop(strangers[-1]) == NEW_MAC


def test_a_full_table_makes_room_and_keeps_permanent_entries(device):
    device.start(f"ip=192.0.2.1/0,neigh={PEER[4]}@{NEW_MAC}")
    for i in range(17000):
        assert device.next_hop(ipaddress.ip_address("10.0.0.1") + i) == -errno.EINPROGRESS
    device.raw_frames()
    assert device.next_hop(PEER[4]) == NEW_MAC
    device.next_hop("192.0.2.7")
    device.feed(advert(4, "192.0.2.7"))
    assert device.next_hop("192.0.2.7") == PEER_MAC


@pytest.mark.parametrize("destination, hop", [
    ("192.0.2.77", "192.0.2.77"), ("203.0.113.5", "192.0.2.254"), ("198.51.100.127", "192.0.2.254"),
    ("198.51.100.128", "192.0.2.253"), ("192.0.2.9", "192.0.2.252"), ("2001:db8:1::5", "fe80::fe"),
    ("fe80::7", "fe80::7")])
def test_the_longest_prefix_chooses_the_next_hop(device, destination, hop):
    device.start(f"{HOST},gateway=192.0.2.254,route=198.51.100.128/25@192.0.2.253,"
                 "route=192.0.2.9@192.0.2.252,gateway=fe80::fe")
    device.qp(qpn=QPN, peer_qpn=PEER_QPN, to=destination, type=wire.UC)
    device.send(qpn=QPN, length=4)
    assert asked_for(device.frame()) == hop
    device.feed(advert(ipaddress.ip_address(hop).version, hop))
    frame = device.frame()
    assert (frame.dst, frame.payload.dst) == (PEER_MAC, destination)
    assert frame.payload.src.startswith("fe80") == destination.startswith("fe80")


def test_without_a_route_only_a_given_mac_helps(device):
    device.start(HOST)
    assert device.next_hop("198.51.100.1") == -errno.ENETUNREACH
    device.qp(qpn=QPN, peer_qpn=PEER_QPN, to="198.51.100.1", dmac="020000000099")
    device.send(qpn=QPN, length=4)
    assert device.frame().dst == NEW_MAC


def test_a_roce_v1_default_gid_needs_no_discovery(device):
    device.start("roce=v1")
    assert device.next_hop("fe80::ff:fe00:2") == PEER_MAC
    assert device.frames() == []


def test_addresses_come_and_go_at_run_time(device):
    device.start(HOST)
    request = solicitation(4, "198.51.100.200", vlan=7)
    assert not device.feed(request)
    device.add_gid(index=9, address="198.51.100.200", vlan=7, prefix=120)
    assert device.feed(request)
    device.delete_gid(index=9)
    assert not device.feed(request)
    assert [frame.psrc for frame in device.frames()] == ["198.51.100.200"]


@both_versions
@pytest.mark.parametrize("length", [0, 57, 1452])
def test_ping(device, version, length):
    device.start(HOST)
    data = pattern(length)
    echo = ICMP(id=7, seq=9) / data if version == 4 else inet6.ICMPv6EchoRequest(
        id=7, seq=9, data=data)
    assert not device.feed(ether() / network_header(version, dst=PEER[version] + "5") / echo)
    assert not device.feed(ether(dst=NEW_MAC) / network_header(version) / echo)
    request = ether() / network_header(version) / echo
    assert device.feed(request)
    reply = device.frame()
    assert reply.answers(request) and reply.dst == PEER_MAC
    assert bytes(reply)[len(request) - length:len(request)] == data


MALFORMED = {
    "arp cut short": bytes(solicitation(4))[:40],
    "arp from a group": ether() / ARP(hwsrc=BROADCAST, psrc=PEER[4], pdst=OURS[4]),
    "routed solicitation": solicitation(6, hlim=254),
    "empty option": bytes(ether() / network_header(6) / ICMPv6ND_NS(tgt=OURS[6]) / bytes(8)),
    "icmp checksum": ether() / network_header(4) / ICMP(chksum=1),
    "icmp length": ether() / network_header(4, len=500) / ICMP(),
    "icmpv6 checksum": ether() / network_header(6) / inet6.ICMPv6EchoRequest(cksum=1),
    "ping from a group": ether() / network_header(4, src="224.0.0.1") / ICMP(),
}


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_message_is_counted_and_not_answered(device, name):
    device.start(HOST)
    device.feed(MALFORMED[name])
    assert device.frames() == [] and device.counter("rx_malformed") == 1


def query(version, old, group=None):
    if version == 4:
        message = (IGMP(mrcode=20, gaddr=group or "0.0.0.0") if old else
                   IGMPv3(mrcode=20) / IGMPv3mq(gaddr=group or "0.0.0.0"))
        return (ether(dst="01:00:5e:00:00:01")
                / IP(src=PEER[4], dst="224.0.0.1", options=[IPOption_Router_Alert()]) / message)
    message = (inet6.ICMPv6MLQuery if old else inet6.ICMPv6MLQuery2)(mrd=2000, mladdr=group or "::")
    return (ether(dst="33:33:00:00:00:01") / IPv6(src="fe80::2", dst="ff02::1", hlim=1)
            / inet6.IPv6ExtHdrHopByHop(options=[inet6.RouterAlert()]) / message)


def reports(frames, group):
    """Where each report about the group went, and its record type, or else its message type."""
    found = []
    for frame in frames:
        if IP in frame:
            assert frame.ttl == 1 and IPOption_Router_Alert in frame and frame[IP].src == OURS[4]
            message = frame[IP].payload
        else:
            assert frame.hlim == 1 and inet6.RouterAlert in frame
            assert frame[IPv6].src == "fe80::ff:fe00:1"
            message = frame[IPv6].payload.payload
        if IGMPv3mr in frame or inet6.ICMPv6MLReport2 in frame:
            (record,) = message.records
            about, kind = record.maddr if IP in frame else record.dst, record.rtype
        else:
            about, kind = message.gaddr if IP in frame else message.mladdr, message.type
        if about == group:
            found.append((frame.payload.dst, kind))
    return found


@both_versions
def test_groups_are_reported(device, version):
    group, routers = GROUP[version], {4: "224.0.0.22", 6: "ff02::16"}[version]
    device.start(HOST)
    assert reports(device.greetings, "ff02::1:ff00:1") == [("ff02::16", 4)] * 2
    for qpn in (QPN, QPN + 1):
        device.qp(qpn=qpn, type=wire.UD)
        device.join(qpn=qpn, group=group)
    assert reports(device.frames(10 * SECOND), group) == [(routers, 4)] * 2
    for subject, expected in ((None, 1), (group, 1), (group[:-1] + "9", 0)):
        assert not device.feed(query(version, False, subject))
        assert reports(device.frames(2 * SECOND), group) == [(routers, 2)] * expected
    device.join(qpn=QPN, group=group, on=0)
    assert device.frames(SECOND) == []
    device.join(qpn=QPN + 1, group=group, on=0)
    assert reports(device.frames(SECOND), group) == [(routers, 3)]


@pytest.mark.parametrize("version, member, routers, done", [(4, 0x16, "224.0.0.2", 0x17),
                                                            (6, 131, "ff02::2", 132)])
def test_an_old_querier_gets_old_reports(device, version, member, routers, done):
    group = GROUP[version]
    device.start(HOST)
    device.qp(qpn=QPN, type=wire.UD)
    device.join(qpn=QPN, group=group)
    device.frames(2 * SECOND)
    device.feed(query(version, True))
    assert reports(device.frames(2 * SECOND), group) == [(group, member)]
    device.join(qpn=QPN, group=group, on=0)
    assert reports(device.frames(), group) == [(routers, done)]


@both_versions
def test_multicast_datagrams(device, version):
    device.start(HOST)
    device.qp(qpn=QPN, type=wire.UD)
    device.ah(to=GROUP[version])
    device.send(qpn=QPN, peer_qpn=0xffffff, length=4)
    frame = device.frame()
    assert (frame.dst, frame.payload.dst) == (GROUP_MAC[version], GROUP[version])
    device.completions()
    device.receive(qpn=QPN, length=100)
    datagram = roce(wire.UD_SEND, deth(), b"news", link=ether(dst=GROUP_MAC[version]),
                    ip=network_header(version, dst=GROUP[version]), dqpn=0xffffff)
    assert not device.feed(datagram)
    device.join(qpn=QPN, group=GROUP[version])
    assert device.feed(datagram)
    assert device.completions() == [("SUCCESS", QPN, 0, 44, 0)]
