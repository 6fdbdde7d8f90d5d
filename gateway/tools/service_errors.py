"""Converts the errors of an online service to a tool's result."""

from pydantic import ValidationError

from gateway.privacy.service_http_client import ServiceError
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.tool import Arguments, ToolContext, ToolHandler, ToolResult


def wrap_service_errors(template: str, handler: ToolHandler) -> ToolHandler:
    """Wrap `handler` so that a service error becomes a result with the message `template`."""

    async def run_handler(arguments: Arguments, context: ToolContext) -> ToolResult:
        values: tuple[str, ...] = ()
        try:
            return await handler(arguments, context)
        except ServiceError as error:
            cause = str(error) if error.safe_to_retry else f"{error} It may have happened all the same."
            values = (str(error),)
        except ValidationError:
            cause = "The answer is not in that service's format. Check its url in hearth.toml."
        return ToolResult(
            "error", FORMATTERS[context.caller.language].render_verbatim(template), cause, values=values
        )

    return run_handler
