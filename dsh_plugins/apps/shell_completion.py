"""`dsh completion SHELL`. The scripts ask dsh itself, so plugins' commands and flags complete."""

import argparse
from collections.abc import Iterator

from dsh_core import Loader, boot
from dsh_core.profiles import DEFAULT_PROFILE, known_profiles
from dsh_plugins.kit import ConfigError, Context, Service, hookimpl, inject, plugin

_SCRIPTS = {
    "bash": """\
_dsh() {
  local IFS=$'\\n'
  COMPREPLY=($(dsh completion words -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _dsh dsh""",
    "zsh": """\
#compdef dsh
_dsh() {
  local -a found
  found=(${(f)"$(dsh completion words -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  compadd -a found || _files
}
compdef _dsh dsh""",
    "fish": """\
function __dsh_words
  set -l current (commandline -ct)
  dsh completion words -- (commandline -opc)[2..-1] "$current" 2>/dev/null
end
complete -c dsh -a '(__dsh_words)'""",
}


@plugin
class Completion(Service):
    name = "app"
    ctx: Context = inject()

    @hookimpl
    def cli_options(self, parser: argparse.ArgumentParser) -> None:
        help = 'for bash, put this in ~/.bashrc: eval "$(dsh completion bash)"'
        parser.add_argument(
            "shell", choices=[*_SCRIPTS, "words"], metavar="bash|zsh|fish", help=help
        )
        parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)

    async def main(self, args: argparse.Namespace) -> int:
        if args.shell in _SCRIPTS:
            print(_SCRIPTS[args.shell])
            return 0
        *before, typed = args.words or [""]
        for word in sorted(set(await self._words(before, typed))):
            if word.startswith(typed) and word.startswith("-") == typed.startswith("-"):
                print(word)
        return 0

    async def _words(self, before: list[str], typed: str) -> list[str]:
        installed = self.ctx.require(Loader).installed
        if before[:1] == ["--profile"]:
            before = before[1:]
        if not before and not typed.startswith("-"):
            return [profile.name for profile in known_profiles(installed) if profile.summary]
        named = before and not before[0].startswith("-")
        parser = argparse.ArgumentParser()
        try:
            async with boot(before[0] if named else DEFAULT_PROFILE, installed=installed) as tree:
                tree.hooks.cli_options(parser=parser)
        except ConfigError:
            return []
        return ["--patch", "--dump-config", *_offered(parser, before[1:] if named else before)]


def _offered(parser: argparse.ArgumentParser, before: list[str]) -> Iterator[str]:
    actions = parser._actions  # argparse has no public way to list them
    for action in actions:
        if isinstance(action.choices, dict) and (used := set(before) & set(action.choices)):
            name = min(used, key=before.index)
            yield from _offered(action.choices[name], before[before.index(name) + 1 :])
            return
        if before and before[-1] in action.option_strings and action.nargs != 0:
            yield from map(str, action.choices or ())
            return
    for action in actions:
        yield from action.option_strings or map(str, action.choices or ())
