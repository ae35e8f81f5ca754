"""Reads the source of the three packages, and cuts it down to signatures and docstrings."""

import ast
import textwrap
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]
_PACKAGES = (ROOT / "dsh_core", ROOT / "hookspecs/dsh_hookspecs", ROOT / "dsh_plugins")
_SPECIAL = ("__init__", "__call__")
_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef


class Module:
    def __init__(self, path: Path) -> None:
        self.path, text = path, path.read_text("utf-8")
        self.lines, self.tree = text.splitlines(), ast.parse(text)
        self.doc = ast.get_docstring(self.tree) or ""

    @property
    def summary(self) -> str:
        return " ".join(self.doc.split("\n\n")[0].split())

    @property
    def link(self) -> str:
        return f"../../{self.path.relative_to(ROOT)}"

    @property
    def imports(self) -> dict[str, tuple[str, str]]:
        """The module and the original name of each imported name. A plain import has no module."""
        return {
            alias.asname or alias.name: (getattr(node, "module", None) or "", alias.name)
            for node in ast.walk(self.tree)
            if isinstance(node, ast.Import | ast.ImportFrom)
            for alias in node.names
        }

    @property
    def exports(self) -> list[str] | None:
        """The names in `__all__`, if it has that."""
        lists = [node.value for node in self.tree.body if _name(node) == "__all__"]
        return ast.literal_eval(lists[0]) if lists else None

    def find(self, name: str, parent: ast.AST | None = None) -> ast.stmt:
        return next(node for node in (parent or self.tree).body if _name(node) == name)

    def text(self, node: ast.stmt, last: int | None = None) -> str:
        """Return the lines of a statement, with its decorators."""
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
        return "\n".join(self.lines[first - 1 : last or node.end_lineno])

    def signature(self, node: ast.stmt) -> str:
        """Return a function's `def` line or lines."""
        return textwrap.dedent("\n".join(self.lines[node.lineno - 1 : node.body[0].lineno - 1]))

    def stubs(
        self, parent: ast.AST | None = None, shown: Collection[str] = _SPECIAL
    ) -> Iterator[tuple[str, str]]:
        """Yield each public name of the module or of a class, and its source without bodies."""
        body = (parent or self.tree).body
        for node, after in zip(body, [*body[1:], None], strict=True):
            name = _name(node)
            if not name or (name[0] == "_" and name not in shown):
                continue
            if isinstance(node, ast.ClassDef):
                members = [stub for _, stub in self.stubs(node)]
                yield name, "\n".join([self._head(node, bare=not members), *members])
            elif isinstance(node, _FUNCTIONS):
                yield name, ("\n" if parent else "") + self._head(node, bare=True)
            else:
                yield name, self.text(node, after.end_lineno if _is_text(after) else None)

    def _head(self, node: ast.stmt, *, bare: bool) -> str:
        first = node.body[0]
        if _is_text(first) or self.lines[first.lineno - 1].endswith(": ..."):
            return self.text(node, first.end_lineno)
        start = min(part.lineno for part in [first, *getattr(first, "decorator_list", ())])
        head = self.text(node, start - 1)
        while not head.partition("  # ")[0].endswith(":") and "\n" in head and head[-1] != ":":
            head = head.rpartition("\n")[0]  # a comment or a blank line before the body
        return f"{head} ..." if bare else head


def _name(node: ast.stmt) -> str:
    match node:
        case ast.Assign([ast.Name(name), *_]) | ast.AnnAssign(ast.Name(name)):
            return name
    return getattr(node, "name", "")


def _is_text(node: ast.stmt | None) -> bool:
    return isinstance(node, ast.Expr) and isinstance(getattr(node.value, "value", None), str)


@cache
def modules() -> dict[str, Module]:
    found = {}
    for root in _PACKAGES:
        for file in root.rglob("*.py"):
            parts = file.relative_to(root.parent).with_suffix("").parts
            found[".".join(parts).removesuffix(".__init__")] = Module(file)
    return dict(sorted(found.items()))


def origin(module: str, name: str) -> str:
    """Follow imports to the module that defines a name."""
    source, original = modules()[module].imports.get(name, ("", ""))
    return origin(source, original) if source in modules() else module
