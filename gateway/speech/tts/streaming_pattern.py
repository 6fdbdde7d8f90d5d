"""A regular expression for streamed text, which can tell whether its match depends on text still to come."""

import regex

_ESCAPE_OR_SET = r"\\[pP]\{\w+\}|\\x\w\w|\\.|\[(?:\\.|[^\]\\])+\]"
_LOOKBEHIND = regex.compile(rf"\(\?<[=!](?P<body>(?>{_ESCAPE_OR_SET}|[^()]|\((?&body)\))*+)\)")
_ATOM = regex.compile(rf"\(\?|\{{[\d,]+\}}|(?P<atom>(?>{_ESCAPE_OR_SET}|[^()]))(?=[?{{])|{_ESCAPE_OR_SET}")
_ALWAYS_TRUE = r"(?:\b|\B)"


class StreamingPattern:
    """`\\b` does not detect the end of the text, so `source` must end a word with a lookahead."""

    def __init__(self, source: str) -> None:
        self._pattern = regex.compile(_LOOKBEHIND.sub(_separate_repeats, source), cache_pattern=False)

    def match_at(self, text: str, index: int) -> regex.Match[str] | None:
        return self._pattern.match(text, index)

    def needs_more_text(self, text: str, index: int) -> bool:
        """Return whether appending to `text` could change the match at `index`."""
        # fullmatch() tries every path through the pattern, and succeeds if one reaches the end of `text`.
        return bool(self._pattern.fullmatch(text, index, partial=True))


def _separate_repeats(lookbehind: regex.Match[str]) -> str:
    """Works around a bug in `regex`: `(?<=abc?)` reports a partial match whenever it backtracks over "c"."""
    return _ATOM.sub(lambda match: (_ALWAYS_TRUE if match["atom"] else "") + match[0], lookbehind[0])
