# SPDX-License-Identifier: BSD-3-Clause
"""An installed rdmadev, used as someone without the checkout would use it."""

import os

from testbed import run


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
