import gc
import itertools
import os
import sys
import textwrap
from argparse import Namespace

import pytest
import trio

from dsh_hookspecs.agents import AgentOptions
from dsh_hookspecs.errors import ConfigError
from dsh_plugins.testing import call, say

CLOCK = """
from dsh_plugins.kit import Service, plugin

@plugin
class Clock(Service):
    name = "clock"
    time: str = "noon"
"""
BELL = """
inject = ["clock"]

def apply(ctx):
    ctx.provide("bell", f"rings at {ctx.clock.time}")
"""
ROWS = "- insert: [{name: ./clock.py}, {name: ./bell.py}, {name: ./other.py}]\n"


@pytest.fixture
def edit(dsh):
    seconds = itertools.count(1)

    def edit(name, text):
        file = dsh.file(dsh.home / name, textwrap.dedent(text))
        os.utime(file, (0, next(seconds)))  # two edits may fall within one tick of the real clock
        return file

    edit("clock.py", CLOCK)
    edit("bell.py", BELL)
    edit("other.py", "def apply(ctx): ctx.provide('other', object())")
    edit("cordis.patch.yml", ROWS)
    return edit


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("cordis.patch.yml", ROWS + "- {id: clock, merge: {time: dusk}}"),
        ("settings.yaml", "clock: {time: dusk}"),
        ("clock.py", CLOCK.replace("noon", "dusk")),
    ],
)
async def test_an_edit_reloads_its_row_and_the_dependents_alone(dsh, edit, file, text):
    async with dsh.boot(profile=[]) as ctx:
        other, stamps = ctx.other, ctx.loader.stamps()
        edit(file, text)
        assert ctx.loader.stamps() != stamps
        assert await ctx.loader.reload() == (["clock"], [])
        assert (ctx.bell, ctx.other) == ("rings at dusk", other)
        assert await ctx.loader.reload() == ([], [])


@pytest.mark.parametrize(
    ("file", "text", "why"),
    [
        ("cordis.patch.yml", "- insert: [", "cordis.patch.yml:"),
        ("cordis.patch.yml", ROWS + "- {id: clock, disabled: true}", "no enabled row provides"),
        ("cordis.patch.yml", ROWS + "- insert: [{name: ./absent.py}]", "does not exist"),
        ("settings.yaml", "clock: {tim: dusk}", "Did you mean 'time'"),
        ("clock.py", "def apply(ctx:", "clock.py:1"),
        ("clock.py", "def apply(ctx): 1 / 0", "ZeroDivisionError"),
        ("clock.py", "import sys; sys.exit()", "'clock' failed"),
        ("bell.py", "def apply(ctx): ctx.on('no/such', print)", "no hook 'no_such'"),
    ],
)
async def test_a_broken_edit_keeps_the_last_good_tree_and_says_why(dsh, edit, file, text, why):
    async with dsh.boot(profile=[]) as ctx:
        edit(file, text)
        for _ in range(2):
            with pytest.raises(ConfigError) as caught:
                await ctx.loader.reload()
            assert why in str(caught.value)
            assert ctx.bell == "rings at noon"
        edit("cordis.patch.yml", ROWS)
        edit("clock.py", CLOCK)
        edit("bell.py", BELL)
        edit("settings.yaml", "clock: {time: dusk}")
        await ctx.loader.reload()
        assert ctx.bell == "rings at dusk"


async def test_a_module_of_a_package_folder_is_read_anew(dsh, edit, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    edit("pack/__init__.py", "from .part import N\ndef apply(ctx): ctx.provide('number', N)")
    edit("pack/part.py", "N = 1")
    edit("cordis.patch.yml", "- insert: [{name: ./pack}]")
    async with dsh.boot(profile=[]) as ctx:
        edit("pack/part.py", "N = 2")
        await ctx.loader.reload()
        assert ctx.number == 2


async def test_groups_have_providers_of_their_own_and_reload_by_the_member(dsh, edit):
    edit("note.py", "inject = ['clock']\ndef apply(ctx, config): ctx.provide('heard', ctx.clock)")
    group = """
- insert:
    - id: night
      group: true
      isolate: [clock]
      config:
        - {id: night-clock, name: ./clock.py, config: {time: midnight}}
        - {name: ./note.py}
"""
    edit("cordis.patch.yml", ROWS + group)
    async with dsh.boot(profile=[]) as ctx:
        assert (ctx.clock.time, ctx.heard.time) == ("noon", "midnight")
        edit("settings.yaml", "night-clock: {time: dawn}")
        assert (await ctx.loader.reload()).changed == ["night-clock"]
        assert (ctx.clock.time, ctx.heard.time) == ("noon", "dawn")
        edit("cordis.patch.yml", ROWS + group + "- {id: night, disabled: true}")
        assert (await ctx.loader.reload()).changed == ["night", "night-clock", "note"]
        assert ctx.get("heard") is None


@pytest.mark.parametrize(
    ("more", "waits"),
    [
        ("- {id: clock, merge: {time: dusk}}", "clock"),
        ("- {id: clock, disabled: true}", "clock"),
        ("- insert: [{id: rival, name: ./clock.py, config: {time: dusk}}]", "rival"),
    ],
)
async def test_what_the_app_stands_on_waits_for_the_next_start(dsh, edit, more, waits):
    async with dsh.boot(profile=[]) as ctx:
        ctx.kernel.pin("bell")
        edit("cordis.patch.yml", f"{ROWS}{more}\n- {{id: other, disabled: true}}")
        assert await ctx.loader.reload() == (["other"], [waits])
        assert (ctx.bell, ctx.get("other")) == ("rings at noon", None)


async def test_so_does_the_owner_of_a_scope_that_the_app_works_in(dsh, edit):
    async with dsh.boot(profile=[]) as ctx:
        ctx.kernel.pin("bell")
        fibers = {fiber.id: fiber for fiber in ctx.kernel.root.walk()}
        session = await fibers["bell"].ctx.branch(await fibers["other"].ctx.branch())
        edit("cordis.patch.yml", ROWS + "- {id: other, disabled: true}")
        assert await ctx.loader.reload() == ([], ["other"])
        assert session.fiber.active


async def test_a_reloaded_row_gets_the_flags_again(dsh, edit):
    source = """
        def apply(ctx):
            ctx.on("cli/options", lambda parser: parser.add_argument("--new", default="default"))
            ctx.on("cli/parsed", lambda args: ctx.provide("flags", vars(args)) and None)
    """
    async with dsh.boot(profile=[]) as ctx:
        ctx.loader.args = Namespace(old="given")
        edit("other.py", source)
        await ctx.loader.reload()
        assert ctx.flags == {"old": "given", "new": "default"}


async def test_an_edit_that_hangs_is_taken_back(dsh, edit, autojump_clock):
    async with dsh.boot(profile=[]) as ctx:
        edit("bell.py", "import trio\nasync def apply(ctx): await trio.sleep_forever()")
        with pytest.raises(ConfigError, match="'bell' took over 30 s"):
            await ctx.loader.reload()
        assert ctx.bell == "rings at noon"


async def test_an_added_patch_is_not_read_again_once_it_is_not_trusted(dsh, edit):
    trusted = [True]
    async with dsh.boot(profile=[]) as ctx:
        project = edit("project.yml", "- {id: clock, merge: {time: dusk}}")
        await ctx.loader.add_patch(project, lambda: bool(trusted))
        edit("project.yml", "- {id: clock, merge: {time: never}}")
        trusted.clear()
        with pytest.raises(ConfigError, match="not trusted"):
            await ctx.loader.reload()
        assert ctx.bell == "rings at dusk"


async def test_rows_attached_to_a_scope_end_with_it(dsh, edit, capsys):
    async with dsh.boot(profile=[]) as ctx:
        scope = await ctx.branch()
        mode = edit("mode.yml", "- insert: [{name: ./clock.py, config: {time: dusk}}]")
        await ctx.loader.attach(scope, mode)
        assert (scope.get("clock").time, ctx.clock.time) == ("dusk", "noon")
        with pytest.raises(ConfigError, match="does not exist"):
            await ctx.loader.attach(await ctx.branch(), edit("bad.yml", "- insert: [{name: x.py}]"))
        assert capsys.readouterr().err == ""  # the error says it all
        await scope.fiber.dispose()
        assert scope.get("clock").time == "noon"


async def test_the_watcher_applies_edits_in_the_middle_of_a_session(dsh, edit):
    source = "from dsh_plugins.kit import tool\n@tool\ndef word():\n  'A word.'\n  return {}"
    edit("word.py", source.format("'old'"))
    edit("cordis.patch.yml", "- insert: [{name: ./word.py}]")
    dsh.patch("- {id: hmr, disabled: false, config: {intervalMs: 10}}")
    dsh.script(*[call("word"), say("Done.")] * 3)
    send, notices = trio.open_memory_channel(10)
    async with dsh.boot() as ctx:
        ctx.on("notice", lambda text: send.send_nowait(text) or True)
        agent = await ctx.agents.start(AgentOptions())
        await agent.run("Go.")
        for value, told in [("(", "was not applied"), ("'new'", "reloaded word.")]:
            edit("word.py", source.format(value))
            assert told in await notices.receive()
            await agent.run("Go.")
    assert dsh.requests[-1].tool_results() == ["old", "old", "new"]


async def test_the_watcher_can_reload_itself_away(dsh):
    patch = dsh.patch("- {id: hmr, disabled: false, config: {intervalMs: 10}}")
    reloaded = trio.Event()
    async with dsh.boot() as ctx:
        ctx.on("loader_reloaded", lambda: reloaded.set())
        patch.write_text("[]")
        await reloaded.wait()
        assert {row.id: row.state for row in ctx.loader.inventory()}["hmr"] == "DISABLED"


BUSY = """
import attrs, trio
from dsh_plugins.kit import plugin

@attrs.frozen
class Inner:
    size: int

@plugin
class Busy:
    inner: Inner
    version: int = {number}

    async def apply(self, ctx):
        await ctx.enter(open(__file__))
        ctx.spawn(trio.sleep_forever)
        ctx.on("session/event", print)
        ctx.provide("version", self.version)
"""


@pytest.mark.slow
async def test_many_reloads_leave_objects_tasks_and_descriptors_flat(dsh, edit):
    async def after_reloads(numbers):
        for number in numbers:
            edit("busy.py", BUSY.format(number=number))
            await ctx.loader.reload()
            assert ctx.version == number
        await trio.testing.wait_all_tasks_blocked()
        gc.collect()
        tasks = trio.lowlevel.current_statistics().tasks_living
        # Trio keeps up to a thousand spent deadlines, each a scope in a tuple.
        kept = [item for item in gc.get_objects() if type(item) not in (trio.CancelScope, tuple)]
        return len(kept), tasks, len(os.listdir("/dev/fd"))

    edit("busy.py", BUSY.format(number=0))
    edit("cordis.patch.yml", "- insert: [{name: ./busy.py, config: {inner: {size: 1}}}]")
    async with dsh.boot(profile=[]) as ctx:
        objects, *counts = await after_reloads(range(1, 50))
        objects_later, *counts_later = await after_reloads(range(50, 350))
    assert counts_later == counts
    assert objects_later - objects < 150


async def test_the_inventory_describes_fields_and_hides_secrets(dsh, edit):
    edit("clock.py", CLOCK + '    """When it is."""\n    token: str | None = None\n')
    edit("settings.yaml", "clock: {token: hunter2}")
    async with dsh.boot(profile=[]) as ctx:
        clock, bell, _ = ctx.loader.inventory()
    assert (clock.state, clock.provides, bell.inject) == ("ACTIVE", ["clock"], ["clock"])
    assert clock.fields[0] == ("time", "str", "noon", False, "When it is.", "")
    assert clock.fields[1].type == "str | None"
    assert "hunter2" not in repr(clock)
