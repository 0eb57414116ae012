# SPDX-License-Identifier: BSD-3-Clause
"""The public API as facts, one a line, that a compiled or written application relies on.

The API may only grow, so a fact in config/abi.txt must stay true. Run as a program, this adds the
new facts to that file.
"""

import json
import re
from pathlib import Path

from clang.cindex import CursorKind, Index, StorageClass, TranslationUnit

from testbed import BUILD, ROOT, run

RECORD = ROOT / "config/abi.txt"
RECORDS = (CursorKind.STRUCT_DECL, CursorKind.UNION_DECL)


def installed_files(pattern):
    sources = json.loads((BUILD / "meson-info/intro-installed.json").read_text())
    return sorted(Path(source).resolve() for source in sources if Path(source).match(pattern))


def application_headers():
    """Drivers are built with the library, so their headers may change."""
    return [path for path in installed_files("*.h") if not path.stem.endswith("_driver")]


def parse(headers):
    """The declarations and macros of these headers."""
    flags = run(["pkg-config", "--cflags", "libdpdk"]).stdout.split()
    flags += ["-resource-dir", run(["clang", "-print-resource-dir"]).stdout.strip()]
    flags += sorted({f"-I{path.parent}" for path in headers})
    source = "".join(f'#include "{path}"\n' for path in headers)
    unit = Index.create().parse("api.c", flags, [("api.c", source)],
                                TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD)
    errors = [str(note) for note in unit.diagnostics if note.severity >= note.Error]
    assert not errors, errors
    names = set(map(str, headers))
    return [node for node in unit.cursor.get_children()
            if node.location.file and node.location.file.name in names]


def spell(kind):
    return re.sub(r"(\w+::)*\((unnamed|anonymous)[^)]*\)", "{}", kind.spelling)


def field_facts(owner, kind, start=0):
    for field in kind.get_fields():
        offset = start + field.get_field_offsetof()
        inner = field.type.get_canonical()
        if inner.get_declaration().kind in RECORDS and "{}" in spell(inner):
            named = field.spelling.isidentifier()
            yield from field_facts(f"{owner}.{field.spelling}" if named else owner, inner, offset)
        elif not field.spelling.startswith("reserved"):
            bits = f", bit {offset % 8}:{field.get_bitfield_width()}" if field.is_bitfield() else ""
            yield f"field {owner}.{field.spelling}: {spell(field.type)} at {offset // 8}{bits}"


def declaration_facts(node):
    name = node.spelling
    if node.kind == CursorKind.FUNCTION_DECL:
        inline = "inline " if node.storage_class == StorageClass.STATIC else ""
        yield f"function {name}: {inline}{spell(node.type)}"
    elif node.kind == CursorKind.VAR_DECL:
        yield f"variable {name}: {spell(node.type)}"
    elif node.kind == CursorKind.TYPEDEF_DECL:
        yield f"typedef {name}: {spell(node.underlying_typedef_type)}"
    elif node.kind == CursorKind.ENUM_DECL:
        for constant in node.get_children():
            yield f"constant {constant.spelling}: {constant.enum_value}"
    elif node.kind == CursorKind.MACRO_DEFINITION:
        if body := "".join(token.spelling for token in list(node.get_tokens())[1:]):
            yield f"macro {name}: {body}"
    elif node.kind in RECORDS and node.is_definition() and name:
        yield from field_facts(name, node.type)
        # A structure that starts with its own size may grow at its end.
        if [field.spelling for field in node.type.get_fields()][:1] != ["size"]:
            yield f"layout {name}: {node.type.get_size()} bytes, aligned {node.type.get_align()}"


def header_facts(headers):
    return {fact for node in parse(headers) for fact in declaration_facts(node)}


def current_facts():
    facts = header_facts(application_headers())
    declared = {fact.split()[1].rstrip(":") for fact in facts}
    for library in installed_files("librte_*.so.*.*.*"):
        for line in run(["nm", "-D", "--defined-only", library]).stdout.splitlines():
            symbol = line.split()[-1].replace("@@", "@")
            if symbol.partition("@")[0] in declared:
                facts.add(f"symbol {symbol.replace('@', ': ')} in {library.name.split('.')[0]}")
    return facts


def recorded_facts():
    return set(RECORD.read_text().splitlines())


if __name__ == "__main__":
    RECORD.touch()
    RECORD.write_text("".join(f"{fact}\n" for fact in sorted(recorded_facts() | current_facts())))
