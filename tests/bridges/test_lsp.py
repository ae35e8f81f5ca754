import pytest

from dsh_plugins.bridges.lsp import Lsp
from dsh_plugins.testing import execute
from support import need


def server(command, *args):
    return {"command": command, "args": args, "extensionToLanguage": {".x": "x"}}


async def ask(agent, operation, path, line=1, character=1):
    place = {"file_path": path, "line": line, "character": character}
    return await execute(agent, "lsp", operation=operation, **place)


@pytest.mark.slow
async def test_a_real_server_answers_and_sees_edits(dsh):
    jedi = {"command": need("jedi-language-server"), "extensionToLanguage": {".py": "python"}}
    dsh.file("my lib/shapes.py", 'def area(side):\n    """Of a square."""\n')
    dsh.file("my lib/use.py", b"\xef\xbb\xbffrom shapes import area\r\narea(2)\r\n")
    async with dsh.agent((Lsp, {"servers": {"jedi": jedi}})) as agent:
        place = "my lib/use.py", 2, 2
        assert (await ask(agent, "goToDefinition", *place)).text == "my lib/shapes.py:1:5"
        assert "Of a square." in (await ask(agent, "hover", *place)).text
        dsh.file("my lib/use.py", "from shapes import area\narea(2)\narea(3)\n")
        assert "my lib/use.py:3:1" in (await ask(agent, "findReferences", *place)).value
        assert (await ask(agent, "hover", "my lib/use.py", 99)).error == "INVALID_ARGS"


async def test_a_missing_server_is_passed_over_and_a_broken_one_is_quoted(dsh):
    servers = {"a": server("absent-server"), "b": server("sh", "-c", "echo no licence >&2; exit 3")}
    dsh.file("a.x", ""), dsh.file("a.unknown", "")
    async with dsh.agent((Lsp, {"servers": servers})) as agent:
        assert (await ask(agent, "hover", "a.x")).text.endswith("exit code 3: no licence")
        assert (await ask(agent, "hover", "a.unknown")).error == "LSP_UNAVAILABLE"


@pytest.mark.slow
async def test_a_server_that_keeps_what_it_read_is_told_of_changed_files(dsh):
    pyright = {"command": need("pyright-langserver"), "args": ["--stdio"]}
    servers = {"pyright": pyright | {"extensionToLanguage": {".py": "python"}}}
    dsh.file("shapes.py", "def area(): ...\n")
    dsh.file("use.py", "from shapes import area\narea()\n")
    async with dsh.agent((Lsp, {"servers": servers})) as agent:
        assert (await ask(agent, "goToDefinition", "use.py", 2)).text == "shapes.py:1:5"
        dsh.file("shapes.py", "\n\ndef area(): ...\n")
        assert (await ask(agent, "goToDefinition", "use.py", 2)).text == "shapes.py:3:5"
        dsh.file("moved.py", "\ndef area(): ...\n")
        dsh.file("shapes.py", "from moved import area as area\n")
        assert (await ask(agent, "goToDefinition", "use.py", 2)).text == "moved.py:2:5"


@pytest.mark.slow
async def test_a_running_server_reports_only_what_an_edit_broke(dsh):
    jedi = {"command": need("jedi-language-server"), "extensionToLanguage": {".x": "python"}}
    dsh.file("a.x", "def area(side):\n    return side\n")
    async with dsh.agent((Lsp, {"servers": {"jedi": jedi}})) as agent:

        async def edit(old, new):
            change = {"file_path": "a.x", "old_string": old, "new_string": new}
            return (await execute(agent, "edit", **change)).text

        await ask(agent, "hover", "a.x", 1, 5)
        assert "new problems:\na.x:1:" in await edit("side):", "side)")
        assert "problems" not in await edit("def", "import os\ndef")


@pytest.mark.slow
async def test_a_type_error_that_an_edit_brought_is_told_apart_from_an_older_one(dsh):
    pyright = {"command": need("pyright-langserver"), "args": ["--stdio"]}
    servers = {"pyright": pyright | {"extensionToLanguage": {".py": "python"}}}
    dsh.file("a.py", "size = 1\nprint(older)\n")
    async with dsh.agent((Lsp, {"servers": servers})) as agent:
        await ask(agent, "hover", "a.py")
        change = {"file_path": "a.py", "old_string": "size = 1", "new_string": "\nsize = newer"}
        text = (await execute(agent, "edit", **change)).text
    assert 'a.py:2:8: error: "newer" is not defined' in text and "older" not in text
