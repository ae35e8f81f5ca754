"""The extension points. `tools/pre-execute` is another spelling of `tools_pre_execute`.

Each class holds the hooks of one layer. A spec's shape gives its mode:

- emit (`def`): listeners run in turn; one's error is reported and the others still run.
- bail (`def`, firstresult) and serial (`async def`, firstresult): in turn, until one gives a value.
- service (`def`, firstresult, no arguments): of several providers, the latest row wins.
- parallel (`async def`): all at once.
- waterfall (takes `call_next`): a listener returns a value to skip the rest, or None to pass. It
  may await `call_next`, with keywords to replace arguments; None then stands for that result.

Listeners run in the order of their rows and get the arguments that they name. Outside emit, a
listener's error reaches the caller. An agent's hooks also reach the listeners of its scope.
"""

from dsh_hookspecs.specs.agents import AgentHooks
from dsh_hookspecs.specs.context import ContextHooks
from dsh_hookspecs.specs.conversations import ConversationHooks
from dsh_hookspecs.specs.governance import GovernanceHooks
from dsh_hookspecs.specs.kernel import KernelHooks
from dsh_hookspecs.specs.management import ManagementHooks
from dsh_hookspecs.specs.models import ModelHooks
from dsh_hookspecs.specs.questions import QuestionHooks
from dsh_hookspecs.specs.services import Services
from dsh_hookspecs.specs.sessions import SessionHooks
from dsh_hookspecs.specs.subagents import SubagentHooks
from dsh_hookspecs.specs.terminal import TerminalHooks

__all__ = ["Hooks", "Services"]


class Hooks(
    KernelHooks,
    AgentHooks,
    SessionHooks,
    ModelHooks,
    GovernanceHooks,
    ContextHooks,
    QuestionHooks,
    SubagentHooks,
    ConversationHooks,
    ManagementHooks,
    TerminalHooks,
):
    """Every hook that dsh declares. `ctx.hooks` calls them with these signatures."""
