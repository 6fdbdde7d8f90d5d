"""Tools that list, delete and restore a person's memories, and search the household's documents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import PurePath
from typing import Any

from gateway.core.declarations import Json
from gateway.core.settings.memory import MAX_RETENTION_DAYS
from gateway.fleet.device_registry import Caller
from gateway.llm.types import ToolSpec
from gateway.memory.answer_matching import answers_question, is_memory_question
from gateway.memory.content_deletion import ContentDeletion
from gateway.memory.conversation_store import ConversationStore, TurnRecord
from gateway.memory.deleter import MemoryDeleter
from gateway.memory.language_data import MEMORY_LOCALES, format_phrase
from gateway.memory.memory_store import MemoryStore
from gateway.memory.records import STATEMENT_KINDS, Memory
from gateway.memory.repository import MemoryRepository
from gateway.memory.text_analysis import extract_terms
from gateway.memory.visibility import filter_readable, get_accessible_owners
from gateway.store.deletion_hook import Deletion
from gateway.tools.tool import Arguments, Tool, ToolContext, ToolResult
from gateway.tools.tool_factory import build_tool

MAX_MEMORIES = 6  # per reply
MAX_QUOTE_CHARS = 200
MAX_PASSAGES = 2
CONFIDENCE_MARGIN = 0.1  # a second passage is read only if its confidence is this close to the best
TOOL_TIMEOUT_SECONDS = 600

TEXT_SCHEMA = {"type": "string", "pattern": r"\S", "maxLength": 300}
DAYS_SCHEMA = {"type": "integer", "minimum": 1, "maximum": MAX_RETENTION_DAYS}
_DESCRIBED_TOOLS = ("forget_last", "forget_about", "forget_everything", "set_retention")


@dataclass
class MemoryTools:
    memories: MemoryStore
    repository: MemoryRepository
    conversations: ConversationStore
    deleter: MemoryDeleter

    def build_tools(self) -> list[Tool]:
        query_tools = [
            self._build_tool("tell_memories", "Say what is remembered about the user."),
            self._build_tool("search_documents", "Search the household's documents.", query=TEXT_SCHEMA),
        ]
        bulk_tools = [
            self._build_tool("forget_about", "Forget every memory and note on a topic.", topic=TEXT_SCHEMA),
            self._build_tool("forget_everything", "Forget all that the user has ever said."),
            self._build_tool("set_retention", "Set for how many days memories are kept.", days=DAYS_SCHEMA),
        ]
        return [
            *(replace(tool, read_only=True) for tool in query_tools),
            self._build_tool("forget_last", "Forget what the user said last."),
            self._build_tool("restore_memory", "Go back to the fact that the user's latest fact replaced."),
            *(replace(tool, risk="medium") for tool in bulk_tools),
        ]

    async def tell_memories(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        statements = await self.repository.list_statements(context.caller.owner_id, MAX_MEMORIES + 1)
        if not statements:
            return _build_result(context, "no_memories")
        readable = filter_readable(context.caller, statements[:MAX_MEMORIES])
        quotes = tuple(memory.quote[:MAX_QUOTE_CHARS] for memory in readable)
        lines = [_format_phrase(context, "memories_found", memories="\n".join(quotes))]
        if len(statements) > MAX_MEMORIES:
            lines.append(_format_phrase(context, "memories_truncated"))
        labels = tuple(map(Memory.get_source_labels, readable))
        return ToolResult("ok", "\n".join(lines), labels=labels, values=quotes)

    async def search_documents(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        owner = context.caller.owner_id
        matches = await self.memories.search_text(owner, arguments["query"], MAX_PASSAGES, ["document"])
        if not matches:
            return _build_result(context, "no_document")
        min_confidence = matches[0].confidence - CONFIDENCE_MARGIN
        passages = [match.memory for match in matches if match.confidence > min_confidence]
        quotes = [(PurePath(passage.source).name, passage.text) for passage in passages]
        lines = [_format_phrase(context, "document", source=source, text=text) for source, text in quotes]
        labels = tuple(map(Memory.get_source_labels, passages))
        return ToolResult("ok", "\n".join(lines), labels=labels, values=tuple(chain.from_iterable(quotes)))

    async def forget_last(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        """Delete the last turn and what it created. After a question, also the only memory that answered."""
        caller, owner = context.caller, context.caller.owner_id
        turns = [turn for turn in await self.conversations.get_recent_turns(caller) if not turn.is_summary]
        if not turns:
            return _build_result(context, "nothing_to_delete")
        ids = await self.deleter.list_request_turns([turn.id for turn in turns])
        topics = await self.repository.list_topics(owner, turns[-1].id)
        owners, answers = {owner}, await self._find_answering_memories(turns[-1], caller)
        if len(answers) == 1 and answers[0].labels.owner in get_accessible_owners(caller):
            owners.add(answers[0].labels.owner)
            ids.add(answers[0].id)
        deletion = await self._run_deletion(context, owners, ids=ids, creating_turn=turns[-1].id)
        for topic in topics:
            await self.repository.restore_superseded(owner, topic)
        if answers and not deletion.counts["memories"]:
            deletion.retained.add("recalled")
        return ToolResult("ok", _describe_deletion(deletion, caller.language), values=())

    async def forget_about(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        if not extract_terms(topic := arguments["topic"]):
            return _build_result(context, "topic_not_specific")
        deletion = await self._run_deletion(context, get_accessible_owners(context.caller), topic=topic)
        return ToolResult("ok", _describe_deletion(deletion, context.caller.language), values=())

    async def forget_everything(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        deletion = await self._run_deletion(context, {context.caller.owner_id}, everything=True)
        return ToolResult("ok", _describe_deletion(deletion, context.caller.language), values=())

    async def set_retention(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        await self.deleter.set_retention(context.caller.owner_id, arguments["days"])
        deletion = await self.deleter.delete_expired([context.caller.owner_id], 0)
        message = _format_phrase(context, "retention_set", days=arguments["days"])
        return ToolResult("ok", _append_counts(message, deletion.counts, context.caller.language), values=())

    async def restore_memory(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        if not (memory := await self.repository.restore_superseded(context.caller.owner_id)):
            return _build_result(context, "nothing_to_restore")
        message = _format_phrase(context, "restored", text=memory.quote)
        return ToolResult("ok", message, labels=(memory.get_source_labels(),), values=(memory.quote,))

    async def _find_answering_memories(self, turn: TurnRecord, caller: Caller) -> list[Memory]:
        """Return the memories that answer the question of `turn`, or else those quoted in its reply."""
        owner, question = caller.owner_id, turn.user_text
        if is_memory_question(question):
            matches = await self.memories.search_text(owner, question, MAX_MEMORIES, STATEMENT_KINDS)
            if answers := [match.memory for match in matches if answers_question(question, match)]:
                return filter_readable(caller, answers)
        sources = await self.repository.list_by_ids(turn.labels.sources)
        return [memory for memory in sources if memory.quote in turn.reply]

    async def _run_deletion(self, context: ToolContext, owners: set[str], **selection: Any) -> Deletion:
        selection |= {"requester": context.caller.owner_id, "current_turn": context.turn_id}
        return await self.deleter.run_deletion(ContentDeletion(owners, **selection))

    async def _describe_call(self, name: str, arguments: Arguments, context: ToolContext) -> str:
        """Describe the action for the confirmation prompt, including what will be deleted."""
        caller, days = context.caller, arguments.get("days")
        if name == "set_retention":
            counts = await self.deleter.count_expired({caller.owner_id: arguments["days"]})
            if items := _format_counts(counts, caller.language):
                return _format_phrase(context, "set_retention_deleting", days=days, items=items)
        if name == "forget_everything" and not caller.person:
            name = "forget_everything_shared"
        return _format_phrase(context, name, topic=arguments.get("topic"), days=days)

    def _build_tool(self, name: str, description: str, **properties: Json) -> Tool:
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        spec, handler = ToolSpec(name, description, schema, built_in=True), getattr(self, name)
        describe_call = partial(self._describe_call, name) if name in _DESCRIBED_TOOLS else None
        return build_tool(spec, "memory", handler, timeout=TOOL_TIMEOUT_SECONDS, describe_call=describe_call)


def _format_phrase(context: ToolContext, key: str, /, **values: object) -> str:
    return format_phrase(context.caller.language, key, **values)


def _build_result(context: ToolContext, key: str) -> ToolResult:
    return ToolResult("ok", _format_phrase(context, key), values=())


def _describe_deletion(deletion: Deletion, language: str) -> str:
    """Return the spoken result: what was deleted, and where the content remains."""
    phrases, retained = MEMORY_LOCALES[language].phrases, MEMORY_LOCALES[language].retained
    locations = [text for key, text in retained.items() if key in deletion.retained]
    # A turn that could not be stored is only cached, so it is deleted without being counted.
    if deletion.counts.total() or deletion.creating_turn:
        outcome = "deletion_partial" if deletion.retained - {"providers", "backups"} else "deletion_complete"
    else:
        outcome = "nothing_deletable" if locations else "nothing_to_delete"
    sentences = [_append_counts(phrases[outcome], deletion.counts, language)]
    if locations:
        sentences.append(phrases["retained"].format(locations=_join_items(locations, "or", language)))
    if "recalled" in deletion.retained:
        sentences.append(phrases["recalled"])
    return phrases["space"].join(sentences)


def _append_counts(sentence: str, counts: Mapping[str, int], language: str) -> str:
    """Return `sentence`, followed by the non-zero `counts`."""
    phrases, items = MEMORY_LOCALES[language].phrases, _format_counts(counts, language)
    return sentence + phrases["space"] + phrases["deleted_counts"].format(items=items) if items else sentence


def _format_counts(counts: Mapping[str, int], language: str) -> str:
    formats = MEMORY_LOCALES[language].count_formats.items()
    items = [forms[count > 1].format(count=count) for key, forms in formats if (count := counts.get(key))]
    return _join_items(items, "and", language)


def _join_items(items: Sequence[str], conjunction: str, language: str) -> str:
    phrases = MEMORY_LOCALES[language].phrases
    return phrases[conjunction].join(filter(None, [phrases["comma"].join(items[:-1]), *items[-1:]]))
