"""Makes sure that leaving a session ends no work without a word."""

from dsh_hookspecs.errors import DshError
from dsh_hookspecs.terminal import Option
from dsh_plugins.apps.terminal.family import family, running_jobs
from dsh_plugins.apps.terminal.service import TerminalService
from dsh_plugins.apps.terminal.text import WARN


async def may_switch(terminal: TerminalService) -> bool:
    """Ask before jobs are stopped for another session. Raises DshError while an agent works."""
    conversation = terminal.conversation
    if not conversation.busy:
        return True
    jobs = running_jobs(conversation.agent)
    if not jobs or any(agent.working for agent in family(conversation.agent)):
        raise DshError("The agent is at work. Wait, or interrupt it with Esc.")
    question = f"Leaving this session stops: {', '.join(job.label for job in jobs)}"
    options = [Option("Stay here", key="n"), Option("Stop and go on", key="y")]
    return await terminal.choose(question, options, search=False) == 1


def report_jobs(terminal: TerminalService) -> None:
    """Name the jobs that end with the conversation that is about to be closed."""
    if (agent := terminal.conversation.agent).ctx.loaded and (jobs := running_jobs(agent)):
        terminal.show([(WARN, f"Stopped the job {job.id}: {job.label}")] for job in jobs)
