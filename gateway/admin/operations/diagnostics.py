"""Operations that run every package's health checks."""

import asyncio
import logging
from contextlib import suppress

from gateway.admin.dispatcher import Handler, OperationDispatcher
from gateway.admin.settings.secrets import export_secrets
from gateway.core.check_result import CheckResult
from gateway.core.declarations import Check, Json, declare_operation, get_declaration
from gateway.core.discovery import import_definitions
from gateway.core.errors import AdminError, HearthError
from gateway.core.injection import DaemonState
from gateway.core.settings import Settings
from gateway.fleet.person_registry import PersonRegistry
from gateway.fleet.visibility import VisibleOwnerIds, is_everyone_visible
from gateway.store.database import Store
from gateway.tools.checks import STDERR_PREFIX

CHECK_TIMEOUT_SECONDS = 60  # per check; they run concurrently

log = logging.getLogger(__name__)


@declare_operation()
async def run_checks(
    dispatcher: OperationDispatcher, state: DaemonState, store: Store, settings: Settings, /
) -> Json:
    if not state.is_daemon:  # the daemon has done so at start-up
        with suppress(AdminError, HearthError, OSError):  # the store check reports the cause
            await export_secrets(store, settings)
    checks = await asyncio.to_thread(find_checks)
    results = await asyncio.gather(*(_run_check(dispatcher, check, function) for check, function in checks))
    return [result.to_json() for check_results in results for result in check_results]


@declare_operation(console=True)
async def run_filtered_checks(
    dispatcher: OperationDispatcher, people: PersonRegistry, /, *, visible_owners: VisibleOwnerIds = None
) -> Json:
    """Omits quoted server output unless the caller may read everyone's content."""
    results = await dispatcher.call_operation("run_checks", {})
    if is_everyone_visible(people, visible_owners):
        return results
    return [result | {"found": result["found"].partition(STDERR_PREFIX)[0]} for result in results]


def find_checks() -> list[tuple[Check, Handler]]:
    checks = [
        (check, function)
        for function in import_definitions("checks")
        if isinstance(check := get_declaration(function), Check)
    ]
    return sorted(checks, key=lambda entry: entry[0].position)


async def _run_check(dispatcher: OperationDispatcher, check: Check, function: Handler) -> list[CheckResult]:
    """Turns a timeout or an exception into a result, so that one check cannot hide the others."""
    try:
        async with asyncio.timeout(CHECK_TIMEOUT_SECONDS if check.has_timeout else None):
            return list(await function(*await dispatcher.resolve_dependencies(function)))
    except TimeoutError:
        message = f"The check timed out after {CHECK_TIMEOUT_SECONDS} s."
        return [CheckResult(check.subject, "fail", message, "The machine may be overloaded. Try again.")]
    except (AdminError, HearthError, OSError) as error:
        return [CheckResult(check.subject, "fail", str(error))]
    except Exception as error:
        log.exception("check %s crashed", check.subject)
        message = f"The check crashed with {type(error).__name__}."
        return [CheckResult(check.subject, "fail", message, "See the hub's log.")]
