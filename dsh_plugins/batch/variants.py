"""The variants of a comparison, each with its patches and with choices such as the model."""

import shlex
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, NoReturn

from dsh_core import Context
from dsh_core.profiles import compose, is_path, walk
from dsh_plugins.batch import attempts_row

USAGE = (
    "NAME [--patch FILE]... [--model PROVIDER/ID] [--mode NAME] [--effort LEVEL]"
    " [--best-of N] [--escalate MODEL]..."
)


class Variant(NamedTuple):
    name: str | None = None
    patches: Sequence[Path] = ()
    choices: Mapping[str, Any] = MappingProxyType({})


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ArgumentTypeError(f"{message}. Write, in quotes: '{USAGE}'")


def parse_variant(text: str) -> Variant:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("--patch", action="append", type=Path, default=[])
    parser.add_argument("--model")
    parser.add_argument("--mode")
    parser.add_argument("--reasoning-effort", "--effort")
    attempts_row.add_flags(parser)
    try:
        words = shlex.split(text)
    except ValueError as error:
        parser.error(str(error))
    choices = {k: v for k, v in vars(parser.parse_args(words)).items() if v is not None}
    return Variant(choices.pop("name"), choices.pop("patch"), choices)


def files_of(ctx: Context, patches: Sequence[Path]) -> dict[Path, bytes]:
    """Read some patches, the files that they include, and the plugins that they name by path."""
    installed = ctx.loader.installed

    def sources(patches: Sequence[Path]) -> set[Path]:
        composition = compose(ctx.loader.profile, patches, ctx.launch, installed)
        names = (row.name for row in walk(composition.rows) if is_path(row.name))
        named = {Path(installed.target(name)[0]) for name in names}
        return named | {layer.path for layer in composition.layers}

    roots = (sources(patches) - sources([])) | set(patches)
    paths = [path for root in roots for path in (root, *root.rglob("*")) if path.is_file()]
    return {path: path.read_bytes() for path in sorted(paths) if "__pycache__" not in path.parts}
