"""Tells a module's global names from the local ones, by Python's rules of scope."""

import ast
from collections.abc import Iterable, Iterator

_Function = ast.FunctionDef | ast.Lambda
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def bound_names(nodes: Iterable[ast.AST]) -> list[str]:
    """The names that these nodes bind in the scope that they are in."""
    names = []
    for node in nodes:
        match node:
            case ast.FunctionDef(name) | ast.ClassDef(name):
                names.append(name)
                continue
            case ast.Lambda() | ast.comprehension():
                continue
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.ExceptHandler(_, str(name)):
                names.append(name)
            case ast.alias(name, asname):
                names.append(asname or name)
        names += bound_names(ast.iter_child_nodes(node))
    return names


def local_names(tree: ast.AST) -> set[str]:
    """The names that are local to any function, class or comprehension in the tree."""
    return {name for node in ast.walk(tree) for name in _names_local_to(node)}


def _names_local_to(node: ast.AST) -> set[str]:
    if isinstance(node, _Comprehension):
        return set(bound_names(each.target for each in node.generators))
    if isinstance(node, _Function | ast.ClassDef):
        return set(bound_names(ast.iter_child_nodes(node))).difference(_declared_global(node))
    return set()


def _declared_global(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Global):
        yield from node.names
    for child in ast.iter_child_nodes(node):
        # Most of a tree is expressions, and those hold no statements.
        if not isinstance(child, ast.expr):
            yield from _declared_global(child)


class ScopedTransformer(ast.NodeTransformer):
    """Knows which names are local where it is, and renames the globals that statements define."""

    def __init__(self) -> None:
        self._scopes: list[tuple[ast.AST, set[str]]] = []

    def rename_global(self, name: str) -> str:
        raise NotImplementedError

    def is_local(self, name: str) -> bool:
        # A method does not see the names of its class.
        outer = [names for node, names in self._scopes[:-1] if not isinstance(node, ast.ClassDef)]
        return any(name in names for names in outer + [names for _, names in self._scopes[-1:]])

    def visit_alias(self, node: ast.alias) -> ast.AST:
        return ast.alias(node.name, self._renamed(node.asname or node.name))

    def visit_Global(self, node: ast.Global) -> ast.AST:
        return ast.Global([self.rename_global(name) for name in node.names])

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.name = self._renamed(node.name)
        node.decorator_list = [self.visit(each) for each in node.decorator_list]
        node.args = self.visit(node.args)
        node.body = self._visit_body(node, node.body)
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        node.name = self._renamed(node.name)
        node.bases = [self.visit(each) for each in node.bases]
        node.body = self._visit_body(node, node.body)
        return node

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.ExceptHandler) and node.name:
            node.name = self._renamed(node.name)
        if not isinstance(node, ast.Lambda | _Comprehension):
            return super().generic_visit(node)
        self._scopes.append((node, _names_local_to(node)))
        super().generic_visit(node)
        self._scopes.pop()
        return node

    def _visit_body(self, node: ast.AST, body: list[ast.stmt]) -> list[ast.stmt]:
        self._scopes.append((node, _names_local_to(node)))
        block = ast.Module(body, [])
        self.generic_visit(block)
        self._scopes.pop()
        return block.body

    def _renamed(self, name: str) -> str:
        return name if self.is_local(name) else self.rename_global(name)
