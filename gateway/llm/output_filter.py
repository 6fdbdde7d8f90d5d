"""Removes reasoning, and tool calls written as text, from an LLM's output. No I/O.

The result does not depend on chunk boundaries, except where streamed text would have to be retracted:
reasoning with no opening tag, and the first word of an unknown function's name in the middle of a sentence.
"""

import re
from collections.abc import Collection
from string import ascii_letters
from typing import Literal

from gateway.locales import LANGUAGES

MAX_MARKER_CHARS = 80  # bounds the text that is held back, and the lookbehind

_FLAGS = re.IGNORECASE | re.VERBOSE
_REASONING_TAG = "(?:seed:)?think(?:ing)?|thoughts?|reason(?:ing)?|reflection|scratchpad|analysis"
_REASONING_START = rf"""
    <(?:{_REASONING_TAG})> | \[THINK\] | ◁think▷ | <\|(?:begin_of_thought|START_THINKING|think)\|>
  | <\|channel\|?> | <\|start\|>"""
_REASONING_END = rf"""
    </(?:{_REASONING_TAG})> | \[/THINK\] | ◁/think▷ | <\|(?:end_of_thought|END_THINKING|/think)\|>
  | <channel\|>"""
_ANSWER_HEADER = r"final\s?<\|message\|>"  # of gpt-oss; everything before it is reasoning or a call
_CALL_START = r"""
    <[|｜]?(?:\w{1,12}[:_])?(?:tool|function|invoke|python_tag|action)[^<>\n]{0,60}>
  | <function[=\ ] | \[(?:TOOL|FUNCTION|CALLING)[^\[\]\n]{0,60}\] | ```(?:tool|function)
  | (?:```\w{0,12}\s{0,8})? (?:\[\s{0,12})? \{\s{0,12}["'][\w-]{1,40}["']\s{0,2}:"""
# Only a lower-case word at the start of a sentence is held back as the possible name of an unknown function.
_SENTENCE_START = r"(?:(?<=[\n`\[。！？：])|(?<=[.!?:]\ ))"
_NAME = r"(?-i:[a-z])[a-z0-9.]{0,30}"
_NAME_SUFFIX = r"_[a-z0-9_.]{0,40}"
_UNKNOWN_CALL = rf"""
    {_SENTENCE_START}(?:print\(|functools\[|{_NAME}\((?:\w{{1,40}}\s?=|["'{{)]))
  | (?:{_SENTENCE_START}{_NAME}|(?<=[a-z])){_NAME_SUFFIX}[({{]"""
_INCOMPLETE_MARKER = rf"""
    <(?:[^<>\s][^<>\n]{{0,{MAX_MARKER_CHARS}}})? | ◁/?\w{{0,5}} | \[/?[a-z_][^\[\]\n]{{0,70}} | \[/ | ``?
  | (?:```\w{{0,12}}\s{{0,8}})? (?:\[\s{{0,12}})? (?:\{{\s{{0,12}}(?:["'][\w-]{{0,40}}["']?\s{{0,2}})?)?
  | {_SENTENCE_START}{_NAME}(?:{_NAME_SUFFIX}|\(\w{{0,40}}\s?)? | (?<=[a-z]){_NAME_SUFFIX}"""
_END_MARKER = re.compile(rf"{_REASONING_END}|(?P<header>{_ANSWER_HEADER})", _FLAGS)
_INCOMPLETE = re.compile(rf"(?:{_INCOMPLETE_MARKER})\Z", _FLAGS)
_WORD = re.compile(r"(?<![a-z0-9_-])[a-z0-9_-]+", re.IGNORECASE)
_TOKEN = re.compile(r"[A-Za-z0-9]+|.", re.DOTALL)
_MARKER = re.compile(
    rf"{_REASONING_START}|(?P<end>{_REASONING_END})|(?P<call>{_CALL_START}|{_UNKNOWN_CALL})", _FLAGS
)
# Some models mark their answer in plain text. These count only in output that starts like reasoning.
_PLAIN_REASONING = re.compile(
    r"(?s)\A.*(?:Here is my response:|Final Answer:|assistantfinal|\.\.\.done thinking\.)"
)
_REASONING_PREFIXES = tuple(prefix for item in LANGUAGES.values() for prefix in item.reasoning_prefixes)


class OutputFilter:
    """Text after a call is dropped too, because it describes a result that does not exist.

    Reasoning whose opening tag was part of the prompt is recognizable only by its closing tag, when streamed
    text cannot be retracted. So the output is buffered if `is_buffered` is set or it starts like reasoning.
    """

    def __init__(self, tool_names: Collection[str] = (), *, is_buffered: bool = False) -> None:
        self.has_unopened_reasoning = False
        self._tool_names, self._is_buffered = tool_names, is_buffered
        self._starts_like_reasoning: bool | None = None
        self._hidden: Literal["reasoning", "call"] | None = None
        self._text, self._offset = "\n", 1  # the text before `_offset` is processed, and kept for lookbehind

    def feed(self, chunk: str) -> str:
        """Return the text that is now known to be part of the reply."""
        self._text += chunk
        if self._starts_like_reasoning is None:
            self._starts_like_reasoning = _match_reasoning_prefix(self._text.lstrip())
        if self._is_buffered or self._starts_like_reasoning is not False:
            return ""
        return self._scan_text(final=False)

    def flush_text(self) -> str:
        """Return the rest of the reply."""
        if self._starts_like_reasoning:
            self._text = _PLAIN_REASONING.sub("\n", self._text)
        return self._scan_text(final=True)

    def _scan_text(self, *, final: bool) -> str:
        text, offset, output = self._text, self._offset, ""
        while offset < len(text):
            if self._hidden:
                if not (end := _END_MARKER.search(text, offset)):
                    offset = max(offset, len(text) - MAX_MARKER_CHARS)
                    break
                if self._hidden == "call" or end["header"]:
                    output = ""
                self._hidden, offset = None, end.end()
            elif marker := _MARKER.match(text, offset):
                if marker["end"]:
                    output, self.has_unopened_reasoning = "", True
                else:
                    self._hidden = "call" if marker["call"] else "reasoning"
                    output = output.rstrip(ascii_letters) if marker[0].startswith("_") else output
                offset = marker.end()
            elif (is_call := self._match_tool_name(text, offset, final=final)) is True:
                self._hidden = "call"
            elif not final and (is_call is None or _INCOMPLETE.match(text, offset)):
                break
            else:
                token = _TOKEN.match(text, offset)
                assert token
                output, offset = output + token[0], token.end()
        start = max(0, offset - MAX_MARKER_CHARS)
        self._text, self._offset = text[start:], offset - start
        return output

    def _match_tool_name(self, text: str, offset: int, *, final: bool) -> bool | None:
        """Whether a call of a known tool starts at `offset`. None if the next chunk decides it."""
        if not (word := _WORD.match(text, offset)):
            return False
        if word.end() == len(text) and not final:
            return None if any(name.startswith(word[0]) for name in self._tool_names) else False
        # A name without an underscore, such as "undo", is also an ordinary word.
        return word[0] in self._tool_names and ("_" in word[0] or text.startswith(("(", "{"), word.end()))


def filter_output(text: str, tool_names: Collection[str] = ()) -> str:
    output_filter = OutputFilter(tool_names, is_buffered=True)
    return (output_filter.feed(text) + output_filter.flush_text()).strip()


def _match_reasoning_prefix(text: str) -> bool | None:
    """None while `text` is too short to decide."""
    if text.startswith(_REASONING_PREFIXES):
        return True
    return None if any(prefix.startswith(text) for prefix in _REASONING_PREFIXES) else False
