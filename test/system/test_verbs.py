# SPDX-License-Identifier: BSD-3-Clause
"""Further runs of the driver-independent verbs tests."""

import pytest

from testbed import run


def test_with_several_engines(built):
    run([built("test/test_verbs")], timeout=240, env={"RDMADEV_TEST_OPTIONS": ",queues=3"})


@pytest.mark.slow
def test_the_longest_messages_and_the_most_objects(built):
    result = run([built("test/test_verbs"), "--slow"], timeout=240)
    assert "[  PASSED  ] 2 test(s)." in result.output
