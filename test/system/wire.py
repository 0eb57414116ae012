# SPDX-License-Identifier: BSD-3-Clause
"""A software HCA on a virtual clock (test/port/puppet.c), and RoCE frames made with scapy."""

import ipaddress
import os
import struct
import subprocess
import zlib
from collections import namedtuple

import pytest
from scapy.contrib.roce import BTH, GRH
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Dot1Q, Ether
from scapy.packet import Raw

MS = 1_000_000
SECOND = 1000 * MS
OUR_MAC, PEER_MAC = "02:00:00:00:00:01", "02:00:00:00:00:02"
OURS = {4: "192.0.2.1", 6: "2001:db8::1"}
PEER = {4: "192.0.2.2", 6: "2001:db8::2"}
QPN, PEER_QPN = 0x4711, 0x815
IOVA, RKEY, QKEY = 0x100000, 0x1234500, 0x11223344
RC, UC, UD = 2, 3, 4
WRITE, WRITE_IMM, SEND, SEND_IMM, READ, COMPARE_SWAP, FETCH_ADD = range(7)

# Opcodes on the wire.
SEND_FIRST, SEND_MIDDLE, SEND_LAST, SEND_ONLY = 0, 1, 2, 4
WRITE_FIRST, WRITE_MIDDLE, WRITE_LAST, WRITE_LAST_IMM, WRITE_ONLY, WRITE_ONLY_IMM = range(6, 12)
READ_REQUEST, READ_RESPONSE_ONLY, ACK, FETCH_ADD_REQUEST = 0x0c, 0x10, 0x11, 0x14
UC_SERVICE, UD_SEND = 0x20, 0x64

Completion = namedtuple("Completion", "status qpn offset length immediate")


def pattern(length, seed=0):
    return bytes((7 * i + i // 251 + seed) % 255 + 1 for i in range(length))


def reth(offset, length, rkey=RKEY):
    return struct.pack("!QII", IOVA + offset, rkey, length)


def aeth(syndrome=0x1f, msn=0):
    return struct.pack("!I", syndrome << 24 | msn)


def deth(qkey=QKEY):
    return struct.pack("!II", qkey, PEER_QPN)


def icrc_after_grh(packet, has_udp):
    """scapy knows the ICRC over IPv4 only. `packet` starts at the GRH or IPv6 header."""
    masked = bytearray(packet)
    masked[0] |= 0x0f
    masked[1:4] = b"\xff" * 3
    masked[7] = 0xff
    if has_udp:
        masked[46:48] = b"\xff\xff"
    masked[(48 if has_udp else 40) + 4] = 0xff
    return struct.pack("<I", zlib.crc32(b"\xff" * 8 + masked))


def ether(vlan=None, src=PEER_MAC, dst=OUR_MAC):
    return Ether(src=src, dst=dst) if vlan is None else Ether(src=src, dst=dst) / Dot1Q(vlan=vlan)


def roce(opcode, headers=b"", payload=b"", link=None, ip=None, udp=None, **bth):
    """The bytes of a frame from the peer. `ip` is an IP, IPv6 or GRH layer."""
    link = link or ether()
    ip = ip or IP(src=PEER[4], dst=OURS[4], flags="DF")
    pad = -len(payload) % 4
    bth = {"dqpn": QPN, "padcount": pad, "ackreq": 1, **bth}
    body = Raw(headers + payload + bytes(pad))
    if not isinstance(ip, GRH):
        ip = ip / (udp or UDP(sport=0xc123, dport=4791, chksum=0))
    if isinstance(ip, IP):
        return bytes(link / ip / BTH(opcode=opcode, **bth) / body)
    if isinstance(ip, GRH):
        ip.paylen = 12 + len(body) + 4
        link.lastlayer().type = 0x8915
    frame = bytes(link / ip / BTH(opcode=opcode, icrc=0, **bth) / body)[:-4]
    return frame + icrc_after_grh(frame[len(link):], isinstance(ip, IPv6))


def gid_number(address):
    return int(ipaddress.IPv6Address(address))


def gid_text(number):
    return str(ipaddress.IPv6Address(number))


def network_header(version, **fields):
    """From the peer to us. Version 1 is RoCE v1, with the IPv6 addresses as its GIDs."""
    if version == 1:
        return GRH(sgid=gid_number(PEER[6]), dgid=gid_number(OURS[6]), nexthdr=0x1b, **fields)
    return (IP if version == 4 else IPv6)(**{"src": PEER[version], "dst": OURS[version], **fields})


def dissect(data):
    """A frame of ours as scapy sees it. Its checksums and its ICRC must be right."""
    frame = Ether(data)
    start = 18 if Dot1Q in frame else 14
    if data[start - 2:start] == b"\x89\x15":
        frame = Ether(data[:12] + data[start - 2:]) if Dot1Q in frame else frame
        assert frame[GRH].paylen == len(data) - start - 40
        assert data[-4:] == icrc_after_grh(data[start:-4], has_udp=False)
    elif BTH in frame and IPv6 in frame:
        assert frame[IPv6].plen == frame[UDP].len == len(data) - start - 40
        assert data[-4:] == icrc_after_grh(data[start:-4], has_udp=True)
    else:
        again = Ether(data)
        for layer in again.iterpayloads():
            for field in ("chksum", "cksum", "icrc"):
                if field in layer.fields and not isinstance(layer, UDP):
                    delattr(layer, field)
        assert bytes(again) == data
    return frame


def body(frame):
    """What follows the BTH, with the pad."""
    return bytes(frame[BTH].payload)


class Puppet:
    """puppet.COMMAND(key=value) runs a command and gives its result; see test/port/puppet.c."""

    def __init__(self, program):
        self._process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                         text=True, env={**os.environ, "RDMADEV_TEST_LOG": "1"})
        self.is_open = False
        self.forget()

    def forget(self):
        self._frames, self._completions, self._counters = [], [], {}
        self._data = b""

    def quit(self):
        self._process.stdin.close()
        assert self._process.wait(60) == 0

    def attempt(self, command, **arguments):
        """The command's result, which may be a negative errno."""
        words = (f"{key}={value.hex() if isinstance(value, bytes) else value}"
                 for key, value in arguments.items())
        print(command, *words, file=self._process.stdin, flush=True)
        while True:
            kind, *values = self._process.stdout.readline().split() or ["died"]
            assert kind != "died"
            if kind == "end":
                return int(values[0])
            if kind == "frame":
                self._frames.append((int(values[0]), bytes.fromhex(values[1])))
            elif kind == "wc":
                self._completions.append(Completion(values[0], *map(int, values[1:])))
            elif kind == "counter":
                self._counters[values[0]] = int(values[1])
            elif kind == "data":
                self._data = bytes.fromhex(values[1])

    def __getattr__(self, command):
        def obey(**arguments):
            result = self.attempt(command, **arguments)
            assert result >= 0, f"{command} {arguments}: {os.strerror(-result)}"
            return result
        return obey

    def start(self, arguments, **region):
        """A new device, which has already sent what it says unasked."""
        self.finish()
        self.open(device=f"rdma_soft0,embedded=1,mac={OUR_MAC},{arguments}", **region)
        self.is_open = True
        self.greetings = self.frames(2 * SECOND)

    def finish(self):
        if self.is_open:
            self.is_open = False
            assert self.close() == 0, "the device kept mbufs of ours"
        self.forget()

    def feed(self, frame, **options):
        """Whether the device took it."""
        return self.input(data=bytes(frame), **options) == 0

    def raw_frames(self, ns=0):
        """The times and bytes of the frames sent since the last call, and in the next `ns`."""
        self.run(ns=ns)
        frames, self._frames = self._frames, []
        return frames

    def frames(self, ns=0):
        return [dissect(data) for _, data in self.raw_frames(ns)]

    def frame(self, ns=0):
        frames = self.frames(ns)
        assert len(frames) == 1, frames
        return frames[0]

    def completions(self):
        self.run()
        completions, self._completions = self._completions, []
        return completions

    def memory(self, offset, length):
        self.read(offset=offset, length=length)
        return self._data

    def counter(self, name):
        self.counters()
        return self._counters[name]

    def next_hop(self, address, **path):
        """The MAC that frames for the address go to, or a negative errno."""
        return self.attempt("resolve", to=address, **path) or self._data.hex(":")


@pytest.fixture(scope="module")
def puppet_process(built):
    process = Puppet(built("test/port_puppet"))
    yield process
    process.quit()


@pytest.fixture(name="device")
def puppet(puppet_process):
    yield puppet_process
    puppet_process.finish()
