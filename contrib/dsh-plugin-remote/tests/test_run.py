from dsh_hookspecs.execution import Command, SandboxPolicy, Subprocess


async def test_run_works_on_the_other_machine(dsh, far):
    async with dsh.agent() as agent:
        policy = agent.ctx.require(SandboxPolicy).for_agent(agent)
        command = Command(["sh", "-c", "cat; pwd >&2; exit 3"], agent.cwd)
        done = await agent.ctx.require(Subprocess).run(command, policy, input="hello")
    assert (done.code, done.stdout, done.stderr) == (3, "hello", f"{far}\n")
