"""Each mistake in a plugin names the plugin, the place and the fix."""

import pytest
import trio

from dsh_hookspecs.errors import ConfigError

HOOK = "from dsh_plugins.kit import hookimpl\n\n@hookimpl\n"


@pytest.mark.parametrize(
    ("source", "place", "fix"),
    [
        (HOOK + "def sesion_event(): ...", "mine.py:3", "Did you mean 'session_event'?"),
        (HOOK + "def session_event(evnt): ...", "mine.py:3", "Did you mean 'event'?"),
        (HOOK + "async def session_event(): ...", "mine.py:3", "Use `def`"),
        ("\nimport absent_module", "mine.py:2", "`dsh plugin add PACKAGE`"),
        ("from dsh_plugins.kit import hookimp", "mine.py:1", "Did you mean 'hookimpl'?"),
        ("def apply(ctx):\n  ctx.provde('a', 1)", "mine.py:2", "Did you mean 'provide'?"),
        ("def apply(ctx):\n  ctx.tools", "mine.py:2", "Add 'tools' to `inject`"),
        ("inject = ['tols']\ndef apply(ctx): ...", "patch.yml:3", "Did you mean 'tools'?"),
        ("inject = ['zzz']\ndef apply(ctx): ...", "patch.yml:3", "Enable or add a row"),
        ("import asyncio\nasync def apply(ctx):\n  await asyncio.sleep(1)", "mine.py:3", "on trio"),
        ("def aply(ctx): ...", "mine.py", "It needs `apply(ctx)`"),
        ("def apply(): ...", "mine.py:1", "apply(ctx)"),
    ],
)
async def test_a_mistake_in_a_plugin(dsh, source, place, fix):
    dsh.file(dsh.user_home / "mine.py", source)
    dsh.patch("- insert:\n  - {name: tools}\n  - {name: ./mine.py}")
    with pytest.raises(ConfigError) as caught:
        async with dsh.boot(profile=[]):
            pass
    assert all(part in str(caught.value) for part in ("plugin 'mine'", place, fix))


async def test_a_service_that_a_group_keeps_to_itself(dsh):
    dsh.file(dsh.user_home / "clock.py", "def apply(ctx): ctx.provide('clock', 1)")
    dsh.file(dsh.user_home / "bell.py", "inject = ['clock']\ndef apply(ctx): ...")
    group = "{id: night, group: true, isolate: [clock], config: [{name: ./clock.py}]}"
    dsh.patch(f"- insert: [{group}, {{name: ./bell.py}}]")
    with pytest.raises(ConfigError, match="'clock', which is provided only in another group"):
        async with dsh.boot(profile=[]):
            pass


async def test_a_cycle_is_named_once(dsh):
    for name, needs in (("hen", "egg"), ("egg", "hen")):
        source = f"inject, provides = [{needs!r}], [{name!r}]\ndef apply(ctx): ..."
        dsh.file(dsh.user_home / f"{name}.py", source)
    dsh.patch("- insert: [{name: ./hen.py}, {name: ./egg.py}]")
    with pytest.raises(ConfigError, match=r"^[^\n]*cycle: hen -> egg -> hen\. .*ctx\.get[^\n]*$"):
        async with dsh.boot(profile=[]):
            pass


async def test_a_blocking_call_in_a_hook_is_pointed_out(dsh):
    source = "import time\n" + HOOK + "async def session_flush(session):\n  time.sleep(session)"
    dsh.file(dsh.user_home / "mine.py", source)
    dsh.patch("- insert: [{name: dsh_plugins.management.watchdog}, {name: ./mine.py}]")
    notices = []
    async with dsh.boot(profile=[]) as ctx:
        ctx.on("notice", lambda text: notices.append(text) or True)
        while not notices:
            await ctx.hooks.session_flush(session=0.5)
            await trio.testing.wait_all_tasks_blocked()
    (notice,) = notices
    assert all(part in notice for part in ("plugin 'mine'", "mine.py:6", "trio.to_thread"))


CHECKED = """\
from dsh_hookspecs.checks import PositiveInt, Ratio
from dsh_plugins.kit import plugin

@plugin
class Mine:
    wait_ms: PositiveInt | None = None
    shares: dict[str, list[Ratio]] | None = None
"""


@pytest.mark.parametrize(
    ("config", "problem", "line"),
    [
        ("waitMs: -1", "config.waitMs must be above 0", 4),
        ("shares:\n      a:\n      - 0.5\n      - 80", "config.shares.a.1 must be above 0", 7),
        ("wait_ms: 1\n    wat: 2", "config.wat is not a known key", 5),
    ],
)
async def test_a_refused_value_names_its_own_file_and_line(dsh, config, problem, line):
    dsh.file(dsh.user_home / "mine.py", CHECKED)
    entries = f"- insert: [{{name: ./mine.py}}]\n- id: mine\n  config:\n    {config}\n"
    dsh.patch(entries + "- {id: mine, required: true}")
    with pytest.raises(ConfigError, match=rf"{problem}.*\(set in \S+patch.yml:{line}\)"):
        async with dsh.boot(profile=[]):
            pass


async def test_the_inventory_gives_the_type_and_the_check_apart(dsh):
    dsh.file(dsh.user_home / "mine.py", CHECKED)
    dsh.patch("- insert: [{name: ./mine.py}]")
    async with dsh.boot(profile=[]) as ctx:
        (wait, shares) = ctx.loader.inventory()[-1].fields
    assert (wait.type, wait.expected) == ("int | None", "above 0")
    assert shares.type == "dict[str, list[float]] | None"
