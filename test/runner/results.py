# SPDX-License-Identifier: BSD-3-Clause
"""Turns the output of cmocka and pytest into one result for each test case."""

import re
from collections import Counter
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from xml.etree import ElementTree


class Outcome(IntEnum):
    """A case that runs in several builds keeps its highest outcome."""

    SKIPPED = 0
    PASSED = 1
    FAILED = 2


@dataclass
class Result:
    name: str
    outcome: Outcome
    reason: str = ""


CMOCKA_MARK = re.compile(r"\[ +(RUN|OK|FAILED|SKIPPED|ERROR) +\] (.*)|\[=+\] (.*)")
CMOCKA_OUTCOMES = {"OK": Outcome.PASSED, "FAILED": Outcome.FAILED, "ERROR": Outcome.FAILED,
                   "SKIPPED": Outcome.SKIPPED}
# CI is root and has the shared data, so there a skip for these reasons hides a broken set-up.
EXCUSE_OUTSIDE_CI = re.compile(r"\broot\b|\.\./shared|shared data|RDMADEV_SHARED")


def parse_cmocka(program: str, output: str, failure: str) -> list[Result]:
    """`failure` says how the program ended, and is empty if it ended well."""
    results: list[Result] = []
    seen: Counter[str] = Counter()
    running, reason, announced = "", "", 0

    def finish(outcome: Outcome, why: str) -> None:
        seen[running] += 1
        repeat = f"#{seen[running]}" if seen[running] > 1 else ""
        results.append(Result(f"{program}::{running}{repeat}", outcome, why))

    for line in output.splitlines():
        mark = CMOCKA_MARK.search(line)
        if not mark:
            reason = line.partition("skip: ")[2] or reason
        elif mark[3]:
            announced += sum(map(int, re.findall(r"Running (\d+) test", mark[3])))
        elif mark[1] == "RUN":
            running, reason = mark[2], ""
        elif running and mark[2] == running:
            finish(CMOCKA_OUTCOMES[mark[1]], reason)
            running = ""

    if running:
        finish(Outcome.FAILED, failure or "the program ended inside this case")
    if not any(result.outcome == Outcome.FAILED for result in results):
        if not failure and (not results or len(results) < announced):
            failure = f"ran {len(results)} of {announced} cases"
        if failure:
            results.append(Result(program, Outcome.FAILED, failure))
    return results


def parse_fuzzer(program: str, output: str, failure: str) -> list[Result]:
    if not failure and not re.search(r"^Done [1-9]\d* runs", output, re.MULTILINE):
        failure = "tried no input"
    return [Result(program, Outcome.FAILED if failure else Outcome.PASSED, failure)]


def parse_pytest(report: Path, status: int) -> list[Result]:
    results = []
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
        name = f"{case.get('classname', '').split('.')[-1]}::{case.get('name')}"
        problems = [*case.findall("failure"), *case.findall("error")]
        skip = case.find("skipped")
        if problems:
            message = problems[0].get("message", "").partition("\n")[0]
            results.append(Result(name, Outcome.FAILED, message[:200]))
        elif skip is not None:
            results.append(Result(name, Outcome.SKIPPED, skip.get("message", "")))
        else:
            results.append(Result(name, Outcome.PASSED))
    none_selected = 5
    if status not in (0, none_selected) and all(r.outcome != Outcome.FAILED for r in results):
        results.append(Result("pytest", Outcome.FAILED, f"exit status {status}"))
    return results


def summarize(results: list[Result], in_ci: bool) -> tuple[str, bool]:
    """Returns the closing report, and whether the run succeeded."""
    cases: dict[str, Result] = {}
    for result in results:
        if in_ci and result.outcome == Outcome.SKIPPED and EXCUSE_OUTSIDE_CI.search(result.reason):
            result = Result(result.name, Outcome.FAILED, f"skipped in CI: {result.reason}")
        if result.name not in cases or result.outcome > cases[result.name].outcome:
            cases[result.name] = result

    lines = [f"{outcome.name} {case.name}: {case.reason or 'see above'}"
             for outcome in (Outcome.SKIPPED, Outcome.FAILED)
             for case in cases.values() if case.outcome == outcome]
    count = Counter(case.outcome for case in cases.values())
    lines.append(f"{count[Outcome.PASSED]} passed, {count[Outcome.FAILED]} failed, "
                 f"{count[Outcome.SKIPPED]} skipped")
    return "\n".join(lines), bool(cases) and not count[Outcome.FAILED]
