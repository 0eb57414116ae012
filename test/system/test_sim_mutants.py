# SPDX-License-Identifier: BSD-3-Clause
"""The simulator's checkers are worth what they catch: plant one bug at a time, expect a failure."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]

# The bug, the file, the code to replace (a regular expression) and its replacement.
MUTANTS = [
    ("a corrupt packet is delivered", "engine/deliver.c", r"bad >> job & 1", "bad >> job & 0"),
    ("a corrupt long packet is delivered", "engine/deliver.c",
     r"arrival, good, crossed", "arrival, true, crossed"),
    ("a WRITE lands one byte off", "transport/responder.c",
     r"resp->write_va \+= length;", "resp->write_va += length - 1;"),
    ("a run of middle packets is placed out of order", "transport/middle_receive.c",
     r"\(word \^ \(psn \+ n\)\) & ROCE_24_BITS", "(word ^ psn) & (n == 0 ? ROCE_24_BITS : 0)"),
    ("a corrupt packet within a run is placed", "transport/middle_receive.c",
     r" && likely\(engine->next_is_good\)", ""),
    ("a scatter writes past its entry", "transport/receive.h",
     r"soft_place\(qp->engine, buffer \+ receive->placed, data, length\);",
     "soft_place(qp->engine, buffer + receive->placed, data, length + 1);"),
    ("a repeated atomic is applied again", "transport/responder.c",
     r"!recall_atomic\(qp, &reply\)",
     "(!recall_atomic(qp, &reply) || execute_atomic(qp, packet, &reply) != EXECUTED)"),
    ("a repeated SEND is delivered again", "transport/responder.c",
     r"bool in_order = psn == resp->psn;",
     "bool in_order = (resp->psn -= psn + 1 == resp->psn && rx->packet.bth->opcode == 4) == psn;"),
    ("held packets are executed out of order", "transport/hold.c",
     r" \|\| hold->first->psn != psn", ""),
    ("an ACK completes an unanswered READ", "transport/completer.c",
     r"done = send->psn;", ""),
    ("a fence does not wait", "transport/send_queue.c",
     r"&& req->requests_out != 0", "&& req->requests_out > 99"),
    ("an unsignalled request completes", "transport/send_queue.c",
     r"\? SOFT_SEND_SIGNALED :\s+0", "? SOFT_SEND_SIGNALED : SOFT_SEND_SIGNALED"),
    ("a deregistered key still opens", "verbs/memory.c",
     r"soft_table_remove\(&dev->keys, &mr->key.entry\);",
     "{ struct soft_key *k = __builtin_malloc(sizeof(*k)); *k = mr->key;"
     " soft_table_remove(&dev->keys, &mr->key.entry); soft_table_add(&dev->keys, &k->entry); }"),
    ("a reset leaves completions", "verbs/qp.c",
     r"soft_cq_purge\(qp->send_ring, qp->entry.id\);", ""),
    ("held packets leak", "transport/hold.c", r"rte_pktmbuf_free\(rx.frame\);", ""),
    ("a corrupt held packet passes the check during a copy", "transport/hold.c",
     r"judge_first\(qp, hold, engine->next_is_good\)", "judge_first(qp, hold, true)"),
    ("a corrupt held packet passes its own check", "transport/hold.c",
     r"roce_icrc_check_burst\(check, 1\) == 0", "true"),
    ("a held packet's verdict is taken for that of the burst's next", "transport/hold.c",
     r"engine->next_is_good = burst_is_good;", ""),
    ("a range may end past its region", "transport/keys.h",
     r"length <= key->length - \(", "length <= key->length + 1 - ("),
    ("an RNR wait never ends", "transport/recovery.c",
     r"req->rnr_waiting = false;\s+req->rnr_trying = true;", ""),
]


def build_and_run(tree):
    subprocess.run(["ninja", "-C", "build", "test/test_sim"], cwd=tree, check=True, timeout=900)
    return subprocess.run([tree / "build/test/test_sim", "random_worlds*"], text=True, timeout=600,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    copy = tmp_path_factory.mktemp("mutants") / "rdmadev"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "build", "build-*"))
    subprocess.run(["meson", "setup", "build", "-Doptimization=0", "-Ddebug=false",
                    "-Dwerror=false"], cwd=copy, check=True)
    assert build_and_run(copy).returncode == 0
    return copy


@pytest.mark.parametrize("file,code,replacement", [mutant[1:] for mutant in MUTANTS],
                         ids=[mutant[0] for mutant in MUTANTS])
def test_the_simulator_catches(tree, file, code, replacement):
    path = tree / "drivers/rdma/soft" / file
    original = path.read_text()
    mutated, count = re.subn(code, replacement, original, count=1)
    assert count == 1, "the code that this bug replaces has changed"
    path.write_text(mutated)
    try:
        result = build_and_run(tree)
    finally:
        path.write_text(original)
    assert result.returncode != 0
    assert re.search(r"seed \d+", result.stdout), "it must be a checker that objects"
