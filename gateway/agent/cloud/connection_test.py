"""Connection test for a cloud provider. Its fixed request is recorded in the egress log."""

import asyncio

from gateway.agent.cloud.openai_client import CloudModel
from gateway.core.data_labels import HOUSEHOLD, DataLabels
from gateway.core.errors import AdminError, HearthError
from gateway.core.settings import ProviderSettings
from gateway.llm.types import ChatMessage, Reasoning, ToolSpec
from gateway.privacy.egress import EgressContext, EgressGateway

MESSAGES = (
    ChatMessage("system", "This is a test of the connection.", DataLabels(HOUSEHOLD)),
    ChatMessage("user", "Answer with one word: ready.", DataLabels(HOUSEHOLD)),
)
RESPONSE_TIMEOUT_SECONDS = 30
# Real requests always include tools, and some models reject only requests with tools.
TOOL = ToolSpec(
    "report_status",
    "Report the status of the connection.",
    {"type": "object", "properties": {"status": {"enum": ["ready"]}}, "required": ["status"]},
    built_in=True,
)


async def check_provider(
    egress: EgressGateway, provider: ProviderSettings, requester: str, api_key: str | None = None
) -> None:
    """Raises HearthError if the request fails, and AdminError if the reply is late or empty."""
    context = EgressContext("", requester, HOUSEHOLD, "a connection test")
    model = CloudModel(egress, provider, context, api_key)
    try:
        async with asyncio.timeout(RESPONSE_TIMEOUT_SECONDS):
            deltas = [delta async for delta in model.stream_reply(MESSAGES, [TOOL])]
    except HearthError as error:
        detail = f' The provider says: "{model.error_message}"' if model.error_message else ""
        raise HearthError(error.code, error.message + detail) from None
    except TimeoutError:
        raise AdminError(f"{provider.url} timed out after {RESPONSE_TIMEOUT_SECONDS} s.") from None
    if not any(str(delta).strip() for delta in deltas if not isinstance(delta, Reasoning)):
        raise AdminError(f"{provider.url} returned no chat completion. Check the URL.")
