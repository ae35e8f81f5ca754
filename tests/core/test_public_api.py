"""What outside plugins may rely on. To take a name from here is to break them."""

import ast
import importlib
import inspect

import pytest

from dsh_core import Context, Loader
from dsh_plugins.testing import Harness
from support import ROOT

EXPORTS = {
    "dsh_core": "Context Contribution Entry Fiber Kernel Loader Registry Service State boot"
    " hookimpl hookspec inject launch_from open_kernel plugin with_caller",
    "dsh_plugins.kit": "Agent Allow Ask ConfigError Context Deny FunctionTool Message Registry"
    " Reject Service ToolCall ToolError ToolResult TurnEnd hookimpl hookspec inject plugin tool"
    " with_caller",
    "dsh_plugins.testing": "Harness Reply Request TerminalWindow Turn call execute fail"
    " open_terminal run_command say",
}
KIT_MODULES = {
    "codec": "decode_message encode_message encode_outcome",
    "history": "Messages",
    "http": "HttpClient HttpError Response host_of",
    "json": "dumps loads",
    "rewinds": "standing",
    "runs": "Run Summary",
    "sse": "EventStream",
}
METHODS = {
    Context: "branch calling declare dispose effect enter fork get has_listeners inject"
    " launch loaded name notice on on_unload plugin provide ready registration require"
    " root settled spawn within",
    Loader: "add_patch attach check_value compose inventory load reload sources stamps",
    Harness: "agent boot events file logs patch requests run script settings start turn",
}


@pytest.mark.parametrize("name", EXPORTS)
def test_a_package_exports_these_names(name):
    module = importlib.import_module(name)
    assert sorted(module.__all__) == sorted(EXPORTS[name].split())
    assert all(hasattr(module, export) for export in module.__all__)


@pytest.mark.parametrize("name", KIT_MODULES)
def test_a_module_of_the_kit_has_these_names(name):
    module = importlib.import_module(f"dsh_plugins.kit.{name}")
    assert set(KIT_MODULES[name].split()) <= vars(module).keys()


@pytest.mark.parametrize("cls", METHODS)
def test_a_class_has_these_methods(cls):
    assert [name for name in dir(cls) if name[0] != "_"] == METHODS[cls].split()


async def test_every_hook_and_service_is_documented(ctx):
    specs = ctx.kernel.listeners.specs.values()
    assert [spec.name for spec in specs if not inspect.getdoc(spec.function)] == []


def test_the_template_imports_only_the_kit():
    """`contrib/lint_imports.py` checks the contributed plugins. It cannot import a template."""
    (file,) = ROOT.glob("templates/*/src/**/*.py")
    imported = {getattr(node, "module", "") for node in ast.walk(ast.parse(file.read_bytes()))}
    assert {name for name in imported if name.startswith("dsh_")} == {"dsh_plugins.kit"}
