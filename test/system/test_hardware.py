# SPDX-License-Identifier: BSD-3-Clause
"""rdma_verbs on Linux's rxe and siw, and both hardware drivers on the stand-in card."""

import json
import re

import pytest

from testbed import run

GUEST_EAL = ["--no-huge", "-m", "128", "--no-pci", "--no-shconf", "--lcores", "0@0,1@0"]
ALL_OPERATIONS = "write,read,send,fadd,cswap"

# The tests of test/verbs that a device fails by a fault of its own, which a newer kernel may mend.
RXE_FAULTS = {
    "bad_local_access": "a bad local key completes with LOC_QP_OP_ERR",
    "error_state_flushes": "a receive posted in the error state is never flushed",
    "window_of_type_1": "a request is checked against the region's bounds, not the window's",
    "window_of_type_2": "SEND with invalidate sets the wrong completion flag",
}
SIW_FAULTS = {
    "error_state_flushes": "a send posted in the error state is never flushed",
    "cq_notification": "a solicited SEND does not wake a CQ that waits for one",
}
MLX4_GAPS = {
    "cq_resize_keeps_completions": "rdma_mlx4 cannot grow a CQ",
}


def verbs_on(guest):
    return f"rdma_verbs0,ibdev={guest.device}"


def on_card(built, driver):
    return {"LD_PRELOAD": built("test/hw/libcard.so"),
            "RDMADEV_TEST_DEVICE": f"{driver},ibdev=mlx4_0"}


def check_outcomes(process, known, at_least):
    def named(outcome):
        return set(re.findall(rf"^\[ +{outcome} +\] ([a-z]\w+)$", process.output, re.MULTILINE))

    assert "test(s) run" in process.output and "card fault" not in process.output, str(process)
    assert named("FAILED") <= set(known), process.output
    assert len(named("OK")) >= at_least, process.output


def check_rows(process, operations):
    rows = [json.loads(line) for line in process.stdout.splitlines() if line.startswith("{")]
    assert {row["op"] for row in rows} == set(operations.split(",")), str(process)
    assert all(row["verified"] for row in rows), str(process)


def verbs_tests(built, guest):
    return guest.run("env", f"RDMADEV_TEST_DEVICE={verbs_on(guest)}",
                     f"RDMADEV_TEST_ADDRESS={guest.ip}", built("test/test_verbs"),
                     timeout=900, check=False)


@pytest.mark.limit(1200)
def test_verbs_on_rxe(built, rxe):
    check_outcomes(verbs_tests(built, rxe), RXE_FAULTS, at_least=30)


@pytest.mark.slow
def test_verbs_on_siw(built, siw):
    check_outcomes(verbs_tests(built, siw), SIW_FAULTS, at_least=9)


def test_verbs_on_mlx4_rings(built):
    process = run([built("test/test_verbs")], env=on_card(built, "rdma_mlx4_0"), timeout=280,
                  check=False)
    check_outcomes(process, MLX4_GAPS, at_least=27)


@pytest.mark.parametrize("driver", ["rdma_verbs0", "rdma_mlx4_0"])
def test_perf_loops_through_the_stand_in(built, driver):
    env = on_card(built, driver)
    process = run([built("apps/rdmadev-perf"), "--device", env["RDMADEV_TEST_DEVICE"], "--op",
                   ALL_OPERATIONS, "--size", "64,5000", "--inline", "64", "--iters", "200",
                   "--verify", "--json"], env=env, timeout=200)
    check_rows(process, ALL_OPERATIONS)
    assert "card fault" not in process.output


def perf_in(built, guest, *options):
    return guest.cmd(built("apps/rdmadev-perf"), *GUEST_EAL, "--", "--device", verbs_on(guest),
                     *options, timeout=240)


def perf_outside(built, guest, *options):
    return guest.netns.cmd(
        built("apps/rdmadev-perf"), "--no-huge", "-m", "256", "--no-pci", "--no-shconf", "--vdev",
        "net_af_packet0,iface=host0,framesz=4608,blocksz=36864", "--", "--device",
        "rdma_soft0,port=net_af_packet0,ip=192.0.2.77/24,mtu=4200", *options)


def client_options(address, operations):
    return ["--connect", address, "--op", operations, "--size", "9000", "--depth", "4", "--burst",
            "2", "--iters", "20", "--verify", "--json"]


@pytest.mark.parametrize("server", ["soft", pytest.param("verbs", marks=pytest.mark.slow)])
def test_verbs_against_the_software_hca(built, spawn, rxe, server):
    if server == "soft":
        serve, call, address = perf_outside, perf_in, "192.0.2.77"
    else:
        serve, call, address = perf_in, perf_outside, rxe.ip
    listener = spawn(serve(built, rxe, "--listen"))
    listener.wait_for("(?i)listening|waiting", timeout=120)
    client = run(call(built, rxe, *client_options(address, ALL_OPERATIONS)), timeout=260)
    check_rows(client, ALL_OPERATIONS)
    listener.wait()


@pytest.mark.slow
def test_perf_loops_through_rxe(built, rxe):
    options = ["--op", ALL_OPERATIONS, "--size", "5000", "--iters", "50", "--verify", "--json"]
    check_rows(run(perf_in(built, rxe, *options), timeout=260), ALL_OPERATIONS)


@pytest.mark.slow
def test_perf_between_two_iwarp_devices(built, spawn, siw, second_siw):
    listener = spawn(perf_in(built, siw, "--listen"))
    listener.wait_for("(?i)listening|waiting", timeout=120)
    client = run(perf_in(built, second_siw, *client_options(siw.ip, "write,read,send")),
                 timeout=260)
    check_rows(client, "write,read,send")
    listener.wait()


def test_kernel_events_and_connection_manager(built, rxe, cleanup):
    cleanup.callback(rxe.run, "sh", "-c",
                     "ip link set lo up; ip link set eth0 up; "
                     "rdma link show rxe0/1 || rdma link add rxe0 type rxe netdev eth0")
    process = rxe.run("env", f"RDMADEV_TEST_DEVICE={verbs_on(rxe)}", built("test/hw_kernel"),
                      rxe.device, timeout=280, check=False)
    check_outcomes(process, {}, at_least=5)


def callgrind(built):
    """A script that prints the loops of hw_count, and then the instructions of each."""
    return ("cd $(mktemp -d) && valgrind -q --tool=callgrind --collect-atstart=no "
            "'--toggle-collect=counted_*' --dump-after=end_of_loop --callgrind-out-file=out "
            f"{built('test/hw_count')} && grep -h ^totals: $(ls -v out.*); rm -r $PWD")


def instructions_per_message(process):
    loops = re.findall(r"^(\S+) (bare|burst) (\d+)$", process.stdout, re.MULTILINE)
    totals = re.findall(r"^totals: (\d+)$", process.stdout, re.MULTILINE)
    assert len(loops) == len(totals) > 0, str(process)
    counts = {(name, kind): int(total) / int(n) for (name, kind, n), total in zip(loops, totals)}
    for (name, kind), count in counts.items():
        print(f"{name} {kind}: {count:.1f} instructions per message")
    return counts


def check_overhead(counts):
    with open("/proc/cpuinfo", encoding="ascii") as cpu:
        if "avx2" not in cpu.read():
            pytest.skip("the bound is for the AVX2 forms")
    for name in {name for name, _ in counts}:
        assert counts[name, "burst"] <= 1.15 * counts[name, "bare"], counts


@pytest.mark.slow
def test_instructions_on_the_stand_in(built):
    verbs, rings = (
        instructions_per_message(run(["sh", "-c", callgrind(built)], env=on_card(built, driver),
                                     timeout=900))
        for driver in ("rdma_verbs0", "rdma_mlx4_0"))
    check_overhead(verbs)
    assert all(count < verbs[name, "bare"] for (name, _), count in rings.items()), rings


@pytest.mark.slow
def test_instructions_on_rxe(built, rxe):
    check_overhead(instructions_per_message(rxe.run(
        "env", f"RDMADEV_TEST_DEVICE={verbs_on(rxe)}", "sh", "-c", callgrind(built), timeout=1800)))
