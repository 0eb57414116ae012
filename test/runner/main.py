# SPDX-License-Identifier: BSD-3-Clause
"""Builds and runs the C tests, plain and under sanitizers, and the system tests."""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from results import Outcome, Result, parse_cmocka, parse_fuzzer, parse_pytest, summarize

ROOT = Path(__file__).resolve().parents[2]
JOBS = len(os.sched_getaffinity(0))
SANITIZED = ("-Doptimization=1", "-Db_lundef=false", "-Ddebug=false",
             "-Dc_args=-gline-tables-only -fno-omit-frame-pointer")

SANITIZED_PRELOAD = ROOT / "test/system/preload_sanitized.py"
PRELOAD_TARGETS = ("lib/preload/librdmadev-preload.so", "lib/preload/librdmadev-backend.so",
                   "test/verbs_user")


@dataclass
class Build:
    folder: str
    options: tuple[str, ...] = ()
    only_suite: str = ""
    slowdown: int = 1


PLAIN = Build("build")
ASAN = Build("build-asan", ("-Db_sanitize=address,undefined", "-Dfuzz=true", *SANITIZED),
             slowdown=3)
TSAN = Build("build-tsan", ("-Db_sanitize=thread", *SANITIZED), only_suite="tsan", slowdown=5)


@dataclass
class Program:
    name: str
    command: list[str]
    suites: set[str]
    timeout: int


def is_chosen(test: str, names: list[str]) -> bool:
    return not names or any(test.removeprefix("test_").startswith(name) for name in names)


def list_programs(build: Build) -> list[Program]:
    """Sanitized builds use clang, so every run of the tests also covers both compilers."""
    environment = {**os.environ, "CC": "clang"} if build.options else None
    if environment and os.access("/usr/bin/ccache", os.X_OK):
        environment["CC"] = "ccache clang"
    folder = ROOT / build.folder
    subprocess.run([ROOT / "config/configure", folder, *build.options], env=environment, check=True)
    ninja(build, ["build.ninja"])
    return [Program(test["name"], test["cmd"],
                    {suite.partition(":")[2] for suite in test["suite"]}, test["timeout"])
            for test in json.loads((folder / "meson-info/intro-tests.json").read_text())]


def ninja(build: Build, targets: list[str]) -> None:
    subprocess.run(["nice", "-n19", "ninja", "--quiet", "-j", str(JOBS), *targets],
                   cwd=ROOT / build.folder,
                   stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=True)


@cache
def fixed_addresses() -> list[str]:
    """Sanitizers crash at times where addresses are very random, and fuzzers do not repeat."""
    prefix = ["setarch", "--addr-no-randomize"]
    allowed = subprocess.run([*prefix, "true"], capture_output=True, check=False).returncode == 0
    return prefix if allowed else []


def run_program(program: Program, build: Build) -> list[Result]:
    started = time.monotonic()
    limit = program.timeout * build.slowdown
    command = [*(fixed_addresses() if build.options else []), *program.command]
    # A file, not a pipe: a stray child that holds it open cannot hang the run.
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=log,
                                   stderr=log, start_new_session=True)
        try:
            status = process.wait(limit)
            failure = f"exit status {status}" if status else ""
            if status < 0:
                failure = f"crashed: {signal.strsignal(-status)}"
        except subprocess.TimeoutExpired:
            failure = f"timed out after {limit} s"
        finally:
            try:
                os.killpg(process.pid, signal.SIGKILL)
            except ProcessLookupError:
                pass
            process.wait()
        log.seek(0)
        output = log.read()

    parse = parse_fuzzer if "fuzzer" in program.suites else parse_cmocka
    results = parse(program.name, output, failure)
    failed = [result for result in results if result.outcome == Outcome.FAILED]
    for result in failed:
        result.reason = f"in {build.folder}, {result.reason or 'see above'}"
    details = "".join(f"{line}\n" for line in output.splitlines()
                      if failed and not line.startswith("[       OK ]"))
    print(f"{details}{build.folder}/{program.name}: {'FAILED' if failed else 'ok'}, "
          f"{len(results)} cases, {time.monotonic() - started:.1f} s", flush=True)
    return results


def run_c_tests(build: Build, programs: list[Program]) -> list[Result]:
    with ThreadPoolExecutor(JOBS) as pool:
        batches = pool.map(lambda program: run_program(program, build), programs)
        return [result for batch in batches for result in batch]


def run_system_tests(build: Build, files: list[Path], slow: bool) -> list[Result]:
    environment = {**os.environ, "RDMADEV_BUILD": build.folder} if build.options else None
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        status = subprocess.call(
            [sys.executable, "-m", "pytest", f"--junitxml={report}", "--durations=10",
             "--continue-on-collection-errors", *(["--slow"] if slow else []), *files],
            cwd=ROOT, stdin=subprocess.DEVNULL, env=environment)
        return parse_pytest(report, status)


def compile_programs(build: Build, programs: list[Program], more: Sequence[str]) -> None:
    targets = [*(f"test/{program.name}" for program in programs), *more]
    if targets:
        started = time.monotonic()
        print(f"Building in {build.folder}/", flush=True)
        ninja(build, targets)
        print(f"Built {build.folder}/ in {time.monotonic() - started:.0f} s", flush=True)


def run_all(options: argparse.Namespace) -> Iterator[Result]:
    files = [path for path in sorted((ROOT / "test/system").glob("test_*.py"))
             if is_chosen(path.stem, options.names)]
    builds = [PLAIN, ASAN, TSAN] if options.sanitize or not options.names else [PLAIN]
    programs = {build.folder: list_programs(build) for build in builds}
    known = [path.stem for path in files] + [p.name for group in programs.values() for p in group]
    known += [SANITIZED_PRELOAD.stem] if len(builds) > 1 else []
    for name in options.names:
        if not any(is_chosen(test, [name]) for test in known):
            sys.exit(f"dev test: no test's name starts with '{name}' (fuzzers need --sanitize)")

    chosen = {build.folder: [program for program in programs[build.folder]
                             if is_chosen(program.name, options.names)
                             and (options.slow or "slow" not in program.suites)
                             and (not build.only_suite or build.only_suite in program.suites)]
              for build in builds}

    with_preload = is_chosen(SANITIZED_PRELOAD.stem, options.names)

    compile_programs(PLAIN, chosen[PLAIN.folder], ["all"] if files else [])
    yield from run_c_tests(PLAIN, chosen[PLAIN.folder])
    # The system tests wait much of the time, so the other builds compile meanwhile.
    with ThreadPoolExecutor(1) as background:
        compiling = [background.submit(compile_programs, build, chosen[build.folder],
                                       PRELOAD_TARGETS if with_preload else [])
                     for build in builds[1:]]
        if files:
            yield from run_system_tests(PLAIN, files, options.slow)
    for build, compiled in zip(builds[1:], compiling):
        compiled.result()
        yield from run_c_tests(build, chosen[build.folder])
        if with_preload:
            yield from run_system_tests(build, [SANITIZED_PRELOAD], options.slow)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev test", description=__doc__)
    parser.add_argument("--slow", action="store_true", help="also run the slow tests")
    parser.add_argument("--sanitize", action="store_true",
                        help="also run under sanitizers, as happens anyway when no NAME is given")
    parser.add_argument("names", nargs="*", metavar="NAME",
                        type=lambda name: Path(name).stem.removeprefix("test_"),
                        help="only the C programs and pytest files called test_NAME...")
    options = parser.parse_intermixed_args()

    os.environ.setdefault("RDMADEV_SHARED", str(ROOT.parent / "shared"))
    os.environ.setdefault("UBSAN_OPTIONS", "print_stacktrace=1")
    os.environ["CMOCKA_MESSAGE_OUTPUT"] = "STDOUT"
    results = []
    try:
        for result in run_all(options):
            results.append(result)
    except subprocess.CalledProcessError as error:
        print(error.output or "")
        results.append(Result("build", Outcome.FAILED, "see the errors above"))
    in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
    report, success = summarize(results, in_ci)
    print(report)
    return 0 if success else 1


if __name__ == "__main__":
    sys.exit(main())
