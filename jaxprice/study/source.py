"""What a function's code says, apart from its comments, docstrings, annotations and layout."""

import ast
import dis
import functools
import linecache
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

_IGNORED_FIELDS = {"annotation", "returns", "type_comment", "type_params", "kind", "ctx", "simple"}


class Reading(NamedTuple):
    """A function's body, and the names that it may reach."""

    body: Any
    globals: list[str]
    imports: list[str]
    attributes: list[str]


@functools.lru_cache(maxsize=4096)
def read(code: CodeType) -> Reading:
    """Its syntax tree, the same under every Python; or its bytecode, if the file is gone or was edited."""
    linecache.checkcache(code.co_filename)
    nodes = _definitions("".join(linecache.getlines(code.co_filename))).get(code)
    instructions = [step for inner in _nested(code) for step in dis.get_instructions(inner)]

    def names(*operations: str) -> list[str]:
        return sorted({step.argval for step in instructions if step.opname in operations})

    body = _plain(nodes) if nodes else _bytecode(code, instructions)
    attributes = names("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
    return Reading(body, names("LOAD_GLOBAL", "LOAD_NAME"), names("IMPORT_NAME"), attributes)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@functools.lru_cache(maxsize=256)
def _definitions(text: str) -> dict[CodeType, list[ast.AST]]:
    """The functions that `text` compiles to, each with the definitions that start on its line."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            module = compile(text, "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return {}
    by_line: dict[int, list[ast.AST]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            by_line.setdefault(first, []).append(node)
    return {code: by_line.get(code.co_firstlineno, []) for code in _nested(module)}


def _plain(node: Any) -> Any:
    if isinstance(node, list):
        return [_plain(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = {
        name: _plain(value)
        for name, value in ast.iter_fields(node)
        if name not in _IGNORED_FIELDS and value is not None and value != []
    }
    return [type(node).__name__, fields]


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _bytecode(code: CodeType, instructions: list[dis.Instruction]) -> list[Any]:
    def operand(value: Any) -> str:
        if isinstance(value, CodeType):
            return value.co_name
        return repr(sorted(map(repr, value)) if isinstance(value, frozenset) else value)

    return [code.co_varnames, *([step.opname, operand(step.argval)] for step in instructions)]
