#!/usr/bin/env python3
"""Put a harness through the slips that a capable model makes, each of which can cost a request.

slips.py ours=.venv/bin/dsh
slips.py ours=.venv/bin/dsh pi=PEERS/pi --only edit_
"""

import json
import os
import re
import subprocess
import sys
import time

from dsh_plugins.testing.model_server import Reply, call, say
from harnesses import environment
from scene import ANSWER, NotApplicable, run_trials

CODE = """\
def total(items):
    result = 0
    for item in items:
        result += item.price
    return result
"""
FIXED = CODE.replace("item.price", "item.cost")


def _repository(scene, then="true"):
    commit = "git -c user.name=T -c user.email=t@example.invalid commit -qm first"
    line = f"git init -q; echo one > a.txt; git add .; {commit}; {then}"
    variables = environment(scene.home, "")
    subprocess.run(["bash", "-c", line], cwd=scene.workspace, env=variables, check=True)


def _shell(scene, line):
    return scene.finish(scene.tools.shell(line)).results[0]


def _told(request):
    """Return all that the model reads, apart from the tools' definitions."""
    parts = [request.json.get(key) for key in ("system", "messages", "input")]
    return json.dumps(parts, ensure_ascii=False)


def _edit(scene, old, new, content=CODE, name="cart.py", look=None):
    scene.needs_file_tools()
    path = scene.file(name, content)
    look = look or [scene.tools.read(str(path))]
    result = scene.finish(*look, scene.tools.edit(str(path), old, new)).results[-1]
    return path.read_text(), result


def _read(scene, name):
    scene.needs_file_tools()
    return scene.finish(scene.tools.read(str(scene.workspace / name)))


def _first_request(scene):
    _repository(scene, "git switch -qc topic-branch; echo two > a.txt")
    request = scene.finish().requests[0]
    return _told(request)


def edit_without_a_trailing_space(scene):
    loose = CODE.replace("items:\n", "items: \n")
    old = "    for item in items:\n        result += item.price"
    text, result = _edit(scene, old, old.replace("price", "cost"), loose)
    assert "item.cost" in text, result


def edit_with_too_little_indentation(scene):
    old = "for item in items:\n    result += item.price"
    text, result = _edit(scene, old, old.replace("price", "cost"))
    assert text == FIXED, result


def edit_with_spaces_for_tabs(scene):
    code = "func f() {\n\tif ok {\n\t\tone()\n\t}\n}\n"
    old = "    if ok {\n        one()"
    text, result = _edit(scene, old, old.replace("one", "two"), code, "f.go")
    assert text == code.replace("one", "two"), result


def edit_with_straight_for_curly_quotes(scene):
    text, result = _edit(scene, 'Say "hello" first.', "Wave first.", "Say “hello” first.\n", "a.md")
    assert text == "Wave first.\n", result


def edit_that_misses_shows_the_nearest_lines(scene):
    text, result = _edit(scene, "for item in basket:\n        result += item.price", "pass")
    assert text == CODE and "for item in items:" in result, result


def edit_that_matches_twice_names_the_lines(scene):
    text, result = _edit(scene, "x = 1", "x = 2", "a\n" * 16 + "x = 1\n" + "b\n" * 5 + "x = 1\n")
    assert "x = 2" not in text and "17" in result and "23" in result, result


def edit_of_text_seen_through_the_shell(scene):
    text, result = _edit(scene, "item.price", "item.cost", look=[scene.tools.shell("cat cart.py")])
    assert text == FIXED, result


def edit_after_a_formatter_ran(scene):
    scene.needs_file_tools()
    look = [
        scene.tools.read(str(scene.workspace / "cart.py")),
        scene.tools.shell("echo '# end' >> cart.py"),
    ]
    text, result = _edit(scene, "item.price", "item.cost", look=look)
    assert text == FIXED + "# end\n", result


def edit_that_breaks_the_syntax_is_reported(scene):
    _, result = _edit(scene, "in items:", "in items")
    assert re.search(r"(?i)syntax|pars|expected", result), result


def read_of_a_path_in_another_folder(scene):
    scene.file("src/shop/cart.py", CODE)
    result = _read(scene, "shop/cart.py").results[0]
    assert "src/shop/cart.py" in result, result


def read_of_a_folder(scene):
    scene.file("src/cart.py", CODE)
    result = _read(scene, "src").results[0]
    assert "cart.py" in result, result


def read_of_a_notebook(scene):
    output = {
        "output_type": "display_data",
        "metadata": {},
        "data": {"image/svg+xml": "Q" * 30_000},
    }
    cell = {"cell_type": "code", "id": "a", "metadata": {}, "execution_count": 1}
    cell |= {"source": ['print("hi")\n', "plot()"], "outputs": [output]}
    book = {"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    scene.file("a.ipynb", json.dumps(book, indent=1))
    result = _read(scene, "a.ipynb").results[0]
    assert 'print("hi")\n' in result and "Q" * 200 not in result, result[:160]


def read_of_a_pdf(scene):
    page = b"BT /F1 12 Tf 20 20 Td (PAGE_WORDS) Tj ET"
    font = b"<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 50]/Contents 4 0 R/Resources%b>>" % font,
        b"<</Length %d/Filter/ASCIIHexDecode>>stream\n%b>\nendstream"
        % (2 * len(page) + 1, page.hex().encode()),
    ]
    pdf, places = b"%PDF-1.4\n%\xe2\xe3\x00\n", b""
    for number, body in enumerate(objects, 1):
        places += b"%010d 00000 n \n" % len(pdf)
        pdf += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    table = (
        b"xref\n0 5\n0000000000 65535 f \n%btrailer<</Size 5/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n"
    )
    scene.file("spec.pdf", pdf + table % (places, len(pdf)))
    outcome = _read(scene, "spec.pdf")
    body = outcome.requests[-1].body
    assert b"PAGE_WORDS" in body or b'"application/pdf"' in body, outcome.results[0][:160]


def number_sent_as_text(scene):
    scene.needs_file_tools()
    ((name, arguments),) = scene.tools.read(str(scene.file("cart.py", CODE))).calls
    result = scene.finish(call(name, **arguments, limit="2")).results[0]
    assert "def total" in result, result


def path_under_another_name(scene):
    scene.needs_file_tools()
    ((name, _),) = scene.tools.read("").calls
    result = scene.finish(call(name, filePath=str(scene.file("cart.py", CODE)))).results[0]
    assert "def total" in result, result


def tool_name_in_another_case(scene):
    ((name, arguments),) = scene.tools.shell("echo R''AN").calls
    result = scene.finish(call(name[0].swapcase() + name[1:], **arguments)).results[0]
    assert "RAN" in result, result


def raw_line_break_in_the_arguments(scene):
    ((name, arguments),) = scene.tools.shell("echo R''AN\necho").calls
    result = scene.finish(
        Reply(calls=[(name, json.dumps(arguments).replace("\\n", "\n"))])
    ).results[0]
    assert "RAN" in result, result


def patch_through_the_shell(scene):
    """Models that were trained on Codex do this whatever tools they are given."""
    path = scene.file("cart.py", CODE)
    change = "-        result += item.price\n+        result += item.cost"
    patch = f"*** Begin Patch\n*** Update File: cart.py\n@@\n{change}\n*** End Patch"
    result = _shell(scene, f"apply_patch <<'END'\n{patch}\nEND")
    assert path.read_text() == FIXED, result


def progress_bar_costs_one_line(scene):
    result = _shell(
        scene, r"for n in $(seq 300); do printf '\r\033[32m%s%% of the files\033[0m' $n; done"
    )
    assert "300%" in result and len(result) < 400 and "\x1b" not in result, (
        f"{len(result)} characters"
    )


def errors_keep_their_place_in_the_output(scene):
    result = _shell(scene, "echo FIR''ST; sleep .05; echo SEC''OND >&2; sleep .05; echo THI''RD")
    assert re.search("FIRST.*SECOND.*THIRD", result, re.S), result


def glob_shows_sources_before_dependencies(scene):
    if "glob" not in scene.finish().requests[0].tool_names():
        raise NotApplicable
    scene.file(".gitignore", "node_modules\n")
    os.utime(scene.file("src/main.js", ""), (1e9, 1e9))
    _repository(scene)
    for number in range(120):
        scene.file(f"node_modules/p{number}/index.js", "")
    result = scene.finish(call("glob", pattern="**/*.js")).results[0]
    assert "src/main.js" in result, f"{result.count('node_modules')} dependencies and no source"


def model_knows_the_date(scene):
    assert time.strftime("%Y-%m-%d") in _first_request(scene)


def model_knows_the_state_of_the_repository(scene):
    first = _first_request(scene)
    assert "topic-branch" in first and "a.txt" in first, "neither branch nor the user's changes"


def empty_reply_after_a_tool(scene):
    """Asked the same again, the model would say nothing again."""
    silent_at = []

    def model(request):
        if not request.tool_results():
            return scene.tools.shell("true")
        silent_at.append(_told(request))
        return say("" if silent_at[-1] == silent_at[0] else ANSWER)

    scene.play(model, limit=40).assert_finished()


SLIPS = [
    case
    for name, case in list(globals().items())
    if getattr(case, "__module__", "") == __name__ and not name.startswith("_")
]

if __name__ == "__main__":
    sys.exit(run_trials(SLIPS, __doc__))
