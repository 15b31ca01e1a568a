"""Removes from the firmware's source what a board does not need, to save both flash and heap."""

import ast
from importlib import import_module

# Whole-number constants that are imported from these modules are replaced by their values.
_CONSTANT_MODULES = ("bide_node.limits", "bide_node.channel", "bide_node.distribution")
_HOST_FLAGS = ("TYPE_CHECKING", "ON_HOST")
# MicroPython's compiler knows `const` without an import.
_NEEDS_NO_IMPORT = ("const", *_HOST_FLAGS)


def strip_for_board(source: str) -> str:
    return ast.unparse(_Stripper().visit(ast.parse(source)))


def is_host_only(node: ast.AST) -> bool:
    """Say whether this is an `if TYPE_CHECKING:` or an `if ON_HOST:` statement."""
    return isinstance(node, ast.If) and ast.unparse(node.test) in _HOST_FLAGS


class _Stripper(ast.NodeTransformer):
    """Drops host-only blocks, and inlines imported constants."""

    def __init__(self) -> None:
        self._constants: dict[str, int] = {}

    def visit_If(self, node: ast.If) -> ast.AST | list[ast.AST]:
        if is_host_only(node):
            return [self.visit(each) for each in node.orelse] or ast.Pass()
        return self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        if ast.unparse(node) == "TYPE_CHECKING = False":
            return ast.Pass()
        self.generic_visit(node)
        if isinstance(node.value, ast.Tuple) and len(node.value.elts) > 1:
            # `ast.unparse` would add brackets. MicroPython compiles `a, b = x, y` without making
            # a tuple only if there are none.
            node.value = ast.Name(", ".join(map(ast.unparse, node.value.elts)))
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST:
        if node.module not in _CONSTANT_MODULES:
            return node
        module = import_module(node.module)
        kept = []
        for alias in node.names:
            value = getattr(module, alias.name)
            if type(value) is int:
                self._constants[alias.asname or alias.name] = value
            elif alias.name not in _NEEDS_NO_IMPORT:
                kept.append(alias)
        return ast.ImportFrom(node.module, kept, level=0) if kept else ast.Pass()

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self._constants:
            return ast.Constant(self._constants[node.id])
        return node
