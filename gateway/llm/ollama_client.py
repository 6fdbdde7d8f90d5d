"""Ollama client for the local LLM. Keeps the model loaded and its prompt cache filled."""

import asyncio
import logging
import re
import ssl
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, suppress
from functools import cache
from typing import cast
from urllib.parse import urlsplit

import httpx
import ollama

from gateway.core.declarations import Json
from gateway.core.errors import ErrorCode, HearthError
from gateway.core.lan import is_lan_url, is_loopback
from gateway.core.settings import DEFAULT_CHAT_MODEL, LocalLlmSettings
from gateway.llm.context_fit import fit_prompt
from gateway.llm.ollama_wire import encode_message, encode_tool
from gateway.llm.types import ChatMessage, StreamDelta, ToolCall, ToolSpec

FALLBACK_CHAT_MODEL = "granite-4.0-350m"
FALLBACK_MODELS = (FALLBACK_CHAT_MODEL, "smollm2-360m")  # replace the default model, best first
LOCAL_SUFFIX = ":local"  # makes Ollama refuse to forward the request, even if the name is now a cloud model
CONTEXT_TOKENS = 4096  # fixed, because a change reloads the model
MAX_REPLY_TOKENS = 400  # about two minutes of speech
MAX_CHOICE_TOKENS = 150  # of one constrained call; a small LLM can loop inside a string
BATCH_TOKENS = 64  # Ollama checks for cancellation only between batches
READ_TIMEOUT_SECONDS = 120  # a Raspberry Pi can take this long to load a model
IDLE_THRESHOLD_SECONDS = 5  # since the last turn, before a background task may use the model
MAX_FIT_ATTEMPTS = 3  # each halves the budget, for a tokenizer that needs more tokens than the estimate
# An external Ollama may cache every prompt, at over 100 MiB each for the default model.
FIRST_CACHING_VERSION, MAX_CACHED_PROMPTS = (0, 30), 8
UNLOAD_TIMEOUT_SECONDS = 30
CHECK_INTERVAL_SECONDS, RETRY_INTERVAL_SECONDS = 15, 0.5
# The client raises the last two for JSON that is not an object.
CLIENT_ERRORS = (ollama.ResponseError, httpx.HTTPError, OSError, ValueError, AttributeError, TypeError)
_CONTEXT_OVERFLOW = re.compile(r"(exceed|longer than).*context")

log = logging.getLogger(__name__)


@cache
def _create_ssl_context() -> ssl.SSLContext:
    return httpx.create_ssl_context(trust_env=False)


def connect(url: str, timeout: float | None = READ_TIMEOUT_SECONDS) -> ollama.AsyncClient:
    # Proxy variables and redirects are disabled, since they could send a prompt to another host.
    timeouts = httpx.Timeout(timeout, connect=3)
    return ollama.AsyncClient(
        url, timeout=timeouts, verify=_create_ssl_context(), trust_env=False, follow_redirects=False
    )


def list_candidate_models(requested: str) -> list[str]:
    """Return `requested`, followed by the fallbacks if it is the default model."""
    return [requested, *FALLBACK_MODELS] if requested == DEFAULT_CHAT_MODEL else [requested]


def _normalize_name(name: str) -> str:
    return name.lower().removesuffix(":latest")


async def find_installed_model(client: ollama.AsyncClient, requested: str) -> str | None:
    names = {_normalize_name(str(model.model)) for model in (await client.list()).models}
    return next((name for name in list_candidate_models(requested) if _normalize_name(name) in names), None)


class OllamaModel:
    def __init__(self, settings: LocalLlmSettings, is_managed: Callable[[], bool] = bool) -> None:
        """`is_managed` returns whether the hub started this Ollama, with its prompt cache disabled."""
        self.settings = settings
        self.is_on_loopback = is_loopback(urlsplit(settings.url).hostname)
        self.is_external = False  # outside the LAN: requests must use the egress gateway
        self.name: str | None = None  # set while the model is available and known to run locally
        self.supports_tools = False
        self.template_opens_reasoning = False  # so the model writes only the closing tag
        self.is_model_missing = False
        self.problem = "Ollama has not been checked yet."
        self._client = connect(settings.url)
        self._http = httpx.AsyncClient(base_url=settings.url, trust_env=False, timeout=5)
        self._check_lock = asyncio.Lock()
        self._active_stream_count = 0
        self._cached_prefix: list[Json] = []  # the messages in Ollama's single KV cache slot
        self._prefill_task: asyncio.Task[None] | None = None
        self._background_task: asyncio.Task[str] | None = None
        self._last_used = time.monotonic()
        self._is_managed = is_managed
        self._caches_prompts = False
        self._prompt_count = 0  # prompts that did not extend their predecessor, since the model was loaded
        self._holds_deleted_text = False
        self._is_unloading = False

    @property
    def is_fallback(self) -> bool:
        return self.name == FALLBACK_CHAT_MODEL

    async def keep_loaded(self) -> None:
        while True:
            is_full = self._caches_prompts and self._prompt_count >= MAX_CACHED_PROMPTS
            needs_unload = self._holds_deleted_text or (is_full and not self._is_managed())
            if self.name and needs_unload and self._is_idle():
                with suppress(*CLIENT_ERRORS):  # retried in the next iteration
                    await self._unload_model(self.name)
            await self.refresh_status()
            is_available = self.name or self.is_external
            await asyncio.sleep(CHECK_INTERVAL_SECONDS if is_available else RETRY_INTERVAL_SECONDS)

    async def _unload_model(self, name: str) -> None:
        """Unloading is the only way to clear Ollama's caches."""
        self._cancel_prefill()
        self._is_unloading, self._cached_prefix = True, []
        try:
            async with asyncio.timeout(UNLOAD_TIMEOUT_SECONDS):
                await self._set_keep_alive(name, 0)
                while await self._is_loaded(name):
                    if not self._is_idle():  # a turn is now using the model
                        return
                    await asyncio.sleep(0.1)
            self._holds_deleted_text, self._prompt_count = False, 0
        finally:
            self._is_unloading = False

    async def _set_keep_alive(self, name: str, seconds: int) -> None:
        """An empty chat loads the model: indefinitely for -1, while 0 unloads it."""
        await self._client.chat(name + LOCAL_SUFFIX, [], keep_alive=seconds, options=self._build_options(1))

    async def _is_loaded(self, name: str) -> bool:
        loaded = (await self._http.get("/api/ps")).raise_for_status().json().get("models") or ()
        return _normalize_name(name) in (_normalize_name(model.get("model", "")) for model in loaded)

    def _is_idle(self) -> bool:
        is_busy = self._active_stream_count or self._background_task
        return not is_busy and time.monotonic() - self._last_used >= IDLE_THRESHOLD_SECONDS

    async def refresh_status(self) -> None:
        """Check availability and load the model. Logs each change of state once."""
        async with self._check_lock:
            try:
                problem = await self._find_problem()
            except CLIENT_ERRORS:
                problem = f"Ollama is not reachable at {self.settings.url}. Start it, or correct local.url."
            if problem:
                self.name, self._cached_prefix = None, []
            if problem != self.problem:
                log.info("%s", problem or f"Ollama is up, with {self.name}.")
            self.problem = problem

    async def _find_problem(self) -> str:
        self.is_external = not await is_lan_url(self.settings.url)
        if self.is_external:
            return "local.url is outside the LAN: chat is redacted, and local-only turns fail."
        name = await find_installed_model(self._client, self.settings.model)
        self.is_model_missing = not name
        if not name:
            return f"Ollama has no model {self.settings.model}. Run `hearth setup`."
        if name != self.name:
            # A raw request, because the client library omits `remote_host`.
            details = (await self._http.post("/api/show", json={"model": name})).raise_for_status().json()
            if details.get("remote_host") or name.lower().endswith((":cloud", "-cloud")):
                return f"local.model: Ollama would forward {name} to the internet. Choose a local model."
            self.supports_tools = "tools" in details.get("capabilities", ())
            template = str(details.get("template", ""))
            self.template_opens_reasoning = template.rfind("<think>") > template.rfind("</think>")
            version = (await self._http.get("/api/version")).json().get("version", "")
            self._caches_prompts = tuple(map(int, re.findall(r"\d+", version))) >= FIRST_CACHING_VERSION
        if not self._active_stream_count:
            try:
                await self._set_keep_alive(name, -1)
            except ollama.ResponseError as error:
                return f"Ollama cannot load {name}: {error.error}. If it is older than 0.24, upgrade it."
        self.name = name
        return ""

    def prefill_cache(self, messages: Sequence[ChatMessage]) -> None:
        """Prefill the KV cache with a conversation before its next question, unless a stream is active."""
        self._preempt_background_task()
        self._start_prefill([encode_message(message) for message in messages])

    async def generate_when_idle(self, messages: Sequence[ChatMessage], max_tokens: int) -> str | None:
        """Generate at low priority. Returns None if the model is unavailable or a turn preempts it."""
        while self._is_unloading or not self._is_idle():  # noqa: ASYNC110
            await asyncio.sleep(1)

        async def generate_text() -> str:
            deltas = self._stream_fitted(messages, (), max_tokens)
            return "".join([delta async for delta in deltas if isinstance(delta, str)])

        previous_prefix, self._cached_prefix = self._cached_prefix, []
        self._prompt_count += 1
        self._background_task = task = asyncio.create_task(generate_text())
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
            self._background_task = None
        if task.cancelled() or task.exception():
            return None
        if previous_prefix:
            self._start_prefill(previous_prefix)
        return task.result()

    def purge_cache(self) -> None:
        """Call after a deletion. Ollama's cache is cleared by reloading the model once it is idle."""
        self._cancel_prefill()
        if self._background_task:  # it would prefill the old conversation on completion
            self._background_task.cancel()
        self._cached_prefix, self._holds_deleted_text = [], True

    def _preempt_background_task(self) -> None:
        self._last_used = time.monotonic()
        if self._background_task:
            self._background_task.cancel()

    def _start_prefill(self, encoded: list[Json]) -> None:
        if not self.name or self._active_stream_count or self._cached_prefix[: len(encoded)] == encoded:
            return
        self._cancel_prefill()
        self._count_prompt(encoded)
        self._cached_prefix = encoded
        self._prefill_task = asyncio.create_task(self._run_prefill(encoded))

    async def _run_prefill(self, encoded: list[Json]) -> None:
        with suppress(HearthError):
            async for _ in self._stream_chat([*encoded, {"role": "user", "content": "."}], (), 1):
                pass

    def _count_prompt(self, encoded: list[Json]) -> None:
        self._prompt_count += not (self._cached_prefix and self._extends_prefix(encoded))

    def _extends_prefix(self, encoded: list[Json]) -> bool:
        return encoded[: len(self._cached_prefix)] == self._cached_prefix

    def _cancel_prefill(self) -> None:
        if self._prefill_task:
            self._prefill_task.cancel()

    async def stream_reply(
        self, messages: Sequence[ChatMessage], tools: Sequence[ToolSpec] = (), schema: Json = None
    ) -> AsyncGenerator[StreamDelta]:
        """With `schema`, decoding is constrained to JSON that matches it."""
        encoded = [encode_message(message) for message in messages]
        self._preempt_background_task()
        if not self.name:
            await self.refresh_status()
        if tools or not self._extends_prefix(encoded):
            self._cancel_prefill()
        self._count_prompt(encoded)
        self._cached_prefix = [] if tools else encoded[:-1]
        self._active_stream_count += 1
        max_tokens = MAX_CHOICE_TOKENS if schema else MAX_REPLY_TOKENS
        try:
            async with aclosing(self._stream_fitted(messages, tools, max_tokens, schema)) as deltas:
                async for delta in deltas:
                    yield delta
        finally:
            self._active_stream_count -= 1
            self._preempt_background_task()

    async def _stream_fitted(
        self,
        messages: Sequence[ChatMessage],
        tools: Sequence[ToolSpec],
        max_reply_tokens: int,
        schema: Json = None,
    ) -> AsyncGenerator[StreamDelta]:
        byte_count = sum(len(message.text.encode()) + len(str(message.result)) for message in messages)
        for attempt in range(MAX_FIT_ATTEMPTS):
            max_tokens, fitted, fitted_tools = (CONTEXT_TOKENS - max_reply_tokens) >> attempt, messages, tools
            # A token is at least one byte, so most prompts need no estimate.
            if tools or byte_count > max_tokens:
                fitted, fitted_tools = await asyncio.to_thread(fit_prompt, messages, tools, max_tokens)
            try:
                encoded = [encode_message(message) for message in fitted]
                async with aclosing(
                    self._stream_chat(encoded, fitted_tools, max_reply_tokens, schema)
                ) as deltas:
                    async for delta in deltas:
                        yield delta
                return
            except HearthError as error:
                if error.code != ErrorCode.TOO_LARGE or attempt == MAX_FIT_ATTEMPTS - 1:
                    raise

    async def _stream_chat(
        self, encoded: list[Json], tools: Sequence[ToolSpec], max_reply_tokens: int, schema: Json = None
    ) -> AsyncGenerator[StreamDelta]:
        if not self.name:
            raise HearthError(ErrorCode.MODEL_UNAVAILABLE, self.problem)
        # One client per request: httpx can leak a pooled connection on cancellation, and 100 leaks would
        # exhaust the pool.
        client, is_done = connect(self.settings.url), False
        try:
            body: dict[str, Json] = {
                "model": self.name + LOCAL_SUFFIX,
                "messages": encoded,
                "tools": [encode_tool(tool) for tool in tools],
                "stream": True,
                "think": False,
                "truncate": False,  # fail instead of silently dropping the oldest messages
                "keep_alive": -1,
                "options": self._build_options(max_reply_tokens),
            }
            if schema:  # a choice among tools has one right answer, so it is not sampled
                body |= {"format": schema, "options": body["options"] | {"temperature": 0}}
            # `client.chat` strips anyOf, $ref, bounds and nested properties, and has no `truncate`.
            response_stream = await client._request(
                ollama.ChatResponse, "POST", "/api/chat", json=body, stream=True
            )
            async with aclosing(cast(AsyncGenerator[ollama.ChatResponse], response_stream)) as responses:
                async for response in responses:
                    if response.message.content:
                        yield response.message.content
                    for call in response.message.tool_calls or ():
                        yield ToolCall("", call.function.name, dict(call.function.arguments))
                    is_done = is_done or bool(response.done)
            if not is_done:
                raise EOFError
        except (*CLIENT_ERRORS, EOFError) as error:
            self._cached_prefix = []
            if isinstance(error, ollama.ResponseError) and _CONTEXT_OVERFLOW.search(error.error):
                message = f"The request exceeds the local LLM's context of {CONTEXT_TOKENS} tokens."
                raise HearthError(ErrorCode.TOO_LARGE, message) from None
            # Omit Ollama's error message, which may quote the LLM's output.
            cause = f"status {error.status_code}" if hasattr(error, "status_code") else type(error).__name__
            if isinstance(error, EOFError):
                cause = "the stream ended without `done`"
            message = f"The request to Ollama at {self.settings.url} failed ({cause})."
            raise HearthError(ErrorCode.MODEL_UNAVAILABLE, message) from None
        finally:
            await asyncio.shield(client.close())  # type: ignore[no-untyped-call]

    def _build_options(self, max_reply_tokens: int) -> dict[str, float]:
        return {
            "num_ctx": CONTEXT_TOKENS,
            "num_batch": BATCH_TOKENS,
            "num_predict": max_reply_tokens,
            "temperature": self.settings.temperature,
        }

    async def close(self) -> None:
        self._cancel_prefill()
        await self._client.close()  # type: ignore[no-untyped-call]
        await self._http.aclose()
