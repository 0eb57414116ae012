# SPDX-License-Identifier: BSD-3-Clause
"""The test runner must count truly: nothing that went wrong may look like a pass."""

import sys

import pytest

from testbed import ROOT, run

sys.path.insert(0, str(ROOT / "test/runner"))
import main as runner  # noqa: E402
from results import Outcome, Result, parse_pytest, summarize  # noqa: E402

PROGRAM = r"""
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>
#include <cmocka.h>
static void passes(void **state) {}
static void second(void **state) { SECOND; }
static int set_up(void **state) { return SET_UP; }
int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(passes), cmocka_unit_test(second)};
    return cmocka_run_group_tests(tests, set_up, NULL) + STATUS;
}
"""


@pytest.mark.parametrize("second, set_up, status, closing_line", [
    ("", 0, 0, "2 passed, 0 failed, 0 skipped"),
    ("fail()", 0, 0, "1 passed, 1 failed, 0 skipped"),
    ("skip()", 0, 0, "1 passed, 0 failed, 1 skipped"),
    ("abort()", 0, 0, "1 passed, 1 failed, 0 skipped"),
    ("exit(0)", 0, 0, "1 passed, 1 failed, 0 skipped"),
    ("pause()", 0, 0, "1 passed, 1 failed, 0 skipped"),
    ('print_message("skip: needs root\\n"); skip()', 0, 0, "1 passed, 1 failed, 0 skipped"),
    ("", -1, 0, "0 passed, 1 failed, 0 skipped"),
    ("", 0, 1, "2 passed, 1 failed, 0 skipped"),
])
def test_cmocka_cases_are_counted(tmp_path, second, set_up, status, closing_line):
    (tmp_path / "sample.c").write_text(PROGRAM)
    run(["cc", "sample.c", "-o", "sample", "-lcmocka", f"-DSECOND={second}", f"-DSET_UP={set_up}",
         f"-DSTATUS={status}"], cwd=tmp_path)
    program = runner.Program("sample", [tmp_path / "sample"], set(), 3 if "pause" in second else 60)
    report, success = summarize(runner.run_program(program, runner.PLAIN), in_ci=True)
    assert report.splitlines()[-1] == closing_line
    assert success == (" 0 failed" in closing_line)


def test_a_case_counts_once_and_fails_if_any_build_fails():
    results = [Result("a", Outcome.PASSED), Result("a", Outcome.FAILED, "leak"),
               Result("b", Outcome.PASSED), Result("b", Outcome.PASSED),
               Result("c", Outcome.SKIPPED, "needs root")]
    assert summarize(results, in_ci=False) == (
        "SKIPPED c: needs root\nFAILED a: leak\n1 passed, 1 failed, 1 skipped", False)


def test_a_crash_of_pytest_or_an_empty_run_fails(tmp_path):
    assert not summarize(parse_pytest(tmp_path / "no-report.xml", -11), in_ci=False)[1]
    assert not summarize([], in_ci=False)[1]
