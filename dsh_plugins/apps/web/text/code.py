"""Code as HTML, in colours where its language is known."""

from functools import lru_cache
from html import escape

from dsh_plugins.apps.web.text.time_limit import TimeLimit, TooMuchWorkError

_MAX_CHARS = 30_000
_MAX_SECONDS = 0.25


@lru_cache(maxsize=16)
def highlight(code: str, language: str) -> str:
    if not language or len(code) > _MAX_CHARS:
        return escape(code)

    import pygments
    from pygments.formatters.html import HtmlFormatter
    from pygments.lexers import get_lexer_by_name
    from pygments.util import ClassNotFound

    try:
        lexer = get_lexer_by_name(language, stripnl=False)
        tokens, limit = [], TimeLimit(_MAX_SECONDS)
        for token in lexer.get_tokens(code):
            limit.check()
            tokens.append(token)
    except (ClassNotFound, TooMuchWorkError):
        return escape(code)
    return pygments.format(tokens, HtmlFormatter(nowrap=True))


def language_of(file_name: str) -> str:
    from pygments.lexers import find_lexer_class_for_filename

    lexer = find_lexer_class_for_filename(file_name)
    return lexer.aliases[0] if lexer and lexer.aliases else ""
