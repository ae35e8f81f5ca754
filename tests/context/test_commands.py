from dsh_hookspecs.commands import CommandResult

PLUGIN = """
from dsh_hookspecs.commands import CommandResult, SlashCommand
from dsh_hookspecs.errors import DshError
inject = ["commands"]
def refuse(agent, text): raise DshError("Not now.")
async def number(agent, text): return 3
def apply(ctx):
    add = lambda name, run: ctx.commands.register(name, run, "")
    add("plain", lambda agent, text: text.upper())
    add("quiet", lambda agent, text: None)
    add("refuse", refuse)
    add("number", number)
    add("inner", lambda agent, text: CommandResult(["a"]))
    add("bug", lambda agent, text: 1 / 0)
    ctx.commands.source("more", lambda agent: [SlashCommand("found", lambda: 0, "")])
"""


async def test_a_command_may_be_a_plain_function_and_its_bugs_name_its_plugin(dsh):
    path = dsh.file(dsh.user_home / "mine.py", PLUGIN)
    dsh.patch(f"- insert: [{{id: my-row, name: {path}}}]")
    async with dsh.agent() as agent:
        run = agent.ctx.get("commands").run
        assert await run(agent, "/plain hello") == CommandResult("HELLO")
        assert await run(agent, "/quiet") == CommandResult()
        assert await run(agent, "/refuse") == CommandResult("Not now.", failed=True)
        faults = {"number": "int", "inner": "list", "bug": "ZeroDivision", "found": "TypeError"}
        for name, fault in faults.items():
            result = await run(agent, f"/{name}")
            assert result.failed and "plugin my-row" in result.text and fault in result.text
