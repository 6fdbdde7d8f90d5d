"""Tools that save, search, collect and delete notes."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

from gateway.core.clock import Clock
from gateway.core.data_labels import HOUSEHOLD
from gateway.core.settings import Settings
from gateway.core.trusted_clock import DAY_SECONDS
from gateway.fleet.device_registry import Caller
from gateway.llm.types import ToolSpec
from gateway.memory.answer_matching import answers_question, is_memory_question
from gateway.memory.classification import extract_topics
from gateway.memory.content_deletion import ContentDeletion
from gateway.memory.deleter import MemoryDeleter
from gateway.memory.import_format import MAX_NOTE_CHARS
from gateway.memory.memory_store import MemoryStore
from gateway.memory.records import Memory, create_note
from gateway.memory.repository import MemoryRepository, get_full_text
from gateway.memory.text_analysis import extract_terms
from gateway.memory.visibility import filter_readable, get_accessible_owners
from gateway.nlu.command import ClarificationQuestion
from gateway.tools.read_back import add_read_back
from gateway.tools.response_formatter import FORMATTERS, ResponseFormatter
from gateway.tools.schemas import build_integer_schema, build_string_schema, build_tool_spec
from gateway.tools.tool import Arguments, Tool, ToolContext, ToolResult, UndoAction
from gateway.tools.tool_factory import build_tool

MAX_SEARCH_RESULTS = 3
MAX_SEARCH_CANDIDATES = 50  # before filtering by read access
MAX_QUOTE_CHARS = 3500  # per note, so that MAX_SEARCH_RESULTS fit in one tool result
MAX_EXCERPT_CHARS = 200  # of a note in a question or a referent
MAX_GATHERED_NOTES = 30
MAX_GATHER_CANDIDATES = 200
MAX_GATHERED_CHARS = 9000  # in total; with the prompt, it fits the local LLM's context window
DELETION_TIMEOUT_SECONDS = 600  # a deletion scans the whole history

TEXT_SCHEMA = {"type": "string", "pattern": r"\S"} | build_string_schema("The whole note", MAX_NOTE_CHARS)
QUERY_SCHEMA = build_string_schema("What the note is about", 1000)
DAYS_SCHEMA = build_integer_schema("Only the last so many days", 1) | {"maximum": 36_500}
SAVE_EXAMPLES = ("put in my notes that the bins go out on Monday", "save a note")
SEARCH_EXAMPLES = ("search my notes",)
SAVE_SPEC = ToolSpec(
    "save_note",
    "Save a note: something that the user wants written down or remembered.",
    {"type": "object", "properties": {"text": TEXT_SCHEMA}},
    built_in=True,
)
SEARCH_SPEC = ToolSpec(
    "search_notes",
    "Search the notes that the user saved earlier.",
    {"type": "object", "properties": {"query": QUERY_SCHEMA, "limit": {"type": "integer", "minimum": 1}}},
    built_in=True,
)
DELETE_SPEC = build_tool_spec(
    "delete_note",
    "Delete a saved note.",
    {
        "query": QUERY_SCHEMA,
        "position": {"enum": [1, -1], "description": "1: the newest. -1: the oldest"},
        "all": {"type": "boolean"},
    },
)
GATHER_SPEC = build_tool_spec(
    "gather_notes",
    "Read the user's notes and saved pages, to summarise them.",
    {"topic": build_string_schema("Leave it out for the latest notes"), "days": DAYS_SCHEMA},
)


class NoteTools:
    def __init__(
        self,
        memories: MemoryStore,
        repository: MemoryRepository,
        deleter: MemoryDeleter,
        settings: Settings,
        clock: Clock,
    ) -> None:
        self._memories, self._repository, self._deleter = memories, repository, deleter
        self._zone, self._clock = settings.zone, clock

    def build_tools(self) -> list[Tool]:
        build_write = partial(build_tool, skill="notes", reversible=True)
        return [
            build_write(
                SAVE_SPEC, handler=self.save_note, describe_call=_describe_save, saves_notes=True,
                examples=SAVE_EXAMPLES,
            ),
            build_tool(SEARCH_SPEC, "notes", self.search_notes, read_only=True, examples=SEARCH_EXAMPLES),
            build_write(
                DELETE_SPEC, handler=self.delete_note, describe_call=self._describe_delete,
                timeout=DELETION_TIMEOUT_SECONDS,
            ),
            build_tool(GATHER_SPEC, "note-summaries", self.gather_notes, read_only=True),
        ]  # fmt: skip

    async def save_note(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        formatter = FORMATTERS[context.caller.language]
        if "text" not in arguments:
            question = ClarificationQuestion("ask_note_text", is_dictation=True)
            return replace(formatter.build_result(question.name), question=question)
        note = create_note(arguments["text"], self._clock.get_time(), context.labels)
        state = await self._memories.add(note, await self._memories.embed_text(note.text))
        if state == "quarantined":
            result = formatter.build_result("note_quarantined")
        else:
            result = add_read_back(formatter.build_result("note_saved"), arguments["text"], formatter)
        undo = UndoAction(partial(self._revert_save, note))
        return replace(result, undo=undo, referent={"texts": _list_excerpts([note])})

    async def search_notes(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        caller, formatter = context.caller, FORMATTERS[context.caller.language]
        if query := arguments.get("query", "").strip():
            notes = await self._search_notes(caller, query, MAX_SEARCH_CANDIDATES)
        else:
            owners = get_accessible_owners(caller)
            notes = await self._repository.list_latest(owners, "note", MAX_SEARCH_CANDIDATES)
        # A note is read as it was said, without its resolved dates.
        readable = filter_readable(caller, (replace(note, dated_text="") for note in notes))
        if not (notes := readable[: min(arguments.get("limit", MAX_SEARCH_RESULTS), MAX_SEARCH_RESULTS)]):
            result = formatter.build_result("notes_not_found" if query else "notes_empty")
            return replace(result, found_nothing=bool(query))
        quotes = [note.quote[:MAX_QUOTE_CHARS] for note in notes]
        lines = [formatter.render_verbatim("notes_found", notes="\n".join(quotes))]
        if notes != readable and not arguments:
            lines.append(formatter.render_text("notes_omitted"))
        result = _build_result("\n".join(lines), notes, quotes)
        return replace(result, referent={"texts": _list_excerpts(notes)})

    async def delete_note(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        formatter, notes = FORMATTERS[context.caller.language], await self._select_notes(arguments, context)
        if isinstance(notes, ToolResult):
            return notes
        await self._delete_notes(notes, context)
        undo = UndoAction(partial(self._revert_delete, notes))
        return replace(_report_change(formatter, "deleted", notes), undo=undo)

    async def gather_notes(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        caller, formatter = context.caller, FORMATTERS[context.caller.language]
        if topic := arguments.get("topic", "").strip():
            candidates = await self._search_notes(caller, topic, MAX_GATHERED_NOTES)
        else:
            owners = {caller.owner_id, HOUSEHOLD}
            candidates = await self._repository.list_latest(owners, "note", MAX_GATHER_CANDIDATES)
        since = self._clock.get_time() - arguments["days"] * DAY_SECONDS if "days" in arguments else 0
        candidates = [note for note in filter_readable(caller, candidates) if note.created_at >= since]
        if not (notes := candidates[:MAX_GATHERED_NOTES]):
            return formatter.build_result("notes_not_gathered")
        excerpts = _truncate_fairly([note.text for note in notes])
        lines = [
            f"{datetime.fromtimestamp(note.created_at, self._zone):%Y-%m-%d}: {excerpt}"
            for note, excerpt in zip(notes, excerpts, strict=True)
        ]
        if notes != candidates:
            lines.append(formatter.render_text("notes_truncated", shown=len(notes), count=len(candidates)))
        return _build_result("\n\n".join(lines), notes, excerpts)

    async def _search_notes(self, caller: Caller, query: str, limit: int) -> list[Memory]:
        """If `query` is a question, a note must answer it."""
        matches = await self._memories.search_text(caller.owner_id, query, limit, ["note"])
        is_question = is_memory_question(query)
        return [match.memory for match in matches if not is_question or answers_question(query, match)]

    async def _select_notes(self, arguments: Arguments, context: ToolContext) -> list[Memory] | ToolResult:
        """Return the notes to delete, or a result that asks or explains. Shared notes need a query."""
        caller, formatter = context.caller, FORMATTERS[context.caller.language]
        query, position, selects_all = (arguments.get(name) for name in ("query", "position", "all"))
        owners = get_accessible_owners(caller) if query else {caller.owner_id}
        rows = reversed(await self._repository.list_notes(list(owners)))
        notes = filter_readable(
            caller, (replace(Memory.from_row(row), text=get_full_text(row)) for row in rows)
        )
        if query:
            notes = await asyncio.to_thread(_filter_by_query, notes, query)
        elif not caller.person:  # an unknown speaker must not delete imported or console notes unseen
            notes = [note for note in notes if note.is_from_shared_device]
        if not notes:
            return formatter.build_result("notes_not_found" if query else "notes_empty")
        if position:
            return [notes[0] if position > 0 else notes[-1]]
        if selects_all or len(notes) == 1:
            return notes
        if not query:
            return formatter.build_result("ask_note")
        offered = notes[:MAX_SEARCH_RESULTS]
        options = _list_excerpts(offered)
        message = formatter.render_verbatim(
            "ask_which_note", notes=formatter.phrases["note_separator"].join(options)
        )
        question = ClarificationQuestion("ask_which_note", options=tuple(options))
        return replace(_build_result(message, offered, options), question=question)

    async def _describe_delete(self, arguments: Arguments, context: ToolContext) -> str:
        formatter, notes = FORMATTERS[context.caller.language], await self._select_notes(arguments, context)
        if isinstance(notes, ToolResult):
            return ""
        if len(notes) == 1:
            return formatter.render_text("describe_delete_note", text=_list_excerpts(notes)[0])
        return formatter.render_text(
            "describe_delete_notes", notes=formatter.format_count(len(notes), "note")
        )

    async def _delete_notes(self, notes: Sequence[Memory], context: ToolContext) -> None:
        """Also deletes the turns that hold their text, which would otherwise return in a prompt."""
        requester = context.caller.owner_id
        owners, ids = {requester, *(note.labels.owner for note in notes)}, {note.id for note in notes}
        await self._deleter.run_deletion(ContentDeletion(owners, ids=ids, requester=requester))

    async def _revert_save(self, note: Memory, context: ToolContext) -> ToolResult:
        rows = await self._repository.list_passages(note.labels.owner, note.id)
        await self._delete_notes([note], context)
        if rows and rows[0]["state"] == "current" and not note.is_anonymous:
            for topic in extract_topics(note.text):
                await self._repository.restore_superseded(note.labels.owner, topic)
        return FORMATTERS[context.caller.language].build_result("note_deleted")

    async def _revert_delete(self, notes: Sequence[Memory], context: ToolContext) -> ToolResult:
        """The notes get new ids, because the deletion journal has the old ones."""
        await self._memories.add_batch(
            [create_note(note.text, note.created_at, note.labels) for note in notes]
        )
        return _report_change(FORMATTERS[context.caller.language], "restored", notes)


def _describe_save(arguments: Arguments, context: ToolContext) -> str:
    text = arguments.get("text", "")
    return text and FORMATTERS[context.caller.language].render_text("describe_save_note", text=text)


def _report_change(formatter: ResponseFormatter, change: str, notes: Sequence[Memory]) -> ToolResult:
    """Quotes no note, because the reply is stored."""
    template = f"note_{change}" if len(notes) == 1 else f"notes_{change}"
    return _build_result(formatter.render_text(template, notes=formatter.format_count(len(notes), "note")))


def _filter_by_query(notes: Sequence[Memory], query: str) -> list[Memory]:
    """Return the newest note whose excerpt is `query`, or else those that have all of its terms."""
    if quoted := [note for note in notes if note.text[:MAX_EXCERPT_CHARS] == query]:
        return quoted[:1]
    terms = set(extract_terms(query))
    return [note for note in notes if terms and terms.issubset(extract_terms(note.text))]


def _list_excerpts(notes: Sequence[Memory]) -> list[str]:
    return [note.text[:MAX_EXCERPT_CHARS] for note in notes]


def _build_result(message: str, notes: Sequence[Memory] = (), quotes: Sequence[str] = ()) -> ToolResult:
    return ToolResult("ok", message, labels=tuple(map(Memory.get_source_labels, notes)), values=tuple(quotes))


def _truncate_fairly(texts: list[str]) -> list[str]:
    """Fit `texts` into MAX_GATHERED_CHARS. Shortest first, so that unused quota goes to the longer ones."""
    remaining_chars, excerpts = MAX_GATHERED_CHARS, list(texts)
    for rank, index in enumerate(sorted(range(len(texts)), key=lambda index: len(texts[index]))):
        share = remaining_chars // (len(texts) - rank)
        if len(texts[index]) > share:
            excerpts[index] = texts[index][: share - 1] + "…"
        remaining_chars -= len(excerpts[index])
    return excerpts
