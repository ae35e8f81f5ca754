"""Changes a history that got no usable reply, so that the next request can succeed.

Every change is logged, and the log keeps what was left out.
"""

import re
from collections.abc import Mapping, Sequence

import attrs

from dsh_hookspecs import events
from dsh_hookspecs.errors import Failure, ModelError
from dsh_hookspecs.messages import Block, ImageBlock, Message, ResultBlock, TextBlock
from dsh_hookspecs.models import Header, Llm
from dsh_hookspecs.sessions import Session
from dsh_plugins.kit import Agent
from dsh_plugins.kit.history import images_of
from dsh_plugins.kit.rewinds import standing
from dsh_plugins.models.probes import Probes, emptied
from dsh_plugins.models.sizes import message_tokens

NUDGES = {
    "EMPTY_RESPONSE": (
        "Your last reply was empty. Go on with the task, or give your final answer if it is done."
    ),
    "MALFORMED_REPLY": (
        "Your last tool call could not be read, so nothing ran. Make it again as a proper tool"
        " call with valid JSON arguments, in smaller pieces if it was long."
    ),
    "UNCLEAR_CALL": (
        "Your last reply had a tool call written among its text, so nothing ran. If you meant to"
        " make the call, send it with no text around it. If it was an example, give your answer"
        " again with the example in a code block."
    ),
}
_MAX_NUDGES = 3
_LONG_HISTORY_TOKENS = 4000
_REFUSED_NOTE = (
    "[The provider refused a request with this content, so it is left out. Fetching the same"
    " content again would fail in the same way.]"
)


def nudge(agent: Agent, error: ModelError) -> bool:
    """Tell the model what was wrong with its reply, unless that has failed several times."""
    history = agent.session.history
    latest = history.since(max(0, len(history) - _MAX_NUDGES))
    if all(message.source == "nudge" for message in latest):
        return False
    agent.session.append_message(Message.user(NUDGES[error.code], "nudge"))
    return True


def rewind_advice(session: Session) -> str:
    """Name the turn to go back to after a policy block: the first that has not been answered."""
    turn = latest = session.turn
    is_answered = True
    for event in standing(session.events):
        if started := event.read(events.TurnStarted):
            latest = started.turn
            turn, is_answered = latest if is_answered else turn, False
        elif reply := event.read(events.AssistantMessage):
            turn, is_answered = latest, not reply.message.calls
    return (
        "What was blocked is still in the conversation, so later requests may be blocked too."
        f" To take the conversation and the files back to before it, use `/rewind {turn}`"
        f" or `dsh session rewind --turn {turn}`."
    )


class Recovery:
    """Leaves out what a provider has refused."""

    def __init__(self, llm: Llm, agent: Agent, header: Header, error: ModelError) -> None:
        self._llm, self._agent, self._header, self._error = llm, agent, header, error
        self._session, self._history = agent.session, list(agent.session.history)
        replies = (n for n, message in enumerate(self._history) if message.role == "assistant")
        self._accepted = max(replies, default=0)
        """How many messages the provider has already accepted in an earlier request."""

    async def run(self) -> bool:
        """Say whether anything was changed."""
        pictured = [message for message in self._history if _image_count(message)]
        if self._error.code == "REQUEST_TOO_LARGE":
            return self._drop_images(pictured, (sum(map(_image_count, pictured)) + 1) // 2)
        if self._error.code == "IMAGE_REFUSED" and pictured:
            new = [message for message in self._history[self._accepted :] if _image_count(message)]
            return self._drop_images(new or pictured)
        try:
            return self._is_worth_probing() and await self._probe()
        except ModelError:  # the first failure is the one to report
            return False

    def _is_worth_probing(self) -> bool:
        """Say whether to look for the cause. In a first request, the user can correct it."""
        names_tools = re.search(r"tool|function|schema", str(self._error), re.IGNORECASE)
        is_later = self._accepted or self._session.turn > 1
        return self._error.status in (400, 422, 500) and bool(is_later or names_tools)

    async def _probe(self) -> bool:
        probes = Probes(self._llm, self._session, self._header)
        if await probes.refuses_header(self._header.tools):
            if tool := await probes.refused_tool():
                self._log(f"The tool {tool.name} is", tool=tool.name)
            return tool is not None
        if (message := await probes.refused_message()) is None:
            return await self._compact()
        if _image_count(message):
            return self._drop_images([message])
        if _unsigned(message).content != message.content:
            # A signature fails under another account or deployment, and then so do all the others.
            signed = [each for each in self._history if each.source == message.source]
            changed = {m.id: new for m in signed if (new := _unsigned(m)).content != m.content}
            self._replace(changed, "The model's signed reasoning is")
            return True
        asked = [each for each in self._history[self._accepted :] if each.source == "user"]
        if message in asked[-1:] and self._session.step == 1:
            return False  # the turn would have no task; the next one leaves this message out
        what = {"tool": f"A result of {message.source}", "assistant": "A reply of the model"}
        part = what.get(message.role, "An earlier message")
        self._replace({message.id: emptied(message, _REFUSED_NOTE)}, f"{part} is")
        return True

    async def _compact(self) -> bool:
        """Compact a long history that is refused as a whole, since it is probably too long."""
        if not self._accepted or sum(map(message_tokens, self._history)) < _LONG_HISTORY_TOKENS:
            return False
        guess = ModelError(str(self._error), "CONTEXT_WINDOW_SUSPECTED", status=self._error.status)
        return bool(await self._agent.ctx.hooks.agent_request_error(agent=self._agent, error=guess))

    def _drop_images(self, messages: Sequence[Message], most: int | None = None) -> bool:
        """Leave out the images of these messages, or only the oldest `most` of them."""
        note = f"[An image is left out here, because {str(self._error)[:300]}]"
        changed, dropped = {}, 0

        def stays(image: ImageBlock) -> bool:
            nonlocal dropped
            if dropped == most:
                return True
            dropped += 1
            return False

        def without_images(block: Block) -> Block:
            if isinstance(block, ImageBlock) and not stays(block):
                return TextBlock(f"\n{note}")
            if isinstance(block, ResultBlock):
                kept = tuple(filter(stays, block.images))
                if len(kept) < len(block.images):
                    return attrs.evolve(block, text=f"{block.text}\n{note}", images=kept)
            return block

        for message in messages:
            if (blocks := tuple(map(without_images, message.content))) != message.content:
                changed[message.id] = Message(message.role, blocks, message.source)
        if changed:
            self._replace(changed, "An image is" if dropped == 1 else f"{dropped} images are")
        return bool(changed)

    def _replace(self, changed: Mapping[str, Message], subject: str) -> None:
        self._log(subject, messages=list(changed))
        for id, message in changed.items():
            self._session.append_message(message, replaces=[id, id])

    def _log(self, subject: str, *, messages: Sequence[str] = (), tool: str = "") -> None:
        model, earlier = self._header.config.name, self._session.last(events.PartLeftOut)
        tools = list(earlier.tools) if earlier and earlier.model == model else []
        tools += [tool] if tool else []
        failure = Failure(self._error.code, str(self._error))
        self._session.log(
            events.PartLeftOut(failure=failure, messages=messages, model=model, tools=tools)
        )
        if tool:
            note = f"The provider refused the definition of the tool {tool}, so it is left out."
            self._session.append_message(Message.user(note, "nudge"))
        self._agent.ctx.notice(f"{subject} left out from here on, because {self._error}")


def _unsigned(message: Message) -> Message:
    """Return a message without the data that its provider wanted back, such as signatures."""
    blocks = tuple(
        block if isinstance(block, ImageBlock | ResultBlock) else attrs.evolve(block, replay="")
        for block in message.content
    )
    return Message(message.role, blocks, message.source)


def _image_count(message: Message) -> int:
    return len(images_of(message))
