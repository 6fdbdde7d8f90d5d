"""Reads the command declarations of a module without importing it.

Importing an `operations` module loads the feature behind it, which takes up to 3 s, and the CLI needs only
decorators and signatures. So a top-level statement runs only when the name that it binds is first read, as
with Python 3.15's lazy imports.
"""

import __future__

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import Any


class _LazyNamespace(dict[str, Any]):
    def __init__(self, module_name: str, path: Path, statements: dict[str, ast.stmt]) -> None:
        super().__init__(__name__=module_name, __file__=str(path))
        self._statements = statements

    def __missing__(self, name: str) -> Any:
        tree = ast.Module([self._statements[name]], [])
        exec(compile(tree, self["__file__"], "exec", __future__.annotations.compiler_flag), self)
        return self[name]


def load_declarations(module_name: str, path: Path, source: str) -> list[Any]:
    """Returns the module's declared functions and `CommandGroup`s. Their annotations are strings."""
    statements = {name: node for node in ast.parse(source).body for name in _list_bound_names(node)}
    namespace = _LazyNamespace(module_name, path, statements)
    return [namespace[name] for name, node in statements.items() if _is_declaration(node)]


def _list_bound_names(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            yield name
        case ast.alias(name, alias):
            yield alias or name.partition(".")[0]
        case ast.Name(name, ast.Store()):
            yield name
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _list_bound_names(child)


def _is_declaration(node: ast.stmt) -> bool:
    match node:
        case ast.Assign(value=ast.Call(ast.Name("CommandGroup"))):
            return True
        case ast.FunctionDef(decorator_list=[call]) | ast.AsyncFunctionDef(decorator_list=[call]):
            return ast.unparse(call).startswith(("declare_operation(", "declare_command("))
    return False
