"""The `web_search` tool."""

import re

from pydantic import BaseModel

from gateway.features.web_search.settings import SearchSettings
from gateway.privacy.service_http_client import ServiceEndpoint, ServiceError, ServiceHttpClient
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.schemas import build_nonblank_schema, build_tool_spec
from gateway.tools.service_errors import wrap_service_errors
from gateway.tools.tool import Arguments, Tool, ToolContext, ToolResult

MAX_RESULTS = 5
MAX_EXCERPT_CHARS = 400
CACHE_TTL_SECONDS = 300
# At the start of a word, these select an engine, a language or a timeout, or redirect to another site.
_SEARCH_OPERATOR = re.compile(r"(?<!\S)[!:<?]+")


class _Hit(BaseModel):
    url: str | None = None
    title: str | None = None
    content: str | None = None


class _SearchResponse(BaseModel):
    results: list[_Hit]


class SearchTools:
    def __init__(self, settings: SearchSettings, client: ServiceHttpClient) -> None:
        self._url, self._client = settings.url, client

    def build_tool(self) -> Tool:
        description = "Search the web for news, facts and anything recent."
        query, recent = build_nonblank_schema("What to look for", 400), {"enum": ["day", "month", "year"]}
        return Tool(
            build_tool_spec("web_search", description, {"query": query, "recent": recent}, "query"),
            "web-search",
            wrap_service_errors("search_failed", self._search_web),
            risk="low",
            read_only=True,
            destination=self._url,
            public=True,
            cache_seconds=CACHE_TTL_SECONDS,
        )

    async def _search_web(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        language, endpoint = context.caller.language, ServiceEndpoint(f"{self._url}/search")
        query = {"q": _SEARCH_OPERATOR.sub("", arguments["query"]), "format": "json", "language": language}
        query |= {"safesearch": "2"} if context.caller.role == "child" else {}
        query |= {"time_range": arguments["recent"]} if "recent" in arguments else {}
        try:
            response = await self._client.get(context.create_egress_context("web search"), endpoint, query)
        except ServiceError as error:
            raise ServiceError(f"{error} SearXNG's search.formats must include json.") from None
        hits = [hit for hit in _SearchResponse.model_validate_json(response.body).results if hit.url]
        lines = [f"{hit.title or ''}: {(hit.content or '')[:MAX_EXCERPT_CHARS]} ({hit.url})" for hit in hits]
        return ToolResult(
            "ok", "\n".join(lines[:MAX_RESULTS]) or FORMATTERS[language].render_verbatim("search_empty")
        )
