"""How Codex's custom prompts take their arguments."""

import re
from collections.abc import Sequence

from dsh_plugins.kit.markdown_files import argument_words


def fill(text: str, arguments: str, names: Sequence[str]) -> tuple[str, bool]:
    """Fill in `$ARGUMENTS`, `$1` to `$9`, and `$NAME` from `NAME=value`. `$$` is a dollar sign."""
    pairs = re.findall(r"""(?<!\S)([A-Z]\w*)=(?:"([^"]*)"|'([^']*)'|(\S*))""", arguments)
    values = {name: "".join(forms) for name, *forms in pairs}
    values |= dict(zip("123456789", [*argument_words(arguments), *[""] * 9], strict=False))
    values["ARGUMENTS"] = arguments
    keys = set()

    def replace(match: re.Match[str]) -> str:
        keys.add(match[1])
        return "$" if match[1] == "$" else values.get(match[1], match[0])

    return re.sub(r"\$(\$|[1-9](?!\d)|[A-Z]\w*)", replace, text), bool(keys & values.keys())
