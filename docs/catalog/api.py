"""The catalogs of the public API: hooks, services, log events, and every type and function."""

import ast
import inspect
import re
import runpy
from collections import defaultdict
from collections.abc import Iterable

from markup import Page, codes, python, table
from sources import ROOT, Module, modules, origin
from survey import Facts

from dsh_hookspecs import specs
from dsh_hookspecs.events import EVENT_TYPES
from dsh_hookspecs.payloads import Payload

PUBLIC_CORE = runpy.run_path(str(ROOT / "contrib/lint_imports.py"))["public_core"]()


def hooks(facts: Facts) -> Page:
    examples = Module(ROOT / "docs/hook_examples.py")
    yield "# Hooks"
    yield inspect.getdoc(specs) or ""
    yield (
        "Each example is a whole plugin: save it as a file, and name that in a patch, as"
        " [the recipes](../recipes.md) show. The types are in [the reference](contracts.md)."
    )
    for group in specs.Hooks.__bases__:
        module = modules()[group.__module__]
        yield f"## {module.summary.rstrip('.')}"
        for name in filter(facts.specs.get, vars(group)):
            node = module.find(name, module.find(group.__name__))
            yield f"### `{name}` ({facts.specs[name].mode})"
            yield python(module.signature(node).replace("self, ", "").replace("(self)", "()"))
            yield ast.get_docstring(node) or ""
            if listeners := facts.listeners[name]:
                yield f"Rows that listen: {codes(listeners)}."
            yield f"Example:\n\n{python(_example(examples, name))}"


def _example(examples: Module, name: str) -> str:
    """Return one function of the file, after the imports that it needs."""
    node, sources = examples.find(name), defaultdict(list)
    used = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
    logs = ["log = logging.getLogger(__name__)"] if "log" in used else []
    for alias, (module, original) in examples.imports.items():
        if alias in used or (logs and alias == "logging"):
            sources[module].append(alias if alias == original else f"{original} as {alias}")
    lines = [f"import {module}" for module in sources.pop("", ())]
    lines += [f"from {module} import {', '.join(names)}" for module, names in sources.items()]
    return "\n\n".join(["\n".join(lines), *logs, examples.text(node)])


def services(facts: Facts) -> Page:
    yield "# Services"
    yield (
        "Look one up with `ctx.get(Contract)`, or wait for it with a field `name: Contract ="
        " inject()`. Rows that only use `ctx.get` are not listed as consumers."
    )
    module = modules()[specs.Services.__module__]
    declared = {node.name: node for node in module.find("Services").body if hasattr(node, "name")}
    lines = []
    for name in sorted({*declared, *filter(facts.providers.get, facts.providers)}):
        contract, doc = "", "Private to its layer."
        if node := declared.get(name):
            kind, doc = ast.unparse(node.returns), ast.get_docstring(node).split("\n\n")[0]
            contract = _link(kind, module.imports[kind][0])
        users = codes(facts.providers[name]), codes(facts.consumers[name])
        lines.append((f"`{name}`", contract, doc, *users))
    yield table(("Service", "Contract", "What it does", "Providers", "Consumers"), lines)


def events(facts: Facts) -> Page:
    yield "# Log events"
    yield (
        "Each type has a class in `dsh_hookspecs.events`. A field that has its default is left out"
        " of the log. [The session log](../session-log.md) gives the format."
    )
    for name, kind in EVENT_TYPES.items():
        yield f"## `{name}`"
        ignorable = " It is ignorable." if kind.ignorable else ""
        yield f"`events.{kind.__name__}`: {inspect.getdoc(kind)}{ignorable}"
        if lines := [*_fields(kind)]:
            yield table(("Field", "Key in the log", "Type", "Default", "Meaning"), lines)


def _fields(kind: type[Payload]) -> Iterable[tuple[str, ...]]:
    body = modules()[kind.__module__].find(kind.__name__).body
    keys = {field.name: field.key for field in kind._fields}
    for node, after in zip(body, [*body[1:], None], strict=True):
        if isinstance(node, ast.AnnAssign):
            name, default = node.target.id, f"`{ast.unparse(node.value)}`" if node.value else ""
            doc = after.value.value if isinstance(after, ast.Expr) else ""
            yield f"`{name}`", f"`{keys[name]}`", f"`{ast.unparse(node.annotation)}`", default, doc


def contracts(facts: Facts) -> Page:
    yield "# Reference: the contracts"
    yield "The types that plugins share, and the Protocols of [the services](services.md)."
    yield from _reference("contracts.md")


def kernel(facts: Facts) -> Page:
    yield "# Reference: the kernel"
    yield "`Context`, and the modules of `dsh_core` that plugins may import."
    yield from _reference("kernel.md")


def kit(facts: Facts) -> Page:
    yield "# Reference: the kit"
    yield "The libraries that the built-in plugins use, and that yours may use too."
    yield from _reference("kit.md")


def test_kit(facts: Facts) -> Page:
    yield "# Reference: the test kit"
    yield "[The plugin manual](../plugins.md#testing-one) shows how to use it."
    yield from _reference("test-kit.md")


def _page_of(module: str) -> str | None:
    """Return the page that describes a module, or None if the module is private."""
    match module.split("."):
        case ["dsh_hookspecs"] | ["dsh_hookspecs", _] if module != specs.__name__:
            return "contracts.md"
        case ["dsh_core", *inner] if not inner or module in PUBLIC_CORE:
            return "kernel.md"
        case ["dsh_plugins", "kit", *_] | ["dsh_plugins", "execution", "providers"]:
            return "kit.md"
        case ["dsh_plugins", "testing"]:
            return "test-kit.md"
    return None


def _link(name: str, module: str) -> str:
    return f"[`{name}`]({_page_of(module)}#{module.replace('.', '')})"


def _reference(page: str) -> Page:
    public = {name: module for name, module in modules().items() if _page_of(name) == page}
    yield table(("Module", "What it is for"), [(_link(n, n), m.summary) for n, m in public.items()])
    for name, module in public.items():
        yield f"## `{name}`"
        yield module.doc
        holder = f"{name}.exports" if f"{name}.exports" in modules() else name  # if they are lazy
        stubs, elsewhere, names = [], [], modules()[holder]
        for export in names.exports or dict(names.stubs()):
            source = names.imports.get(export, (holder,))[0]
            if source != holder and _page_of(source):
                elsewhere.append(_link(export, source))
            else:
                stubs += _definition(modules()[origin(holder, export)], export)
        if not (stubs or elsewhere):
            raise ValueError(f"no public names were found in {name}")
        if elsewhere:
            yield f"It also exports {', '.join(elsewhere)}."
        if stubs:
            yield python("\n\n\n".join(dict.fromkeys(stubs)))


def _definition(module: Module, name: str) -> list[str]:
    """Return a name's stubs, after those of the TypedDicts that hold its keyword arguments."""
    stubs = [stub for each, stub in module.stubs() if each == name]
    options = re.findall(r"Unpack\[(_\w+)\]", "".join(stubs))
    return [stub for each, stub in module.stubs(shown=options) if each in options] + stubs
