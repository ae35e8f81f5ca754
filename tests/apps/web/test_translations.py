"""Every built-in text that the page can show has a Chinese translation."""

import ast
import importlib
import json
import re

import pytest
from playwright.sync_api import expect

from dsh_core.forms import define
from dsh_core.inventory import fields_of, hook_specs
from dsh_hookspecs.agents import AgentOptions
from dsh_plugins.apps.web import STATIC
from support import ROOT
from web_support import open_page

STRING = r'"(?:[^"\\]|\\.)*"'
PLACEHOLDER = re.compile(r"{\w*}")
WITH_MESSAGES = [
    "apps/web",
    "orchestration/worktrees",
    "orchestration/schedules",
    "kit/user_git.py",
]
NOT_FOR_THE_PAGE = {"address", "app", "gate", "process", "command", "mentions", "tools"}
"""Their sentences are for a terminal or for the model."""
FOR_THE_MODEL = ("Not shown here", "Its ", "Revert ", "This workspace", "If the task", "{} was due")


def table(name):
    pairs = re.findall(rf"^  ({STRING}|\w+):\s+({STRING}),$", (STATIC / name).read_text(), re.M)
    return {json.loads(key) if key[0] == '"' else key: json.loads(text) for key, text in pairs}


PAGE, MESSAGES, PLUGINS = (table(f"zh/{name}.js") for name in ("page", "messages", "plugins"))


def outline(sentence):
    return PLACEHOLDER.sub("{}", sentence).lower()


def texts_in(node):
    """Yield the strings of some code, with `{}` for each value. Docstrings are left out."""
    match node:
        case ast.Expr(value=ast.Constant()):
            pass
        case ast.Constant(value=str(text)):
            yield text
        case ast.JoinedStr(values=parts):
            yield "".join(p.value if isinstance(p, ast.Constant) else hole(p) for p in parts)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from texts_in(child)


def hole(part):
    """A value with one of these names is made of whole sentences, which are found elsewhere."""
    is_prose = re.match(r"problem|advice|_ADVICE|risk|told|where", ast.unparse(part.value))
    return "" if is_prose else "{}"


def server_sentences():
    for place in (ROOT / "dsh_plugins" / name for name in WITH_MESSAGES):
        for path in [place] if place.is_file() else place.rglob("*.py"):
            if path.stem not in NOT_FOR_THE_PAGE:
                for text in texts_in(ast.parse(path.read_text())):
                    sentences = re.split(r"(?<=[.?])(?: |(?={}$))", text.strip())
                    yield from (s for s in sentences if re.fullmatch(r"[^\\\n]*\w \S.*\.", s))


def test_every_text_in_a_script_is_translated():
    source = "".join(path.read_text() for path in STATIC.rglob("*.js"))
    assert {*map(json.loads, re.findall(rf"\bt\(\s*({STRING})", source))} - PAGE.keys() == set()


def test_every_message_of_the_server_is_translated():
    known = {*map(outline, MESSAGES)}
    shown = (sentence for sentence in server_sentences() if not sentence.startswith(FOR_THE_MODEL))
    assert sorted({s for s in shown if outline(s) not in known}) == []


def test_a_translation_has_the_placeholders_of_its_text():
    for english, chinese in (PAGE | MESSAGES).items():
        assert {*PLACEHOLDER.findall(english)} == {*PLACEHOLDER.findall(chinese)}, english


async def test_every_row_field_mode_command_and_view_is_translated(dsh):
    described, texts = set(), set()
    async with dsh.boot(profile="web") as ctx:
        for row in ctx.loader.inventory():
            module = importlib.import_module(ctx.loader.installed.target(row.name)[0])
            fields = fields_of(define(module, hook_specs(ctx)).config_class)
            described |= {row.name, *(f"{row.name}.{field.name}" for field in fields if field.doc)}
            texts |= {field.expected for field in fields if field.expected}
        for mode, summary in ctx.modes.list().items():
            agent = await ctx.agents.start(AgentOptions(choices={"mode": mode}))
            texts |= {f"mode:{mode}", summary}
            texts |= {command.description for command in ctx.commands.available(agent).values()}
        texts |= {part["title"] for part in ctx.web._listing(None) if part["slot"] != "page"}
    assert sorted(described - PLUGINS.keys()) == [], "add these to static/zh/plugins.js"
    assert sorted(texts - PAGE.keys()) == [], "add these to static/zh/page.js"


@pytest.mark.slow
def test_rows_ranges_and_refusals_are_shown_in_chinese(browser, site):
    with open_page(browser, site, locale="zh-CN") as page:
        page.goto(f"{site.url}/settings/plugins")
        row = page.locator("[data-row=tool-bash]")
        row.locator("strong").click()
        expect(row).to_contain_text(PLUGINS["tool-bash"])
        expect(row).to_contain_text(PLUGINS["tool-bash.max_output_bytes"])
        expect(row.locator(".field").first).to_contain_text("必须大于 0")
        row.get_by_role("textbox").first.fill("-5")
        row.get_by_role("button", name="保存").click()
        expect(row.get_by_role("alert")).to_have_text("timeout_ms 必须大于 0。")
        page.get_by_role("switch", name="llm-protocols").click()
        expect(page.locator(".toast")).to_have_text(re.compile("未保存.*默认模型的协议"))
