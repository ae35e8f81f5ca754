from functools import partial
from types import ModuleType

import pytest
import trio

from dsh_core import State, hookimpl, hookspec, open_kernel
from dsh_core.inventory import hook_specs
from dsh_hookspecs.errors import ConfigError, DshError


class Specs:
    @hookspec
    def rung(self, tone, times): ...

    @hookspec
    async def gathered(self): ...

    @hookspec(firstresult=True)
    async def asked(self, question): ...

    @hookspec(firstresult=True)
    async def shaped(self, value, call_next): ...


@pytest.fixture
async def ctx():
    async with open_kernel() as kernel:
        kernel.ctx.declare(Specs)
        yield kernel.ctx


async def test_emit_takes_any_callable_and_survives_an_error(ctx, capsys):
    heard = []
    ctx.on("rung", lambda: 1 / 0)
    ctx.on("rung", heard.append)
    ctx.on("rung", lambda times: heard.append(times))
    ctx.on("rung", print)
    ctx.hooks.rung(tone="low", times=2)
    out, err = capsys.readouterr()
    assert (heard, out) == (["low", 2], "low 2\n")
    assert "ZeroDivisionError" in err


async def test_listeners_run_in_row_order_whichever_loaded_first(ctx, autojump_clock):
    heard = []

    def row(name, delay, **options):
        async def apply(ctx):
            await trio.sleep(delay)
            ctx.on("rung", lambda: heard.append(name), **options)

        ctx.plugin(apply)

    row("last", 0, trylast=True)
    row("one", 3)
    row("two", 1)
    row("first", 2, tryfirst=True)
    await ctx.kernel.settled()
    ctx.hooks.rung(tone="", times=0)
    assert heard == ["first", "one", "two", "last"]


async def test_parallel_overlaps_and_lets_all_finish(ctx, autojump_clock):
    done = []

    async def slow():
        await trio.sleep(5)
        done.append(trio.current_time() - began)

    began = trio.current_time()
    for listener in (slow, lambda: 1 / 0, slow):
        ctx.on("gathered", listener)
    with pytest.raises(ZeroDivisionError):
        await ctx.hooks.gathered()
    assert done == [5, 5]


async def test_serial_stops_at_the_first_value(ctx):
    for listener in (lambda: None, lambda question: question * 2, lambda: 1 / 0):
        ctx.on("asked", listener)
    assert await ctx.hooks.asked(question=21) == 42


async def test_waterfall_passes_wraps_replaces_and_short_circuits(ctx):
    def wrapper():
        return f"[{(yield)}]"

    async def replaces(value, call_next):
        await call_next(value=value.upper())

    ctx.on("shaped", wrapper, wrapper=True)
    ctx.on("shaped", lambda value: "cut" if value == "stop" else None)
    ctx.on("shaped", replaces)
    assert await ctx.hooks.shaped(value="a", call_next=lambda value: f"{value}!") == "[A!]"
    assert await ctx.hooks.shaped(value="stop", call_next=lambda value: 1 / 0) == "[cut]"


async def test_mistakes_in_a_listener_name_the_fix(ctx):
    async def awaited(): ...

    for hook, listener, advice in [
        ("tools/pre-exeute", print, "Did you mean 'tools_pre_execute'"),
        ("rung", lambda tones: None, "Did you mean 'tone'"),
        ("rung", lambda *, tones: None, "Did you mean 'tone'"),
        ("rung", partial(lambda a, tones: None, 1), "Did you mean 'tone'"),
        ("rung", awaited, "Use `def`"),
    ]:
        with pytest.raises(ConfigError, match=advice):
            ctx.on(hook, listener)


async def test_a_hook_that_nobody_declares_fails_its_listener_once_all_are_up(ctx):
    class Later:
        @hookspec
        def later(self): ...

    patient = ctx.plugin(lambda ctx: ctx.on("later", print))
    mistaken = ctx.plugin(lambda ctx: ctx.on("never", print))
    ctx.plugin(lambda ctx: ctx.declare(Later))
    await ctx.kernel.settled()
    assert (patient.state, mistaken.state) == (State.ACTIVE, State.FAILED)


@pytest.mark.parametrize(
    ("hook", "value", "expected"),
    [
        ("tools_post_execute", "text", "returned str .* expects ToolResult"),
        ("tools_guard", True, r"returned bool .* expects Deny \| None"),
        ("tools_offer", ["read"], r"returned list\[str\] .* expects Sequence\[ToolSchema\]"),
    ],
)
async def test_a_result_of_the_wrong_type_names_the_plugin(ctx, hook, value, expected):
    await ctx.plugin(lambda ctx: ctx.on(hook, lambda: value), id="mine")
    with pytest.raises(DshError, match=f"plugin 'mine' {expected}"):
        await getattr(ctx.hooks, hook)(**dict.fromkeys(hook_specs(ctx)[hook].arguments))


async def test_a_result_that_nobody_wants_does_not_stop_the_other_listeners(ctx, capsys):
    heard = []
    ctx.on("cli_parsed", lambda: 1)
    ctx.on("cli_parsed", heard.append)
    await ctx.hooks.cli_parsed(args="flags")
    assert heard == ["flags"]
    assert "returned int from the hook cli_parsed" in capsys.readouterr().err


async def test_pluggy_holds_the_plugin_object_and_a_module_can_be_mounted_twice(ctx):
    module, heard = ModuleType("twice"), []
    module.rung = hookimpl(lambda tone: heard.append(tone))
    first, _ = await ctx.plugin(module), await ctx.plugin(module)
    assert ctx.kernel.listeners.hook.rung.get_hookimpls()[0].plugin is module
    ctx.hooks.rung(tone="both", times=1)
    await first.dispose()
    ctx.hooks.rung(tone="one", times=1)
    assert heard == ["both", "both", "one"]


async def test_a_late_spec_fails_only_the_listener_that_does_not_fit(ctx):
    class Later:
        @hookspec
        def early(self): ...

        @hookspec
        def later(self, value): ...

    async def declare(ctx):
        await trio.testing.wait_all_tasks_blocked()
        ctx.declare(Later)

    right = ctx.plugin(lambda ctx: ctx.on("later", lambda value: None))
    wrong = ctx.plugin(lambda ctx: ctx.on("later", lambda valu: None))
    declarer = ctx.plugin(declare)
    await ctx.settled()
    assert right.active and declarer.active and "Did you mean 'value'" in str(wrong.error)
    await declarer.dispose()
    await ctx.settled()
    assert right.active
