"""A `command` agent: rewrites `datetime.utcnow()`, which gives a time with no zone, as `datetime.now(timezone.utc)`.

Drover starts it in the task's worktree, then commits, checks and pushes what it changed. It reads the syntax tree, so
comments and strings stay as they are. It does one thing, and so ignores the prompt on stdin.
"""

from __future__ import annotations

import ast
from pathlib import Path


def replacements(tree: ast.Module) -> list[tuple[ast.expr | ast.stmt, str]]:
    """The nodes to rewrite, each with its new text."""
    imports = [
        node
        for node in tree.body
        if isinstance(node, ast.ImportFrom)
        and node.module == "datetime"
        and "datetime" in [ast.unparse(name) for name in node.names]
    ]
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call) and ast.unparse(node) == "datetime.utcnow()"]
    if not imports or not calls:
        return []
    names = sorted({ast.unparse(name) for name in imports[0].names} | {"timezone"})
    return [
        (imports[0], f"from datetime import {', '.join(names)}"),
        *((call, "datetime.now(timezone.utc)") for call in calls),
    ]


def rewrite(source: bytes) -> bytes:
    lines = source.splitlines(keepends=True)
    edits = replacements(ast.parse(source))
    # From the end, so that one edit does not move the place of the next.
    for node, text in sorted(edits, key=lambda edit: (edit[0].lineno, edit[0].col_offset), reverse=True):
        first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
        lines[first : last + 1] = [lines[first][: node.col_offset] + text.encode() + lines[last][node.end_col_offset :]]
    return b"".join(lines)


def main() -> None:
    for path in sorted(Path().rglob("*.py")):
        before = path.read_bytes()
        after = rewrite(before)
        if after != before:
            path.write_bytes(after)
            print(f"Rewrote {path}")


if __name__ == "__main__":
    main()
