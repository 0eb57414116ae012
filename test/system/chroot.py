# SPDX-License-Identifier: BSD-3-Clause
"""Debian systems made by debootstrap, for tests that need another release or a clean machine."""

import os
import shutil
from pathlib import Path

from testbed import ROOT, SHARED, run

# Its mounts and processes live in namespaces of their own, so they end with the command.
ENTER = """
set -e
system=$1 shared=$2 folder=$3 user=$4
shift 4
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
exec setpriv --reuid "$user" --regid "$user" --init-groups --pdeathsig keep --reset-env "$@"
"""


def mirror():
    """The archive that this machine uses, if it is Debian's."""
    for line in run(["apt-cache", "madison", "debian-archive-keyring"]).stdout.splitlines():
        address = line.split("|")[2].split()[0]
        if address.rstrip("/").endswith("/debian"):
            return [address]
    return []


class Debian:
    """A minimal system with git. One that is already in `folder` is used again.

    Commands run as root, with the shared data beside the checkout, until add_user() is called.
    """

    def __init__(self, suite, folder):
        self.folder = Path(folder)
        self.user = "root"
        self.checkout = "/src/rdmadev"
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

    def cmd(self, *command, cwd=None, user=None):
        return ["unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", ENTER, "sh",
                self.folder, SHARED.resolve(), cwd or self.checkout, user or self.user, *command]

    def run(self, *command, timeout=3600, **where_and_who):
        return run(self.cmd(*command, **where_and_who), timeout=timeout)

    def administer(self, *command):
        return self.run("env", "DEBIAN_FRONTEND=noninteractive", *command, cwd="/", user="root")

    def install(self, *packages):
        self.administer("apt-get", "-qq", "update")
        self.administer("apt-get", "-qq", "install", "-y", "--no-install-recommends", *packages)

    def add_user(self):
        """From here on, commands run as an ordinary user who has sudo and no shared data."""
        self.install("sudo")
        self.administer("useradd", "--create-home", "user")
        (self.folder / "etc/sudoers.d/user").write_text("user ALL=(ALL) NOPASSWD: ALL\n")
        self.user = "user"
        self.checkout = "/home/user/rdmadev"

    def check_out(self):
        """Puts the last commit in the checkout. Build folders of an earlier run stay."""
        run(["git", "-C", ROOT, "bundle", "create", "-q", self.folder / "src/bundle", "HEAD"])
        self.run("git", "init", "-q", self.checkout, cwd="/")
        self.run("git", "fetch", "-q", "/src/bundle", "HEAD")
        self.run("git", "reset", "-q", "--hard", "FETCH_HEAD")
