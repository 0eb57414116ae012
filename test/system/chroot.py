# SPDX-License-Identifier: BSD-3-Clause
"""Debian systems made by debootstrap, for tests that need another release or a clean machine."""

import os
import shutil
from pathlib import Path

from testbed import ROOT, SHARED, run

CHECKOUT = "/src/rdmadev"

# Its mounts and processes live in namespaces of their own, so they end with the command.
ENTER = """
set -e
system=$1 shared=$2 folder=$3
shift 3
mount --bind "$system" "$system"
cd "$system"
mount --rbind /dev dev
mount --rbind /sys sys
mount -t proc proc proc
mount -t tmpfs tmpfs run
[ ! -d "$shared" ] || mount --bind -o ro "$shared" src/shared
pivot_root . mnt
umount -l /mnt
cd "$folder"
exec env -i HOME=/root PATH=/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive "$@"
"""


def mirror():
    """The archive that this machine uses, if it is Debian's."""
    for line in run(["apt-cache", "madison", "debian-archive-keyring"]).stdout.splitlines():
        address = line.split("|")[2].split()[0]
        if address.rstrip("/").endswith("/debian"):
            return [address]
    return []


class Debian:
    """A minimal system with git. One that is already in `folder` is used again."""

    def __init__(self, suite, folder):
        self.folder = Path(folder)
        if not (self.folder / "src/shared").exists():
            shutil.rmtree(self.folder, ignore_errors=True)
            self.folder.mkdir(parents=True)
            run(["debootstrap", "--variant=minbase", suite, self.folder, *mirror()], timeout=1800)
            # Installing a package must not start its daemon.
            policy = self.folder / "usr/sbin/policy-rc.d"
            policy.write_text("#!/bin/sh\nexit 101\n")
            policy.chmod(0o755)
            (self.folder / "etc/dpkg/dpkg.cfg.d/unsafe-io").write_text("force-unsafe-io\n")
            (self.folder / "src/shared").mkdir(parents=True)
        for name in ("hosts", "resolv.conf"):
            shutil.copy(f"/etc/{name}", self.folder / "etc")
        self.install("git")

    @classmethod
    def cached(cls, suite, purpose):
        cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
        return cls(suite, cache / "rdmadev" / f"{suite}-{purpose}")

    def cmd(self, *command, cwd=CHECKOUT):
        return ["unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", ENTER, "sh",
                self.folder, SHARED.resolve(), cwd, *command]

    def run(self, *command, cwd=CHECKOUT, timeout=3600, check=True):
        return run(self.cmd(*command, cwd=cwd), timeout=timeout, check=check)

    def install(self, *packages):
        self.run("apt-get", "-qq", "update", cwd="/")
        self.run("apt-get", "-qq", "install", "-y", "--no-install-recommends", *packages, cwd="/")

    def check_out(self):
        """Puts the last commit in CHECKOUT. Build folders of an earlier run stay."""
        checkout = f"{self.folder}{CHECKOUT}"
        run(["git", "init", "-q", checkout])
        run(["git", "-C", checkout, "fetch", "-q", ROOT, "HEAD"])
        run(["git", "-C", checkout, "reset", "-q", "--hard", "FETCH_HEAD"])
