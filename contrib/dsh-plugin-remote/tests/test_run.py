from dsh_hookspecs.execution import Command, SandboxPolicy, Subprocess
from dsh_plugins.testing import execute


async def test_run_works_on_the_other_machine(dsh, far):
    async with dsh.agent() as agent:
        policy = agent.ctx.require(SandboxPolicy).for_agent(agent)
        command = Command(["sh", "-c", "cat; pwd >&2; exit 3"], agent.cwd)
        done = await agent.ctx.require(Subprocess).run(command, policy, input="hello")
    assert (done.code, done.stdout, done.stderr) == (3, "hello", f"{far}\n")


async def test_a_rule_closes_a_file_there_and_the_refusal_is_explained(dsh, far):
    dsh.settings("permission: {deny: ['read(*.pem)']}")
    (far / "key.pem").write_text("MADE-UP")
    (far / "peek.sh").write_text("cat key.pem")
    async with dsh.agent() as agent:
        text = (await execute(agent, "bash", command="sh peek.sh")).text
    assert "MADE-UP" not in text and "a rule of the user closes" in text
