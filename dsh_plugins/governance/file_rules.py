"""Applies the rules about files where no tool names the file: in searches and in commands."""

import glob
import posixpath
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise, product

from dsh_core.wording import snake_case
from dsh_hookspecs.approval import Rule
from dsh_hookspecs.execution import Fs, SandboxPolicy
from dsh_plugins.governance import rules
from dsh_plugins.kit import ToolCall, ToolError, shell
from dsh_plugins.kit.repositories import SUBAGENT_WORKTREES

_READERS = re.compile(
    r"cat|tac|nl|head|tail|less|more|bat|[ef]?grep|rg|sed|awk|cut|sort|uniq|wc|diff|jq|yq|strings"
    r"|od|xxd|hexdump|base64|cp|mv|source|\."
)
_GIT_READERS = frozenset(["show", "cat-file", "blame", "annotate", "diff", "grep", "-p", "--patch"])
"""The words with which git prints a file from its objects, which the sandbox leaves open."""
_IN_A_COMMIT = re.compile(r"(?:[^-:][^:]*|:\d)?:([^!^(\0][^\0]*)")
"""`REVISION:PATH`, but not a pathspec such as `:!*.pem`, which leaves files out."""
_WRITERS = re.compile(r"tee|rm|mv|touch|truncate")
_GIT_WRITERS = frozenset(["rm", "mv"])
_IN_PLACE = re.compile(r"-[Ernpsz0lw]*i|--in-place")
"""The option with which `sed` and `perl` change each file that they are given."""
_REDIRECTION = re.compile(r"""(<|>>?\|?)[ \t]*("[^"\n]*"|'[^'\n]*'|[^\s;&|<>()]+)""")
_EVERY_FILE = re.compile(r"(\.(/|$))?[*/]*")
_MAX_WORDS, _MAX_FOLDERS = 500, 20
_MAX_INNER_STARS = 4
"""Each `*` inside a name doubles the number of globs."""
Globs = tuple[str, ...]


@lru_cache(maxsize=16)
def denied_globs(denials: tuple[Rule, ...], project: str) -> tuple[Globs, Globs]:
    """Return the globs of the files that commands may not read, and of those they may not edit."""
    found: dict[str, list[str]] = {"read": [], "edit": []}
    for rule in denials:
        preset, tool, argument = rules.parse(rule.text)
        # No command could work if every file were closed.
        if tool in found and not preset and not _EVERY_FILE.fullmatch(argument or ""):
            for globs in ["\n".join(rule.globs)] if rule.globs else _as_globs(argument or ""):
                found[tool] += _in_every_copy(globs, project)
    return tuple(found["read"]), tuple(found["edit"])


def _in_every_copy(globs: str, project: str) -> list[str]:
    """Repeat globs about a project for the workspace, the project and its subagents' worktrees."""
    original = glob.escape(project)
    start = re.compile(rf"(?m)(?:^|(?<=^!))(?:\.|{re.escape(original)})(?=/)")
    tops = [".", original]
    if not globs.startswith("./**/"):
        tops.append(f"{original}/{SUBAGENT_WORKTREES}/*")
    return list(dict.fromkeys(top.join(start.split(globs)) for top in tops))


def _as_globs(pattern: str) -> list[str]:
    """Convert the path of one of dsh's own rules, in which a `*` also matches a slash."""
    text = re.sub(r"[?[\\]", r"\\\g<0>", re.sub(r"/\*+$", "/", pattern))
    text = re.sub(r"^\*/", "**/", text)
    if not text.startswith(("/", "~/", "./")):
        text = f"./{text}" if "/" in pattern.rstrip("/") else f"./**/{text}"
    text = re.sub(r"/(?=\*(?!\*/))", "/**/", text)
    first, *rest = re.split(r"(?<=[^/*])\*+(?=[^*])", text, maxsplit=_MAX_INNER_STARS)
    choices = ((f"*{part}", f"*/**/*{part}") for part in rest)
    return [first + "".join(parts) for parts in product(*choices)]


async def unreadable(call: ToolCall, known: Sequence[Rule]) -> Callable[[str], bool] | None:
    """Return a test of the paths that a search may not show, since `read` could not open them."""
    name = snake_case(call.name)
    about = [rule for rule in known if rules.parse(rule.text).tool in ("read", name)]
    asked = rules.decide(about, call, await rules.subjects_of(call), None)
    if asked and asked.verdict == "ask":  # the user has approved this very search
        about = [rule for rule in about if rule is not asked]
    if all(rule.verdict == "allow" for rule in about):
        return None
    folders, project = await rules.folders_of(call), call.agent.session.info.cwd
    needles = [(_plain_part(rule), rule) for rule in about]

    @lru_cache(maxsize=1024)
    def is_unreadable(path: str) -> bool:
        folded = f"{project}/{path}".casefold()
        if not (near := [rule for needle, rule in needles if needle in folded]):
            return False
        subject = rules.in_every_copy(rules.path_subject("read", path, path, folders), project)
        rule = rules.decide(near, call, [subject], None)
        return rule is not None and rule.verdict != "allow"

    return is_unreadable


def _plain_part(rule: Rule) -> str:
    """Return a text that is in every path which a rule matches, to pass over most rules quickly."""
    pattern = rule.globs[0] if rule.globs else rules.parse(rule.text).argument or ""
    parts = re.split(r"[*?/\\~.]", pattern.partition("[")[0].casefold())
    return max(parts, key=len)


async def restriction_on_files(call: ToolCall, line: str, known: Sequence[Rule]) -> Rule | None:
    """Find a rule against a file that a shell line plainly reads or writes, as `cat .env` does.

    What a script opens is left to the sandbox, which gets the `denied_globs`.
    """
    patterns = ((rule, rules.parse(rule.text)) for rule in known)
    about = [rule for rule, p in patterns if p.tool in ("read", "edit") and p.argument]
    if all(rule.verdict == "allow" for rule in about):
        return None
    ctx, folders = call.agent.ctx, await rules.folders_of(call)
    fs, policy = ctx.require(Fs), ctx.require(SandboxPolicy).for_agent(call.agent)
    start = await fs.resolve(str(call.arguments.get("workdir") or "."), call.agent.cwd)
    question = None
    committed = [("read", path) for path in _files_in_commits(line, start, folders[0])]
    for family, word in [*committed, *_files_in(line)][:_MAX_WORDS]:
        try:
            real = await fs.resolve(word, start)
            subject = rules.path_subject(family, real, f"{start}/{word}", folders)
            subject = rules.in_every_copy(subject, call.agent.session.info.cwd)
            rule = rules.decide(about, call._replace(name=family), [subject], None)
            # A word that names nothing is more likely a pattern to search for.
            must_exist = family == "read" and "*" not in word and (family, word) not in committed
            if not rule or (must_exist and not await fs.stat(real, policy)):
                continue
        except ToolError:
            continue  # the sandbox closes it anyway
        if rule.verdict == "deny":
            return rule
        question = rule if rule.verdict == "ask" else question
    return question


def _files_in_commits(line: str, start: str, top: str) -> list[str]:
    """List the paths that git is given as in `HEAD~1:a.pem`. They need not exist any more."""
    found = []
    for program, *words in shell.possible_commands(line):
        if program == "git" and not _GIT_READERS.isdisjoint(words):
            here = posixpath.join(start, *(to for flag, to in pairwise(words) if flag == "-C"))
            for path in (match[1] for match in map(_IN_A_COMMIT.fullmatch, words) if match):
                found += [f"{here}/{path}", f"{top}/{path}"]
    return found


def _files_in(line: str) -> list[tuple[str, str]]:
    """List the words that may name a file, each with `read` or `edit`."""
    found = [
        ("read" if sign == "<" else "edit", word.strip("\"'"))
        for sign, word in _REDIRECTION.findall(line)
    ]
    folders: list[str] = []
    for program, *words in shell.possible_commands(line):
        paths = [word for word in words if word and not word.startswith("-")]
        if program in ("cd", "pushd") and paths and paths[0] not in folders[-1:]:
            folders.append(paths[0])
        if _READERS.fullmatch(program):
            found += [("read", path) for path in paths]
        elif program == "git" and not _GIT_READERS.isdisjoint(words):
            found += [("read", path) for path in paths if ":" not in path]
        if _WRITERS.fullmatch(program):
            found += [("edit", path) for path in paths]
        elif (program == "git" and paths and paths[0] in _GIT_WRITERS) or (
            program in ("sed", "perl") and any(map(_IN_PLACE.match, words))
        ):
            found += [("edit", path) for path in paths[1:]]  # after the subcommand or the script
        elif program == "cp":
            found += [("edit", path) for path in paths[-1:]]
    # A `cd` may fail or be in a subshell, so a word counts in each folder that the line enters.
    relative = [(family, word) for family, word in found if not word.startswith(("/", "~"))]
    entered = [*folders, *accumulate(folders[:_MAX_FOLDERS], posixpath.join)][:_MAX_FOLDERS]
    found += [(family, f"{folder}/{word}") for folder in entered for family, word in relative]
    return [(family, word) for family, word in dict.fromkeys(found) if word and "\0" not in word]
