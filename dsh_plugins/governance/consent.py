"""Decides whether a call needs the user's approval, and asks for it."""

from collections.abc import Sequence

from dsh_hookspecs.approval import Approval, Permission, Rule
from dsh_plugins.governance import file_rules, rules
from dsh_plugins.governance.grants import grant_for
from dsh_plugins.governance.permission import is_unconfined_change
from dsh_plugins.kit import Allow, Ask, Deny, ToolCall
from dsh_plugins.kit.lineage import ancestry


async def find_denial(call: ToolCall, known: Sequence[Rule]) -> Deny | None:
    rule = await _deciding_rule(call, await rules.subjects_of(call), known)
    return _denial(rule) if rule and rule.verdict == "deny" else None


async def authorize(call: ToolCall, decision: Allow | Ask, known: Sequence[Rule]) -> Allow | Deny:
    """Ask the user once, with every reason. `call.granted` is the access that the call wants."""
    ctx, subjects = call.agent.ctx, await rules.subjects_of(call)
    reasons = []
    if call.granted:
        if isinstance(grant := await grant_for(call, known, subjects), Deny):
            return grant
        call, rule = call._replace(granted=grant.granted), grant.rule
        if rule and rule.verdict == "deny":
            return _denial(rule)
        if not (why := str(call.arguments.get("justification", "")).strip()):
            return Deny("sandbox_permissions needs a justification for the user to read.")
        if not (rule and rule.verdict == "allow"):
            reasons.append(f"it asks {grant.wording}: {why}")
        else:  # such a rule also competes with the `ask` rules about the command or file itself
            known = [_without_grant(each, grant.granted) for each in known]
    rule = await _deciding_rule(call, subjects, known)
    if reason := _reason_to_ask(call, decision, rule):
        reasons.append(reason)
    if not reasons:
        return Allow(call)
    # Offer "always" only if one rule would end the question. None outranks a hook's question.
    no_rule_helps = isinstance(decision, Ask) or bool(call.granted and reason)
    # Nor does one outrank another product's rule, or a rule about a file that a command names.
    if rule and rule.verdict == "ask":
        is_about_a_file = rule != rules.decide(known, call, subjects, None)
        no_rule_helps = no_rule_helps or bool(rule.origin) or is_about_a_file
    offer = None if no_rule_helps else rules.exact_rule(call, subjects)
    answer = await ctx.require(Approval).ask(call, "; ".join(reasons), rule=offer)
    if answer.outcome == "always" and offer:
        ctx.require(Permission).remember(ancestry(call.agent)[-1].session.info.cwd, "allow", offer)
    if answer.allowed:
        return Allow(call)
    if answer.outcome == "unanswered":
        return Deny(f"this needs approval ({'; '.join(reasons)}), and nobody is there to give it.")
    return Deny(f"the user said no. {answer.feedback or 'Do not try to get around that.'}")


def _without_grant(rule: Rule, granted: str) -> Rule:
    plain = rule.text.removeprefix(f"{granted}:")
    return rule._replace(text=plain) if rule.verdict == "allow" else rule


async def _deciding_rule(
    call: ToolCall, subjects: Sequence[rules.Subject], known: Sequence[Rule]
) -> Rule | None:
    rule = rules.decide(known, call, subjects, None)
    if subjects[0].family != "bash" or (rule and rule.verdict == "deny"):
        return rule
    other = await file_rules.restriction_on_files(call, subjects[0].text, known)
    if other and other.verdict == "ask" and rule and rule.verdict == "ask" and rule.origin:
        return rule
    return other or rule


def _reason_to_ask(call: ToolCall, decision: Allow | Ask, rule: Rule | None) -> str | None:
    if isinstance(decision, Ask):
        return decision.reason or "a plugin says to ask"
    if rule and rule.origin and rule.verdict == "ask":
        return f"the rule {rule.text} of {rule.origin} says to ask"
    if decision.approved or (rule and rule.verdict == "allow"):
        return None
    if rule:
        return f"the rule {rule.text} says to ask"
    if is_unconfined_change(call):
        return "the preset is read-only, and this tool runs outside the sandbox"
    return None


def _denial(rule: Rule) -> Deny:
    return Deny(f"the user's rule {rule.text} forbids this. Do not try to get around it.")
