"""Finds the subagents and the jobs below the agent that the user talks to."""

from dsh_hookspecs.agents import Agents
from dsh_hookspecs.jobs import Job, Jobs
from dsh_plugins.kit import Agent
from dsh_plugins.kit.lineage import ancestry


def family(agent: Agent) -> list[Agent]:
    """Return an agent and its open subagents, at any depth."""
    return [each for each in agent.ctx.require(Agents).live.values() if agent in ancestry(each)]


def all_jobs(agent: Agent) -> dict[Job, Agent]:
    """Return the jobs of an agent and of its subagents, each with its owner."""
    jobs = agent.ctx.get(Jobs)
    return {job: member for member in family(agent) if jobs for job in jobs.list(member)}


def running_jobs(agent: Agent) -> list[Job]:
    return [job for job in all_jobs(agent) if job.status == "running"]
