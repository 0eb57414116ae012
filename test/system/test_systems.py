# SPDX-License-Identifier: BSD-3-Clause
"""rdmadev on other systems, each in a chroot: a clean Debian 12, Debian 13, and arm64."""

import re
import shutil

import pytest

from chroot import Debian
from testbed import ROOT, run

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("root")]


@pytest.fixture
def clean_debian(private_folder):
    yield Debian("bookworm", private_folder / "clean")
    shutil.rmtree(private_folder / "clean")


def assert_all_passed(process):
    assert re.fullmatch(r"[1-9]\d* passed, 0 failed, \d+ skipped", process.stdout.splitlines()[-1])


def test_the_two_commands_on_a_clean_debian_12(clean_debian):
    clean_debian.check_out()
    assert "Gbit/s" in clean_debian.run("./dev", "demo").stdout
    assert_all_passed(clean_debian.run("./dev", "test"))


def test_the_package_on_a_clean_debian_12(clean_debian):
    if 'VERSION_ID="12"' not in run(["cat", "/etc/os-release"]).stdout:
        pytest.skip("the package fits only the release that built it")
    shutil.copy(run([ROOT / "dev", "package"], timeout=3000).stdout.strip(),
                clean_debian.folder / "rdmadev.deb")
    clean_debian.install("/rdmadev.deb", "ibverbs-utils")
    assert "Gbit/s" in clean_debian.run("rdmadev-perf", "--seconds", 1, cwd="/").stdout
    assert "rdmadev0" in clean_debian.run("rdmadev-run", "ibv_devinfo", cwd="/").stdout


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_debian_13(compiler):
    debian = Debian.cached("trixie", "build")
    debian.check_out()
    debian.install("clang", "libcmocka-dev")
    debian.run("./dev", "build", "build.ninja")
    assert debian.run("pkg-config", "--modversion", "libdpdk").stdout.startswith("24.11")
    folder = f"build-{compiler}"
    debian.run("env", f"CC={compiler}", "config/configure", folder)
    debian.run("ninja", "-C", folder)
    debian.run("meson", "test", "-C", folder, "--no-suite", "slow", "--print-errorlogs")
    debian.run(f"{folder}/apps/rdmadev-perf", "--seconds", 1, "--verify")


def test_arm64():
    debian = Debian.cached("bookworm", "arm64")
    debian.check_out()
    debian.run("dpkg", "--add-architecture", "arm64")
    libraries = "pkgconf libc6-dev libdpdk-dev libibverbs-dev librdmacm-dev libcmocka-dev"
    debian.install("meson", "xz-utils", "gcc-aarch64-linux-gnu", "qemu-user",
                   *(f"{name}:arm64" for name in libraries.split()))
    debian.run("config/configure", "build-arm64", "--cross-file", "config/arm64.ini")
    debian.run("ninja", "-C", "build-arm64")
    icrc_tests = "build-arm64/test/test_roce"
    assert "icrc_kernel_pmull" in debian.run("aarch64-linux-gnu-nm", icrc_tests).stdout
    assert "cannot run" not in debian.run("qemu-aarch64", "-cpu", "max", icrc_tests).output
