"""Translates Codex's `prefix_rule(...)` files into dsh's rules."""

import ast
import itertools
import math
import shlex
import warnings
from collections.abc import Iterator
from typing import Any

from dsh_hookspecs.approval import Rule, Verdict

MAX_ALTERNATIVES = 1000
_VERDICTS: dict[str, Verdict] = {"forbidden": "deny", "prompt": "ask", "allow": "allow"}


def translate(text: str, origin: str) -> Iterator[Rule | str]:
    """Yield each rule, or a sentence about a statement that is not a rule. Raises ValueError.

    The files are Starlark, whose syntax is Python's. They are parsed, and never run.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line = getattr(error, "lineno", None) or 1
        raise ValueError(f"{origin}:{line}: this is not valid Starlark. Correct it.") from error
    constants: dict[str, ast.expr] = {}
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name(name)], value):
                constants[name] = value
            case ast.Expr(ast.Call(ast.Name("prefix_rule"), given, keywords)):
                arguments = dict(zip(("pattern", "decision"), given, strict=False))
                arguments |= {keyword.arg or "": keyword.value for keyword in keywords}
                try:
                    pattern = _value(arguments["pattern"], constants)
                    decision = _value(arguments.get("decision", ast.Constant("allow")), constants)
                    yield from _rules(_VERDICTS[str(decision).lower()], pattern, origin)
                except (LookupError, ValueError, TypeError):
                    advice = "a list of plain words as its pattern, and allow, prompt or forbidden"
                    yield f"the rule on line {statement.lineno} needs {advice}."
            case ast.Expr(ast.Constant()):
                pass
            case _:
                yield f"line {statement.lineno} is not a plain prefix_rule(...)."


def _value(node: ast.expr, constants: dict[str, ast.expr]) -> Any:
    if isinstance(node, ast.Name):
        return ast.literal_eval(constants[node.id])
    if isinstance(node, ast.List):
        return [_value(item, constants) for item in node.elts]
    return ast.literal_eval(node)


def _rules(verdict: Verdict, pattern: Any, origin: str) -> list[Rule]:
    choices = [word if isinstance(word, list) else [word] for word in pattern]
    is_list = isinstance(pattern, list) and 0 < math.prod(map(len, choices)) <= MAX_ALTERNATIVES
    if not (is_list and choices and all(isinstance(w, str) for words in choices for w in words)):
        raise ValueError
    if verdict == "allow" and "*" in str(choices):  # dsh would take it as a wildcard
        raise ValueError
    lines = map(shlex.join, itertools.product(*choices))
    return [Rule(verdict, f"bash({line} *)", origin=origin) for line in lines]
