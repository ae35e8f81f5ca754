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
