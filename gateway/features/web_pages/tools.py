"""Tools that read a web page and save it as a Markdown note."""

import asyncio
import codecs
import json
import secrets
import sys
import time
from dataclasses import dataclass, replace
from functools import partial
from subprocess import DEVNULL, PIPE
from urllib.parse import urlsplit

from cachetools import TTLCache

from gateway.locales import LANGUAGES
from gateway.memory.memory_store import MemoryStore
from gateway.memory.records import Memory
from gateway.privacy.service_http_client import ServiceError, ServiceHttpClient, ServiceResponse
from gateway.privacy.ssrf_guard import MAX_URL_CHARS, NonPublicAddressError
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.schemas import build_nonblank_schema, build_tool_spec
from gateway.tools.service_errors import wrap_service_errors
from gateway.tools.tool import Arguments, Tool, ToolContext, ToolResult, create_error

MAX_NOTE_CHARS = 100_000  # fits a long article
MAX_TITLE_CHARS = 120
MAX_EMBEDDED_CHARS = 1000  # the embedding model truncates longer input
MAX_CACHED_PAGES = 16  # one per conversation
PAGE_TTL_SECONDS = 900
TOOL_TIMEOUT_SECONDS = 60
DESTINATION = "the public web"


@dataclass(frozen=True, slots=True)
class Page:
    url: str
    title: str
    markdown: str


class WebPageTools:
    def __init__(self, http_client: ServiceHttpClient, memory_store: MemoryStore) -> None:
        self._http_client, self._memory_store = http_client, memory_store
        self._last_pages: TTLCache[str, Page] = TTLCache(MAX_CACHED_PAGES, PAGE_TTL_SECONDS)
        self._extractor_lock = asyncio.Lock()  # each extractor process uses about 60 MiB

    def build_tools(self) -> list[Tool]:
        url = {"url": build_nonblank_schema("The page's address", MAX_URL_CHARS)}
        read = build_tool_spec("read_page", "Read the text of a web page, given its address.", url, "url")
        save = build_tool_spec("save_page", "Fetch a web page and save it as a Markdown note.", url, "url")
        keep = build_tool_spec("keep_page", "Save the web page that was just read as a Markdown note.", {})
        local_tool = partial(Tool, skill="web-pages", risk="low")
        web_tool = partial(local_tool, destination=DESTINATION, timeout=TOOL_TIMEOUT_SECONDS)
        wrap_errors = partial(wrap_service_errors, "page_failed")
        # Only `keep_page`, which sends nothing, has `saves_notes`. Otherwise a prompt injection could make
        # the LLM "save" a URL that contains private data, without confirmation.
        return [
            web_tool(read, run=wrap_errors(self._read_page), read_only=True, public=True),
            web_tool(save, run=wrap_errors(self._save_page)),
            local_tool(keep, run=self._save_last_page, saves_notes=True),
        ]

    async def _read_page(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        page = await self._fetch_page(arguments["url"], context)
        return page if isinstance(page, ToolResult) else ToolResult("ok", _format_note(page))

    async def _save_page(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        page = await self._fetch_page(arguments["url"], context)
        return page if isinstance(page, ToolResult) else await self._store_note(page, context)

    async def _save_last_page(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        if not (page := self._last_pages.get(context.caller.conversation_id)):
            message = FORMATTERS[context.caller.language].render_verbatim("no_page")
            return create_error(message, "Use save_page, with an address.")
        return await self._store_note(page, context)

    async def _store_note(self, page: Page, context: ToolContext) -> ToolResult:
        render, text = FORMATTERS[context.caller.language].render_verbatim, _format_note(page)
        if is_truncated := len(page.markdown) > MAX_NOTE_CHARS:
            text += f"\n\n{render('page_truncated')}"
        labels = replace(context.labels, untrusted=True)
        note = Memory(f"n{secrets.token_hex(6)}", "note", text, time.time(), labels)
        embedding = await self._memory_store.embed_text(f"{page.title}\n{page.markdown}"[:MAX_EMBEDDED_CHARS])
        reply = render("page_saved_truncated" if is_truncated else "page_saved", title=page.title)
        if await self._memory_store.add(note, embedding) == "quarantined":
            reply += LANGUAGES[context.caller.language].space + render("page_quarantined")
        return ToolResult("ok", reply, labels=(note.get_source_labels(),))

    async def _fetch_page(self, url: str, context: ToolContext) -> Page | ToolResult:
        language, conversation, url = context.caller.language, context.caller.conversation_id, url.strip()
        self._last_pages.pop(conversation, None)
        url = url if "://" in url else f"https://{url}"
        try:
            response = await self._http_client.get_public(context.create_egress_context("a web page"), url)
        except NonPublicAddressError:
            cause = "The address, or one that it leads to, is private or not http(s). Do not try another way."
            return ToolResult("error", FORMATTERS[language].render_verbatim("page_private"), cause)
        async with self._extractor_lock:
            title, markdown = await _extract_article(response)
        if not markdown.strip():
            return create_error(
                FORMATTERS[language].render_verbatim("page_empty"), "It may need JavaScript or a login."
            )
        title = title[:MAX_TITLE_CHARS] or urlsplit(response.url).netloc
        page = self._last_pages[conversation] = Page(response.url, title, markdown[: MAX_NOTE_CHARS + 1])
        return page


def _format_note(page: Page) -> str:
    body = page.markdown[:MAX_NOTE_CHARS].removeprefix(f"# {page.title}\n").strip()
    return f"# {page.title}\n\n<{page.url}>\n\n{body}"


async def _extract_article(response: ServiceResponse) -> tuple[str, str]:
    try:
        charset = [codecs.lookup(response.charset).name] if response.charset else []
        if response.content_type in ("text/plain", "text/markdown"):
            return "", response.body.decode(response.charset or "utf-8", "replace")
    except LookupError, ValueError:
        raise ServiceError("The page has an unknown charset.") from None
    if response.content_type not in ("text/html", "application/xhtml+xml"):
        raise ServiceError("The content type is neither HTML nor plain text.")
    command = (sys.executable, "-P", "-m", f"{__package__}.article_extractor", *charset)
    process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
    try:
        output, _ = await process.communicate(response.body)
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        raise ServiceError("The page's HTML could not be parsed.")
    title, markdown = json.loads(output)
    return title, markdown
