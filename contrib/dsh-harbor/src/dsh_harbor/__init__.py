"""dsh as an agent for Harbor: `harbor run --agent dsh_harbor:Dsh`."""

from dsh_harbor.agent import Dsh

__all__ = ["Dsh"]
