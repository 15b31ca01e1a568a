"""Removes from the firmware's source what only a host needs, to save both flash and heap."""

import ast

_HOST_FLAGS = ("TYPE_CHECKING", "ON_HOST")


def strip_for_board(source: str) -> ast.Module:
    tree = ast.parse(source)
    _Stripper().visit(tree)
    return ast.fix_missing_locations(tree)


def is_host_only(node: ast.AST) -> bool:
    """Say whether this is an `if TYPE_CHECKING:` or an `if ON_HOST:` statement."""
    return isinstance(node, ast.If) and ast.unparse(node.test) in _HOST_FLAGS


class _Stripper(ast.NodeTransformer):
    """Drops host-only blocks, and makes their flags constants."""

    def visit_If(self, node: ast.If) -> ast.AST | list[ast.AST]:
        if is_host_only(node):
            return [self.visit(each) for each in node.orelse] or ast.Pass()
        return self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        if ast.unparse(node.targets[0]) in _HOST_FLAGS:
            node.value = ast.Constant(False)
        return node
