"""A slip in an edit of a notebook neither damages it nor gives a cell another's outputs."""

import json

import pytest

from dsh_plugins.testing import execute


def code(id, source):
    outputs = [{"output_type": "stream", "name": "stdout", "text": [f"from {id}\n"]}]
    return {"cell_type": "code", "id": id, "metadata": {}, "outputs": outputs, "source": [source]}


CELLS = [code("a", 'x = "a"'), {**code("b", "y = 2"), "outputs": []}, code("c", "z = 3")]
NOTEBOOK = json.dumps({"cells": CELLS, "nbformat": 4, "nbformat_minor": 5}, indent=1)


async def test_a_change_that_would_damage_a_notebook_is_refused(dsh, agent):
    path = dsh.file("n.ipynb", NOTEBOOK)
    for old, new in [
        ('x = \\"a\\"', 'x = "b"'),  # copied from a search of the JSON
        ('x = "a"\n', "x = 1"),  # joins the output to the source
        ("y = 2\n", "y = 3"),  # joins the next heading to the source
        ("y = 2", "y = 2\n<<< cell: python >>>\nw = 4"),
    ]:
        result = await execute(agent, "edit", file_path="n.ipynb", old_string=old, new_string=new)
        assert result.error == "INVALID_ARGS", new
    await execute(agent, "read", file_path="n.ipynb")
    result = await execute(agent, "write", file_path="n.ipynb", content="x = 1\n")
    assert "no longer be a notebook" in result.text and path.read_text() == NOTEBOOK


@pytest.mark.parametrize("numbers", [(1, 2, 3, 4), (1, 1, 2, 3)])
async def test_renumbered_cells_keep_their_own_ids_and_outputs(dsh, agent, numbers):
    path = dsh.file("n.ipynb", NOTEBOOK)
    sources = ["import os", 'x = "a"', "y = 2", "z = 3"]
    view = "".join(f"<<< cell {n}: code >>>\n{s}\n" for n, s in zip(numbers, sources, strict=True))
    await execute(agent, "read", file_path="n.ipynb")
    await execute(agent, "write", file_path="n.ipynb", content=view)
    new, *others = json.loads(path.read_text())["cells"]
    assert others == CELLS and new["outputs"] == []


async def test_an_edit_that_creates_a_notebook_saves_json(dsh, agent):
    view = "<<< cell: code >>>\nx = 1\n"
    await execute(agent, "edit", file_path="n.ipynb", old_string="", new_string=view)
    assert json.loads((dsh.workspace / "n.ipynb").read_text())["cells"][0]["source"] == ["x = 1"]
