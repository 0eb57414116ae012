# SPDX-License-Identifier: BSD-3-Clause
"""The long cases of the driver-independent verbs tests."""

import pytest

from testbed import run


@pytest.mark.slow
def test_messages_of_two_gib(built):
    result = run([built("test/test_verbs"), "--slow"], timeout=240)
    assert "[  PASSED  ] 1 test(s)." in result.output
