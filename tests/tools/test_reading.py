import io
import json
import random

import pypdf
import pytest
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from dsh_plugins.testing import execute
from dsh_plugins.tools import reading


async def read(agent, path, **window):
    return await execute(agent, "read", file_path=path, **window)


async def test_a_folder_is_listed_page_by_page(dsh, agent):
    for name in ("src/b.py", "src/.hidden", "src/a é/c.py"):
        dsh.file(name, "")
    listing = (await read(agent, "src")).text.split("\n")
    assert listing[1:] == [".hidden", "a é/", "b.py", "(End of folder: 3 entries)"]
    assert (await read(agent, "src", offset=2, limit=1)).value["content"] == "a é/"


@pytest.mark.parametrize(
    ("given", "hint"),
    [
        ("api/routes.ts", " Did you mean app/api/routes.ts or web/routes.ts?"),
        ("/elsewhere/project/web/routes.ts", " Did you mean web/routes.ts or app/api/routes.ts?"),
        ("readme.md", " Did you mean README.md?"),
        ("README.rst", " Did you mean README.md?"),
        ("REDME.md", " Did you mean README.md?"),
        ("api", " Did you mean app/api?"),
        ("unlike.any", ""),
    ],
)
async def test_a_missing_path_brings_the_likely_ones(dsh, agent, given, hint):
    for name in ("web/routes.ts", "app/api/routes.ts", "README.md", "build/routes.ts"):
        dsh.file(name, "")
    dsh.file(".gitignore", "build\n")
    assert (await read(agent, given)).text.endswith(f"does not exist.{hint}")


def notebook(*cells):
    book = {"cells": cells, "metadata": {"name": "é"}, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(book, indent=1, ensure_ascii=False) + "\n"


TITLE = {"cell_type": "markdown", "id": "t", "metadata": {}, "source": ["# Title"]}
OUTPUT = {
    "output_type": "display_data",
    "data": {"image/png": "A" * 9000, "text/plain": ["<Plot>"]},
}
CODE = {"cell_type": "code", "execution_count": 3, "id": "c", "metadata": {}, "outputs": [OUTPUT]}
CODE |= {"source": ['name = "a"\n', "plot(name)"]}


async def test_a_notebook_is_read_and_edited_as_cells(dsh, agent):
    path = dsh.file("a.ipynb", notebook(TITLE, CODE))
    assert (await read(agent, "a.ipynb")).value["content"].split("\n") == [
        "<<< cell 1: markdown >>>",
        "# Title",
        "<<< cell 2: code >>>",
        'name = "a"',
        "plot(name)",
        ">>| <Plot>",
        ">>| [not shown: image/png]",
    ]

    async def edit(old, new):
        return await execute(agent, "edit", file_path="a.ipynb", old_string=old, new_string=new)

    assert '+name = "b"' in (await edit('"a"\nplot', '"b"\nshow')).value["diff"]
    assert path.read_text() == notebook(TITLE, CODE | {"source": ['name = "b"\n', "show(name)"]})
    await edit("<<< cell 1: markdown >>>\n# Title", "<<< cell: code >>>\nimport os")
    new, kept = json.loads(path.read_text())["cells"]
    assert (new["source"], new["outputs"], kept["id"]) == (["import os"], [], "c") and new["id"]
    assert (await edit("<Plot>", "other")).error == "INVALID_ARGS"
    assert not (await edit('"name": "é"', '"name": "raw"')).error
    await execute(agent, "write", file_path="a.ipynb", content="<<< cell 2: code >>>\nonly()\n")
    saved = json.loads(path.read_text())
    assert saved["cells"] == [CODE | {"source": ["only()"]}] and saved["metadata"]["name"] == "raw"


@pytest.mark.parametrize(
    "content", ["<<<<<<< HEAD\n{", "[]", notebook(TITLE | {"source": ">>| a"})]
)
async def test_a_notebook_that_has_no_safe_view_is_read_as_it_is(dsh, agent, content):
    dsh.file("a.ipynb", content)
    assert (await read(agent, "a.ipynb")).value["content"] == content.removesuffix("\n")


def pdf(*texts, password=None):
    def named(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer, saved = pypdf.PdfWriter(), io.BytesIO()
    font = named(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in texts:
        page, content = writer.add_blank_page(200, 200), DecodedStreamObject()
        content.set_data(f"BT /F 12 Tf 9 9 Td ({text}) Tj ET".encode())
        page.replace_contents(content)
        page[NameObject("/Resources")] = named(Font=named(F=font))
    if password:
        writer.encrypt(password)
    writer.write(saved)
    return saved.getvalue()


async def test_a_pdf_is_read_by_pages_or_refused_with_a_reason(dsh, agent):
    dsh.file("a.PDF", pdf("First words", "", "Last words"))
    start = await read(agent, "a.PDF", limit=2)
    assert start.text == "1: --- page 1 of 3 ---\n2: First words\n(More follows: use offset=3)"
    rest = (await read(agent, "a.PDF", offset=3)).text
    assert "scanned image" in rest and "6: Last words" in rest
    dsh.file("locked.pdf", pdf("secret", password="x")), dsh.file("cut.pdf", pdf("a")[:200])
    assert "needs a password" in (await read(agent, "locked.pdf")).text
    assert "cannot be read as a PDF" in (await read(agent, "cut.pdf")).text


async def test_a_file_too_large_to_hold_is_read_like_a_small_one(dsh, agent, monkeypatch):
    monkeypatch.setattr(reading, "_CHUNK_BYTES", 700)
    for seed in range(60):
        chance = random.Random(seed)
        pieces = ["\n", "\r\n", "a\n", "é" * 300, "😀" * 2001, "b" * 9000 + "\n"]
        dsh.file("a", "\ufeff" * (seed % 2) + "".join(chance.choices(pieces, k=seed)))
        window = {"offset": chance.randint(1, 1 + seed * 2 // 3), "limit": chance.randint(0, 9)}
        texts = []
        for largest in (10**9, -1):
            monkeypatch.setattr(reading, "MAX_HASHED_BYTES", largest)
            texts.append((await execute(agent, "read", file_path="a", **window)).text)
        assert texts[0] == texts[1], seed
