# SPDX-License-Identifier: BSD-3-Clause
"""An installed rdmadev, used as someone without the checkout would use it."""

import os

from testbed import EAL, ROOT, run, unique_name

EXAMPLE = ROOT / "apps/examples/first_write.c"
GREETING = "192.0.2.2 now holds: Hello over RoCE"
TESTPMD = ["stdbuf", "-oL", "dpdk-testpmd", *EAL, "--file-prefix", unique_name(),
           "--lcores", "0@0,1@0", "-d", "librte_rdma_soft.so", "-d", "librte_net_rdma.so",
           "--vdev", "net_ring0", "--vdev", "rdma_soft0,port=net_ring0,ip=192.0.2.1/24",
           "--vdev", "net_rdma0,dev=rdma_soft0", "--", "--total-num-mbufs=4096", "--tx-first",
           "--stats-period=1", "--forward-mode=macswap", "--port-topology=loop"]
# More than the first burst: frames keep going round through the device and the ring.
TESTPMD_FORWARDS = r"statistics for port 1 .*\n +RX-packets: \d{4,}"


class Installation:
    """`root` holds the files under their usual paths, as after meson install --destdir."""

    def __init__(self, root):
        description = next(root.rglob("librdmadev.pc"))
        self.libdir = description.parents[1]
        self.prefix = next(root.rglob("include/rdmadev")).parents[1]
        for path in description.parent.glob("*.pc"):
            _, rest = path.read_text().split("\n", 1)
            path.write_text(f"prefix={self.prefix}\n{rest}")
        self.env = {"PKG_CONFIG_PATH": description.parent, "LD_LIBRARY_PATH": self.libdir,
                    "PATH": f"{self.prefix}/bin:{os.environ['PATH']}"}
        # Only what was built for /usr relies on the system to find its libraries.
        self.program_env = self.env if self.prefix == root / "usr" else {}

    def flags(self, *options):
        return run(["pkg-config", *options, "librdmadev"], env=self.env).stdout.split()
