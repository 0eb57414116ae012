# SPDX-License-Identifier: BSD-3-Clause
"""Under rdmadev-run, memory that goes away takes its keys with it."""

import pytest

from testbed import run
from verbs_programs import RUN


@pytest.mark.parametrize("group", ["unmapping", "unmapping-after-ucx"])
def test_memory_that_goes_away_under_a_region(built, tmp_path, group):
    result = run([RUN, "--fabric", tmp_path, built("test/verbs_user"), group], timeout=200)
    assert "PASSED" in result.output
    if "SKIPPED" in result.output:
        pytest.skip("UCX is not installed")
