"""Streaming filter that strips markup from LLM output for TTS. The result is independent of chunking."""

import html
import re
import unicodedata
from functools import cache

import regex

from gateway.locales import Language
from gateway.speech.tts.streaming_pattern import StreamingPattern

MAX_MARKUP_CHARS = 2000  # longer markup is treated as text, which bounds buffering
MAX_CONTEXT_CHARS = 32  # of processed text, for lookbehind

_HIDDEN_TAGS = "think|thinking|thought|reasoning|tool_call"
_URL = rf"(?:https?://|www\.)[!#-'*-;=?-Z^-z~]{{0,{MAX_MARKUP_CHARS}}}+"
_LINK_TARGET = rf"\([^)\s]{{0,{MAX_MARKUP_CHARS}}}+\)"
_LINE_START = r"(?<![^\n])[ \t]{0,12}"
_KEYPAD_CUE = r"\b(?:press|dial|then|the)"  # before the star key
_LATEX_SYMBOLS = {
    "times": "×", "cdot": "×", "div": "÷", "pm": "±", "approx": "≈", "neq": "≠", "le": "≤", "leq": "≤",
    "ge": "≥", "geq": "≥", "sqrt": "√", "pi": "π", "infty": "∞", "circ": "°", "text": "", "mathrm": "",
    "boxed": "", "left": "", "right": "",
}  # fmt: skip
_WORD_OR_CHAR = re.compile(r"(?is)[a-z0-9]+|.")
_HIDDEN_END = re.compile(rf"(?i)</(?:{_HIDDEN_TAGS})>")
_MAX_END_TAG_CHARS = 16
_DROPPED_CHARS = set("*_`~#[]\\{}\ufe0e\ufe0f\u20e3")
_SPOKEN_SYMBOL = re.compile("[°℃℉№\u3380-\u33df]")  # the range holds units such as ㎡
_PAUSE_PUNCTUATION = set(".!?:;,。！？：；，…")


@cache
def _compile_markup(list_cue: str) -> StreamingPattern:
    return StreamingPattern(
        rf"""(?ix)
        (?P<hide><(?:{_HIDDEN_TAGS})>)
      | (?P<name>(?-i:<[A-Z_]{{2,30}}_\d{{1,5}}>))
      | (?P<pause>\n|<br[ ]?/?>|</(?:p|li|div|tr|h\d)>)
      | (?P<cell_separator>(?<=[\w%][ ])\|(?=[ ][\w$€£¥]))
      | (?P<power>(?<=\d)\*\*(?=\d) | <sup>(?=-?\d))
      | (?P<url>(?<![a-z0-9]){_URL} | <{_URL}>)
      | (?P<address><[\w.+-]{{1,64}}@[\w.-]{{1,64}}>)
      | (?P<markup>
            # Directly after an operand, only a well-formed tag is one: "x<y and y>z" is a comparison.
            (?<![a-z0-9)])</?[a-z][^<>@\n]{{0,200}}+> | <\|[^<>\n]{{0,200}}+>
          | </?[a-z][a-z0-9_:-]{{0,30}}+(?:[ ][a-z-]{{1,30}}+=["'][^<>\n]{{0,200}}+|[ ]?/?)>
          | (?<!\b[a-z]|=[ ])\[\^?[1-9]\d{{0,2}}\](?:{_LINK_TARGET})?
          | (?<!(?:{list_cue}|[=:：∈,\[])[ ]?)\[[1-9]\d?(?:[,，–-][ ]?\d\d?){{1,9}}\]
          | 【\d{{1,3}}(?::\d{{1,3}})?(?:†source)?】 | \[citation[ ]needed\]
          | \]{_LINK_TARGET} | !(?=\[) | \^(?=\{{?\\circ)
          | {_LINE_START}(?:(?:[-+*•>]|\#{{1,6}})[ ]|[-=_*]{{3,80}}|```[\w+-]{{0,20}})
        )
      | (?P<entity>&(?:[a-z][a-z0-9]{{1,10}}|\#\d{{1,7}}|\#x[\da-f]{{1,6}});)
      | (?P<fraction>\\d?frac\{{(?P<numerator>[^{{}}\\]{{1,40}})\}}\{{(?P<denominator>[^{{}}\\]{{1,40}})\}})
      | (?P<latex>\\(?-i:{"|".join(_LATEX_SYMBOLS)})(?![a-z]))
      | (?P<times>(?<=[\d)])[ ]?\*[ ]?(?=[\d(]) | (?<=[a-z0-9])(?<!{_KEYPAD_CUE})[ ]\*[ ](?=[a-z0-9(]))
      | (?P<symbol>
            (?<=[a-z0-9])_(?=[a-z0-9]) | (?<=[a-z\d])\# | \#(?=\d) | (?<=\w[ ])\#(?=[ .,]) | [*\#](?=号?键)
          | (?<={_KEYPAD_CUE}[ ])\*(?=[ .,]|\d\d[ .,\#])
          | (?<=[a-z0-9)}}][ ]?)\^
          | (?<=\d(?:[ ]?°[cf]|[%℃℉°]|[a-z]{{1,2}}|\p{{Han}}{{1,2}})?)~(?=[-−+$¥]?\d) | (?<=[ ])~(?=[ ]-?\d)
          | (?<=[ ])\.\d  # not a period, which would lose the space before it
        )
      | (?P<about>~(?=[-$€£¥]?\d))
    """
    )


class TtsTextFilter:
    def __init__(self, language: Language) -> None:
        self._language, self._markup = language, _compile_markup(language.list_cue)
        self._context, self._pending_text = "\n" * MAX_CONTEXT_CHARS, ""
        self._in_hidden_block = False
        self._last_char = ""  # the last character emitted, ignoring quotes
        self._pending_space = False

    def feed(self, chunk: str, *, final: bool = False) -> str:
        text, offset, output = self._context + self._pending_text + chunk, len(self._context), []
        while offset < len(text):
            if self._in_hidden_block:
                end = _HIDDEN_END.search(text, offset)
                self._in_hidden_block = not end
                offset = end.end() if end else max(offset, len(text) - _MAX_END_TAG_CHARS)
                if not end:
                    break
            elif not final and self._markup.needs_more_text(text, offset):
                break
            elif markup := self._markup.match_at(text, offset):
                output.append(self._collapse_spaces(self._convert_markup(markup)))
                offset = markup.end()
            else:
                token = _WORD_OR_CHAR.match(text, offset)
                assert token
                output.append(self._collapse_spaces(_remove_unspoken(token[0])))
                offset = token.end()
        self._context, self._pending_text = text[offset - MAX_CONTEXT_CHARS : offset], text[offset:]
        return "".join(output)

    def _convert_markup(self, markup: regex.Match[str]) -> str:
        token = markup[0]
        match kind := markup.lastgroup:
            case "hide":
                self._in_hidden_block = True
            case "symbol":
                return token
            case "cell_separator":
                return ","
            case "power":
                return "^"
            case "address":
                return token[1:-1]
            case "entity":
                return _remove_unspoken(html.unescape(token))
            case "latex":
                return _LATEX_SYMBOLS[token[1:]]
            case "fraction":
                terms = markup.group("numerator", "denominator")
                return " " + "/".join(term if term.isalnum() else f"({term})" for term in terms)
            case "name":
                return token[1:-1].rpartition("_")[0].replace("_", " ").lower()
            case "pause":
                has_pause = not self._last_char or self._last_char in _PAUSE_PUNCTUATION
                self._pending_space = False
                return " " if has_pause else f"{self._language.full_stop} "
            case "url":
                host = re.split(r"[/?#:>]", re.sub(r"(?i)^<?(https?://)?(www\.)?", "", token))[0]
                return host.rstrip(".,;!") + token[len(token.rstrip(".,;!?")) :]
            case "times" | "about":
                return self._language.space + self._language.phrases[kind] + self._language.space
        return ""

    def _collapse_spaces(self, text: str) -> str:
        """Defer each space until the next word, so that none is leading, trailing or doubled."""
        self._pending_space |= text.startswith(" ")
        if not (stripped := text.strip()):
            return ""
        space = " " if self._pending_space and self._last_char and stripped not in _PAUSE_PUNCTUATION else ""
        self._pending_space = text.endswith(" ")
        self._last_char = self._last_char if self._last_char and stripped in "\"'”’)" else stripped[-1]
        return space + stripped


def _remove_unspoken(text: str) -> str:
    """Remove emoji, control characters and Markdown's punctuation."""

    def convert_char(char: str) -> str:
        if char.isspace() or char == "|":
            return " "
        is_symbol = unicodedata.category(char) in ("So", "Sk", "Cc", "Cf", "Co", "Cs", "Cn")
        return "" if char in _DROPPED_CHARS or (is_symbol and not _SPOKEN_SYMBOL.match(char)) else char

    return "".join(map(convert_char, text))
