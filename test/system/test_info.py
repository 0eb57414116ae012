# SPDX-License-Identifier: BSD-3-Clause
"""rdmadev-info, and the telemetry and trace points behind it."""

import json
import os
import select
import signal
import socket
import tempfile
import threading
from pathlib import Path

import pytest

from testbed import EAL, free_port, run, wait_until
from verbs_programs import wait_for_tcp

EMBEDDED = "link=embedded,mac=02:00:00:00:00:07,mtu=1500"
ODD_NAME = 'rdma_soft"7\\é'


@pytest.fixture
def info(built):
    return built("apps/rdmadev-info")


@pytest.fixture
def runtime():
    """A folder for telemetry sockets; pytest's own is too long for a socket's name."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def test_describes_tables_and_limits(info):
    device = f"{ODD_NAME},{EMBEDDED},ip=192.0.2.7/25@100,ip=2001:db8::7/48,pkey=0x5"
    [described] = json.loads(run([info, "--dev", device, "--json"]).stdout)["devices"]
    [port] = described["ports"]
    assert (described["name"], described["driver"]) == (ODD_NAME, "rdma_soft")
    assert "XRC" in described["device_cap_flags"] and described["max_inline_data"] >= 236
    assert (port["state"], port["active_mtu"]) == ("ACTIVE", 1024)
    assert port["mac"] == "02:00:00:00:00:07"
    assert port["gids"][:2] == [
        {"index": 0, "gid": "192.0.2.7", "type": "RoCE v2", "prefix_len": 25, "vlan_id": 100},
        {"index": 1, "gid": "2001:db8::7", "type": "RoCE v2", "prefix_len": 48}]
    assert port["pkeys"] == [{"index": 0, "pkey": 0xffff}, {"index": 1, "pkey": 5}]

    text = run([info, "--dev", device]).stdout
    assert "192.0.2.7/25, RoCE v2, VLAN 100" in text and "0x0005, limited member" in text


def test_vdev_that_fails_is_an_error(info, sdk):
    good = ["--vdev", "net_ring0", "--vdev", "rdma_soft0,port=net_ring0,ip=192.0.2.1/24"]
    result = run([info, *EAL, *good, "--vdev", "rdma_soft1,port=none", "--", "--json"], check=False)
    assert result.returncode == 1 and "cannot make rdma_soft1" in result.stderr
    assert [device["name"] for device in json.loads(result.stdout)["devices"]] == ["rdma_soft0"]


@pytest.mark.parametrize("arguments, status, message", [
    (["--count", "1"], 2, "need --watch"),
    (["--watch", "--interval", "0"], 2, "--interval"),
    (["--watch", "--dev", "rdma_soft0"], 2, "no --dev"),
    (["stray"], 2, "stray"),
    (["--dev", "rdma_other0"], 1, "rdma_soft"),
    (["--watch"], 1, "found no process"),
])
def test_refusals(info, runtime, arguments, status, message):
    result = run([info, *arguments], check=False, env={"RUNTIME_DIRECTORY": runtime})
    assert result.returncode == status and message in result.stderr


def test_trace_points(info, tmp_path):
    run([info, *EAL, "--trace=lib.rdmadev", f"--trace-dir={tmp_path}", "--",
         "--dev", f"rdma_soft0,{EMBEDDED},ip=192.0.2.7"])
    [metadata] = tmp_path.glob("*/metadata")
    assert 'name = "lib.rdmadev.modify_qp"' in metadata.read_text()
    recorded = b"".join(path.read_bytes() for path in tmp_path.glob("*/channel*"))
    assert 0 <= recorded.find(b"register") < recorded.find(b"start") < recorded.find(b"close")


class Telemetry:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.settimeout(60)
        self.socket.connect(str(path))
        self.socket.recv(65536)

    def ask(self, request):
        self.socket.send(request.encode())
        return json.loads(self.socket.recv(65536))[request.split(",")[0]]


def test_watches_a_running_process(info, built, spawn, runtime, cleanup):
    environment = {"RUNTIME_DIRECTORY": runtime}
    perf = spawn([built("apps/rdmadev-perf"), "--op", "write", "--size", "4k", "--qps", "2",
                  "--loss", "1%", "--seconds", "100", "--json"], env=environment)
    [path] = wait_until(lambda: list(runtime.glob("dpdk/*/dpdk_telemetry.v2")), "the socket")
    wait_until(lambda: run([info, "--watch", "--count", "1", "--interval", "0.01"], check=False,
                           env=environment).returncode == 0, "the process to answer")
    client = Telemetry(path)
    cleanup.callback(client.socket.close)
    wait_until(lambda: len(client.ask("/rdmadev/list")) == 2, "both devices")
    wait_until(lambda: client.ask("/rdmadev/stats,0")["sent_pkts"] > 1000, "traffic")

    name = client.ask("/rdmadev/info,0")["name"]
    numbers = client.ask(f"/rdmadev/qp,{name}")
    assert client.ask("/rdmadev/qp,0,from,1") == numbers[1:]
    qps = [client.ask(f"/rdmadev/qp,0,{number:#x}") for number in numbers]
    assert sum(qp["type"] == "RC" and qp["state"] == "RTS" for qp in qps) >= 2
    assert sum(qp["sent_pkts"] for qp in qps) > 100
    assert client.ask("/rdmadev/stats,0,engine,0")["tx_frames"] > 100
    for wrong in ("info", "info,9", "info,0,1", "stats,0,engine,9", "stats,0,x,0", "qp,0,0"):
        assert client.ask(f"/rdmadev/{wrong}") is None

    watch = spawn([info, "--watch", "--pid", perf.pid, "--interval", "0.1", "--json"],
                  env=environment)
    watch.wait_for(r'"tx_gbit_per_s":(?!0,).*"retransmits":.*\n')
    perf.stop()
    reports = [json.loads(line) for line in watch.wait().stdout.splitlines()]
    sender = max(reports, key=lambda report: report["tx_gbit_per_s"])
    bits_per_packet = 1000 * sender["tx_gbit_per_s"] / sender["tx_mpkt_per_s"]
    assert bits_per_packet == pytest.approx(8 * 4096, 0.1)
    assert "has ended" in watch.stderr


def ask_stock_client(environment, *requests):
    client = run(["sh", "-c", 'printf "%s\\n" "$@" | dpdk-telemetry.py', "sh", *requests],
                 env=environment)
    return [next(iter(json.loads(line).values())) for line in client.stdout.splitlines()]


def count_inheritable_descriptors(process):
    lines = run(["grep", "-rhs", "^flags:", f"/proc/{process.pid}/fdinfo"], check=False).stdout
    return sum(not int(line.split()[1], 8) & os.O_CLOEXEC for line in lines.splitlines())


def test_stock_client_and_watch_see_a_verbs_program(info, built, spawn, runtime):
    environment = {"RUNTIME_DIRECTORY": runtime}
    port = free_port()
    command = [built("apps/rdmadev-run"), "--fabric", runtime / "fabric", "--telemetry",
               "ibv_rc_pingpong", "-g", 1, "-e", "-n", 10**9, "-p", port]
    server = spawn(command, env=environment)
    wait_for_tcp(server, port)
    # The standard streams and the program's own listener, but not the telemetry socket.
    assert count_inheritable_descriptors(server) == 4
    client = spawn([*command, "localhost"], env=environment)
    wait_until(lambda: ask_stock_client(environment, "/rdmadev/stats,0")[0]["sent_pkts"] > 10,
               "traffic")

    devices, device, numbers, usage = ask_stock_client(
        environment, "/rdmadev/list", "/rdmadev/info,0", "/rdmadev/qp,0", "/help,/rdmadev/qp")
    assert (devices, device["driver"]) == ([0], "rdma_soft")
    assert "QP" in usage["/rdmadev/qp"]
    qps = ask_stock_client(environment, *(f"/rdmadev/qp,0,{number}" for number in numbers))
    [qp] = [qp for qp in qps if qp["type"] == "RC"]
    assert qp["state"] == "RTS" and qp["sent_pkts"] > 0

    for process in (server, client):
        watch = spawn([info, "--watch", "--pid", process.pid, "--interval", "0.1", "--json"],
                      env=environment)
        watch.wait_for(r'"tx_mpkt_per_s":(?!0,)')


def serve_counters(listener):
    """Stands in for a process whose counters grow by fixed steps, and are then reset."""
    samples = iter([(1000, 7), (3000, 10), (500, 10)])
    connection, _ = listener.accept()
    with connection:
        connection.send(b'{"version":"test","pid":77,"max_output_len":16384}')
        while request := connection.recv(1024).decode():
            command, parameter = request.split(",")
            if command == "/rdmadev/list":
                value = [5] if parameter == "0" else []
            elif command == "/rdmadev/info":
                value = {"name": ODD_NAME + ",}", "numa_node": -1, "qps": 3}
            else:
                packets, errors = next(samples)
                value = {"sent_pkts": packets, "rx_icrc_errors": errors, "retransmits": 1}
            connection.send(json.dumps({command: value}, separators=(",", ":"),
                                       ensure_ascii=False).encode())


def test_watch_reports_differences(info, runtime):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(runtime / "socket"))
        listener.listen()
        threading.Thread(target=serve_counters, args=[listener], daemon=True).start()
        result = run([info, "--watch", "--socket", runtime / "socket", "--count", "2",
                      "--interval", "0.02", "--json"])
    reports = [json.loads(line) for line in result.stdout.splitlines()]
    assert [report["errors"] for report in reports] == [{"rx_icrc_errors": 3}, {}]
    for report, packets in zip(reports, (2000, 500)):
        assert (report["device"], report["qps"]) == (ODD_NAME + ",}", 3)
        assert report["tx_mpkt_per_s"] * report["seconds"] == pytest.approx(packets / 1e6, 1e-3)
        assert report["rx_gbit_per_s"] is None


def test_watch_survives_being_suspended(info, runtime, spawn):
    def wait_for_state(letter):
        status = Path(f"/proc/{watch.pid}/status")
        wait_until(lambda: f"State:\t{letter}" in status.read_text(), f"state {letter}")

    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(runtime / "socket"))
        listener.listen()
        watch = spawn([info, "--watch", "--socket", runtime / "socket", "--count", "1",
                       "--interval", "0.02"])
        # It has connected, and sleeps until it is greeted.
        assert select.select([listener], [], [], 60)[0]
        wait_for_state("S")
        watch.popen.send_signal(signal.SIGSTOP)
        wait_for_state("T")
        watch.popen.send_signal(signal.SIGCONT)
        serve_counters(listener)
    assert ODD_NAME in watch.wait().stdout
