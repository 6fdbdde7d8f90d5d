"""Task prompts: requests that a chat frontend generates about a conversation, such as for its title.

Open WebUI sends them with the role "user", to the same model, after each reply. They quote the conversation,
so running one as a turn would cancel a pending confirmation and could repeat a command. They are answered
from the prompt alone: an LLM call would delay the next turn and evict its prompt cache. No I/O.
"""

import json
import re
from dataclasses import dataclass

TASK_HEADER = "X-Hearth-Task"  # for a custom template. Open WebUI expands {{TASK}} in a header's value
MAX_TITLE_WORDS, MAX_TITLE_CHARS = 6, 40
MAX_QUERY_CHARS = 400
DEFAULT_TITLE = "Hearth"

_OPENING_TAG = re.compile(r"<(chat_history|conversation|messages|content|context)>")
_ROLE_PREFIX = re.compile(r"^(user|human|assistant(?:_final)?|ai|system): ?", re.IGNORECASE | re.MULTILINE)
_TASK_SECTIONS = re.compile(r"### Task:\n.*?\n### ", re.DOTALL)
_CONVERSATION_REFERENCE = re.compile(r"\b(?:chat|conversation) history\b", re.IGNORECASE)
_JSON_FIELD = re.compile(r'\{\s{0,20}"(\w{1,40})" ?: ?(\[)?')
# Templates that quote a single message, and the task of each.
_MESSAGE_TEMPLATES = {
    "emoji": re.compile(r"\A(?=[^`]*\bemoji)[^`]*\nMessage: ```(.*)```\Z", re.DOTALL),
    "moa": re.compile(r'\A(?=You\b).*?\nResponses from models: """(.*?)"""', re.DOTALL),
    "title": re.compile(r"\AHere is the query:\n(?=.*ONLY WITH THE TITLE)([^\n]*)", re.DOTALL),
}
_TASK_KEYWORDS = {
    "title": re.compile(r"\btitle\b|[标標][题題]", re.IGNORECASE),
    "tags": re.compile(r"\btags\b|[标標][签籤]", re.IGNORECASE),
    "follow_ups": re.compile(r"\bfollow.?ups?\b|追[问問]|[后後][续續][问問]", re.IGNORECASE),
}
# The JSON field that Open WebUI reads, by a prefix of its task's name.
_HEADER_FIELDS = {
    "title": "title", "tags": "tags", "follow_up": "follow_ups", "query": "queries", "image_prompt": "prompt",
    "autocomplete": "text", "function_calling": "tool_calls", "memory": "operations",
}  # fmt: skip
_LIST_FIELDS = {"tags", "follow_ups", "queries", "tool_calls", "operations"}


@dataclass(frozen=True, slots=True)
class _Prompt:
    instruction: str
    quoted: str = ""
    tag: str = ""  # of the XML element around `quoted`


def answer_task_prompt(text: str, system_prompt: str = "", task_name: str = "") -> str | None:
    """Return the answer in the format that `text` specifies, or None if `text` is a user's message."""
    if '"tool_calls"' in system_prompt and text.startswith(("Query:", "History:")):
        return _format_json("tool_calls", [])
    for task, template in _MESSAGE_TEMPLATES.items():
        if match := template.match(text):
            return {"emoji": "🙂", "moa": match[1], "title": _create_title(match[1])}[task]
    prompt = _split_prompt(text)
    keyword = next((task for task, regex in _TASK_KEYWORDS.items() if regex.search(prompt.instruction)), None)
    field = _JSON_FIELD.search(prompt.instruction)
    has_known_output = bool(keyword or (field and field[1] in _HEADER_FIELDS.values()))
    is_task = (
        prompt.tag == "chat_history"
        or (prompt.quoted and has_known_output)
        or (_TASK_SECTIONS.match(text) and _CONVERSATION_REFERENCE.search(prompt.instruction))
    )
    if not (is_task or task_name):
        return None
    messages = _get_user_messages(prompt.quoted or text)
    if field:
        return _format_json(field[1], _create_value(field[1], messages, is_list=bool(field[2])))
    if name := next((name for prefix, name in _HEADER_FIELDS.items() if task_name.startswith(prefix)), None):
        return _format_json(name, _create_value(name, messages, is_list=name in _LIST_FIELDS))
    # For an empty summary, Open WebUI substitutes its own excerpt.
    return {"title": _create_title(messages[0]), "tags": "General"}.get(keyword or "", "")


def _split_prompt(text: str) -> _Prompt:
    """Separates the quoted conversation, whose words must not select the task."""
    if tag := _OPENING_TAG.search(text):
        if tag[1] == "context":  # retrieved documents, attached to a user's question
            return _Prompt("")
        quoted, closing_tag, suffix = text[tag.end() :].rpartition(f"</{tag[1]}>")
        if closing_tag:
            return _Prompt(text[: tag.start()] + suffix, quoted, tag[1])
    roles = list(_ROLE_PREFIX.finditer(text))
    if len({role[1].lower() for role in roles}) < 2:
        return _Prompt(text)
    prefix, quoted = text[: roles[0].start()], text[roles[0].start() :]
    # The instruction precedes the transcript, or else is the last paragraph.
    last_paragraph = text[roles[-1].end() :].partition("\n\n")[2].rpartition("\n\n")[2]
    return _Prompt(prefix if prefix.strip() else last_paragraph, quoted)


def _get_user_messages(transcript: str) -> list[str]:
    """Never empty: text without role prefixes is one message."""
    _, *parts = _ROLE_PREFIX.split(transcript)
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return [text.strip() for role, text in pairs if role.lower() in ("user", "human")] or [transcript.strip()]


def _create_value(field: str, messages: list[str], *, is_list: bool) -> str | list[str]:
    """Empty where a value would be a guess: a suggested follow-up, a completion, a tool call or a memory."""
    query = messages[-1][:MAX_QUERY_CHARS]
    values: dict[str, str | list[str]] = {
        "title": _create_title(messages[0]),
        "tags": ["General"],
        "queries": [query] if query else [],
        "prompt": query,
    }
    return values.get(field, [] if is_list else "")


def _create_title(message: str) -> str:
    title_words = message.strip().partition("\n")[0].split()[:MAX_TITLE_WORDS]
    title = " ".join(title_words)[:MAX_TITLE_CHARS].strip(" #.,?!。，？！")
    return title[:1].upper() + title[1:] or DEFAULT_TITLE


def _format_json(field: str, value: str | list[str]) -> str:
    return json.dumps({field: value}, ensure_ascii=False)
