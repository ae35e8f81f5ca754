"""The `approval` service: puts a question to whichever app or hook answers, and logs both."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from dsh_hookspecs import events
from dsh_plugins.kit import Service, ToolCall
from dsh_plugins.kit.redaction import redacted

if TYPE_CHECKING:
    from dsh_hookspecs.approval import Answer, DetailKind


class Approvals(Service):
    name = "approval"

    async def ask(
        self,
        call: ToolCall,
        reason: str,
        detail: str | None = None,
        *,
        kind: DetailKind = "arguments",
        rule: str | None = None,
    ) -> Answer:
        from dsh_hookspecs.approval import Answer, Request
        from dsh_plugins.governance.call_details import detail_of

        if detail is None:
            kind, detail = await detail_of(call)
        id, ctx, session = os.urandom(8).hex(), call.agent.ctx, call.agent.session
        session.log(
            events.ApprovalAsked(
                id=id,
                call_id=call.id,
                tool=call.name,
                kind=kind,
                reason=redacted(ctx, reason),
                detail=redacted(ctx, detail),
                rule=redacted(ctx, rule) if rule else None,
            )
        )
        answer: Answer | None = None
        try:
            request = Request(id, call, reason, kind, detail, rule)
            answer = await ctx.hooks.approval_request(request=request) or Answer("unanswered")
        finally:
            outcome = answer.outcome if answer else "cancelled"
            feedback = redacted(ctx, answer.feedback or "") if answer else ""
            session.log(events.ApprovalDecided(id=id, outcome=outcome, feedback=feedback))
        if answer.outcome == "unanswered":
            way_out = f" To let it through, allow the rule {rule}" if rule else ""
            ctx.notice(f"denied {call.name}, since nobody is there to ask ({reason}).{way_out}")
        return answer
