"""Joins the firmware's modules into a few packs, each of which a board imports as one module.

On a board, finding and opening a file costs more than running what is in it, and each file has its
own copy of every name that it uses. So a pack is its modules' statements one after another, in one
namespace. Names are changed where two modules' would clash, imports within a pack are dropped, and
whole-number constants are replaced by their values.

An import at the top of a module brings the other module into the same pack, unless an earlier pack
has it. An import inside a function starts a new pack, which is loaded only when that line runs.
A pack imports what it needs of another once, so it does not see a variable that is set again later.
"""

import ast
import builtins
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from bide_tools.flash.scopes import ScopedTransformer, bound_names, local_names

PACK_PREFIX = "bide_"


class Symbol(NamedTuple):
    """A name at the top of a module. With an empty name, it is the module itself."""

    module: str
    name: str = ""


def link(
    modules: Mapping[str, ast.Module],
    packs: Mapping[str, Iterable[str]],
    exported: Collection[str] = (),
) -> dict[str, str]:
    """Give each pack's source, by its name. The trees in `modules` are used up.

    `packs` names the first packs, in order, each with modules that it must have. The `exported`
    modules can still be imported by their own names, once the first pack has been.
    """
    program = _Program(modules)
    first, *others = packs
    program.place(first, [*exported, *packs[first]])
    for name in others:
        program.place(name, packs[name])
    # The packs grow while this goes through their modules.
    for module in program.order:
        for lazy in program.lazy_imports(module):
            program.place(PACK_PREFIX + lazy.removeprefix("bide_node.").replace(".", "_"), [lazy])
    for pack in program.packs.values():
        pack.name_definitions()
    sources = {name: pack.source() for name, pack in program.packs.items()}
    sources[first] = program.packs[first].source_with_exports(sources[first], exported)
    return sources


class _Program:
    """What each module's names stand for, and which pack each module is in."""

    def __init__(self, modules: Mapping[str, ast.Module]) -> None:
        self.modules = modules
        self.packs: dict[str, _Pack] = {}
        self.pack_of: dict[str, _Pack] = {}
        # Each module comes after those that it imports at its top.
        self.order: list[str] = []
        self.symbols: dict[str, dict[str, Symbol]] = {}
        self.constants: dict[Symbol, int] = {}

    def place(self, pack: str, modules: Iterable[str]) -> None:
        for module in modules:
            if module in self.modules and module not in self.symbols:
                self.symbols[module] = {}
                self.place(pack, [module.rpartition(".")[0]])
                for statement in self.modules[module].body:
                    self._bind(pack, module, statement)
                self.pack_of[module] = self.packs.setdefault(pack, _Pack(pack, self))
                self.pack_of[module].modules.append(module)
                self.order.append(module)

    def lazy_imports(self, module: str) -> list[str]:
        imports = filter(self.is_firmware_import, ast.walk(self.modules[module]))
        return [symbol.module for each in imports for symbol in self.imported(each).values()]

    def is_firmware_import(self, node: ast.AST) -> bool:
        return isinstance(node, ast.ImportFrom) and str(node.module).startswith("bide_node")

    def imported(self, statement: ast.AST) -> dict[str, Symbol]:
        """The names that an import from the firmware binds, and where it looks for each."""
        assert isinstance(statement, ast.ImportFrom) and statement.module
        return {
            alias.asname or alias.name: self.member(statement.module, alias.name)
            for alias in statement.names
        }

    def member(self, module: str, name: str) -> Symbol:
        if f"{module}.{name}" in self.modules:
            return Symbol(f"{module}.{name}")
        return self.symbols.get(module, {}).get(name, Symbol(module, name))

    def _bind(self, pack: str, module: str, statement: ast.stmt) -> None:
        symbols = self.symbols[module]
        if self.is_firmware_import(statement):
            self.place(pack, [each.module for each in self.imported(statement).values()])
            symbols |= self.imported(statement)
            return
        symbols |= {name: Symbol(module, name) for name in bound_names([statement])}
        match statement:
            case ast.Assign([ast.Name(name)], value) if name.isupper():
                known = {each: self.constants.get(symbol) for each, symbol in symbols.items()}
                if (number := _whole_number(value, known)) is not None:
                    self.constants[symbols[name]] = number


class _Pack:
    """One namespace, which several modules share."""

    def __init__(self, name: str, program: _Program) -> None:
        self.name = name
        self.modules: list[str] = []
        self.program = program
        self._names: dict[Symbol, str] = {}
        self._taken = set(vars(builtins))
        # Each import from outside the firmware, with the name that it binds.
        self._outside: dict[str, str] = {}
        self._from_other_packs: list[str] = []

    def name_definitions(self) -> None:
        program = self.program
        for module in self.modules:
            self._taken |= _hidden_names(program.modules[module], program.symbols[module])
        for module in self.modules:
            for statement in program.modules[module].body:
                self._name_outside_imports(module, statement)
            for symbol in program.symbols[module].values():
                if symbol.module == module and symbol not in self._names:
                    self._names[symbol] = self._free_name(symbol.name)

    def name_of(self, symbol: Symbol) -> str:
        """The symbol's name in this pack. One of another pack's is imported from there."""
        if symbol not in self._names:
            home = self.program.pack_of[symbol.module]
            if home is self:
                raise NameError(f"the firmware's {symbol.module} has no {symbol.name!r}")
            name = self._names[symbol] = self._free_name(symbol.name)
            self._from_other_packs.append(
                f"from {home.name} import {home.name_of(symbol)} as {name}"
            )
        return self._names[symbol]

    def source(self) -> str:
        body = []
        for module in self.modules:
            rewriter = _Rewriter(self, module)
            for statement in self.program.modules[module].body:
                if not self._is_dropped(module, statement):
                    body.append(ast.unparse(rewriter.visit(statement)))
        outside = [f"{statement} as {name}" for statement, name in self._outside.items()]
        return "\n".join([*outside, *_merged(self._from_other_packs), *body, ""])

    def source_with_exports(self, source: str, exported: Collection[str]) -> str:
        """Add a class for each module, to stand in for it in `sys.modules`."""
        lines = [source, "import sys"] if exported else [source]
        for module in sorted(exported):
            lines.append("class module:\n pass")
            for name, symbol in self.program.symbols[module].items():
                if symbol in self.program.constants and name[0] != "_":
                    lines.append(f"module.{name} = {self.program.constants[symbol]}")
                elif symbol.name and name[0] != "_":
                    lines.append(f"module.{name} = {self.name_of(symbol)}")
            lines.append(f"sys.modules[{module!r}] = module")
            if "." in module:
                parent, _, child = module.rpartition(".")
                lines.append(f"sys.modules[{parent!r}].{child} = module")
        return "\n".join(lines)

    def _name_outside_imports(self, module: str, statement: ast.stmt) -> None:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            if self.program.is_firmware_import(statement):
                return
            origin = f"from {statement.module} " if isinstance(statement, ast.ImportFrom) else ""
            for alias in statement.names:
                key, name = f"{origin}import {alias.name}", alias.asname or alias.name
                if self._outside.get(key) != name:
                    self._outside.setdefault(key, self._free_name(name))
                self._names[Symbol(module, name)] = self._outside[key]

    def _is_dropped(self, module: str, statement: ast.stmt) -> bool:
        match statement:
            case ast.Assign([ast.Name(name)]):
                return Symbol(module, name) in self.program.constants
        return isinstance(statement, ast.Import | ast.ImportFrom | ast.Pass)

    def _free_name(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name


class _Rewriter(ScopedTransformer, ast.NodeTransformer):
    """Gives one module's statements the names of its pack."""

    def __init__(self, pack: _Pack, module: str) -> None:
        super().__init__()
        self._pack = pack
        self._program = pack.program
        self._symbols = pack.program.symbols[module]
        # The modules that functions import, by their local names.
        self._lazy_modules: dict[str, str] = {}

    def rename_global(self, name: str) -> str:
        return self._pack.name_of(self._symbols[name]) if name in self._symbols else name

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if self.is_local(node.id) or node.id not in self._symbols:
            return node
        return self._reference(self._symbols[node.id], node.ctx)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.value, ast.Name):
            owner = node.value.id
            if not self.is_local(owner):
                if (symbol := self._symbols.get(owner)) and not symbol.name:
                    return self._reference(self._program.member(symbol.module, node.attr), node.ctx)
            elif owner in self._lazy_modules:
                symbol = self._program.member(self._lazy_modules[owner], node.attr)
                if symbol in self._program.constants:
                    return self._reference(symbol, node.ctx)
                node.attr = self._program.pack_of[symbol.module].name_of(symbol)
        return self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.value, ast.Tuple) and len(node.value.elts) > 1:
            # `ast.unparse` would add brackets. MicroPython compiles `a, b = x, y` without making
            # a tuple only if there are none.
            node.value = ast.Name(", ".join(map(ast.unparse, node.value.elts)))
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST | list[ast.stmt]:
        if not self._program.is_firmware_import(node):
            return self.generic_visit(node)
        lines = []
        for name, symbol in self._program.imported(node).items():
            home = self._program.pack_of.get(symbol.module)
            if not home or symbol.name not in ("", *self._program.symbols[symbol.module]):
                # Only a setting that this node does not have leads here.
                return ast.Raise(ast.Name("ImportError"))
            if symbol in self._program.constants:
                lines.append(f"{name} = {self._program.constants[symbol]}")
            elif symbol.name:
                lines.append(f"from {home.name} import {home.name_of(symbol)} as {name}")
            else:
                self._lazy_modules[name] = symbol.module
                lines.append(f"import {home.name} as {name}")
        return ast.parse("\n".join(lines)).body

    def _reference(self, symbol: Symbol, context: ast.expr_context) -> ast.expr:
        if symbol in self._program.constants:
            return ast.parse(str(self._program.constants[symbol]), mode="eval").body
        return ast.Name(self._pack.name_of(symbol), context)


def _hidden_names(tree: ast.Module, symbols: Mapping[str, Symbol]) -> set[str]:
    """Names that a local variable would hide, if `wire.frame` or an alias became `frame`."""
    reached = {symbol.name for name, symbol in symbols.items() if symbol.name != name}
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ast.Name(owner), name) if (
                owner in symbols and not symbols[owner].name
            ):
                reached.add(name)
    return reached and reached & local_names(tree)


def _whole_number(node: ast.expr, known: Mapping[str, int | None]) -> int | None:
    """The value of arithmetic on whole numbers and known names, or None for anything else."""
    match node:
        case ast.Call(ast.Name("const"), [value]):
            return _whole_number(value, known)
    arithmetic = ast.BinOp | ast.UnaryOp | ast.Constant | ast.operator | ast.unaryop | ast.Load
    for part in ast.walk(node):
        is_known = isinstance(part, ast.Name) and known.get(part.id) is not None
        if not (is_known or isinstance(part, arithmetic)):
            return None
    value = eval(ast.unparse(node), {}, known)
    return value if isinstance(value, int) else None


def _merged(imports: list[str]) -> list[str]:
    """Make one statement of all the imports from each pack."""
    names: dict[str, list[str]] = {}
    for line in imports:
        origin, _, name = line.partition(" import ")
        names.setdefault(origin, []).append(name)
    return [f"{origin} import {', '.join(each)}" for origin, each in names.items()]
