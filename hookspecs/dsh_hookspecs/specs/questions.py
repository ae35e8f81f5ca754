"""The hooks about the questions that a model asks its user."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dsh_hookspecs import first

if TYPE_CHECKING:
    from collections.abc import Sequence

    from dsh_hookspecs.agents import Agent
    from dsh_hookspecs.questions import Question, UserAnswer


class QuestionHooks:
    @first
    async def user_questions(
        self, agent: Agent, questions: Sequence[Question]
    ) -> Sequence[UserAnswer] | None:
        """Ask the user. Return None if nobody is there, and an empty list if they declined."""
