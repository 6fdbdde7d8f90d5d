"""`hearth serve`: the daemon as a process."""

import asyncio
import ctypes
import logging
import os
import resource
import shlex
import signal
import sys
import traceback
from contextlib import suppress
from typing import Any, override

import uvloop

from gateway.admin.dispatcher import OperationDispatcher
from gateway.admin.operations.restart import RestartSignal
from gateway.admin.settings import rollback, secrets
from gateway.app import daemon, malloc_tuning
from gateway.app.bootstrap import open_container
from gateway.console.operations import format_setup_instructions
from gateway.console.repository import LoginRepository
from gateway.core.declarations import declare_command
from gateway.core.errors import AdminError, HearthError
from gateway.core.paths import DataPaths
from gateway.core.settings import ServerSettings, Settings, load_settings
from gateway.deploy import swap
from gateway.llm.ollama_client import OllamaModel
from gateway.store.database import Store

RESTART_VARIABLE = "HEARTH_RESTARTED"  # set when the process re-executes itself
PR_SET_DUMPABLE = 4

log = logging.getLogger(__name__)


class _ContentFreeFormatter(logging.Formatter):
    @override
    def formatException(self, info: Any) -> str:
        """Omits the exception's message, which may contain user text or a token."""
        return "".join(traceback.format_tb(info[2])) + getattr(info[0], "__name__", "")


@declare_command("serve", "run the hub", has_json=False)
def run_server(paths: DataPaths, /) -> None:
    is_restart, environment = bool(os.environ.pop(RESTART_VARIABLE, "")), dict(os.environ)
    _prepare_process()
    try:
        uvloop.run(_run(paths, is_restart))
    except asyncio.CancelledError:
        return
    except Exception as error:
        cause = str(error) if isinstance(error, AdminError) else f"It failed with {type(error).__name__}."
        if not (is_restart and rollback.roll_back_settings(paths, cause)):
            raise
        log.error("The hub could not start with the new settings, so the old ones are back. %s", cause)
    sys.stdout.flush()
    # exec keeps the PID, so systemd or the shell sees no exit, and it frees all memory.
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment | {RESTART_VARIABLE: "1"})


def _prepare_process() -> None:
    # A core dump would write audio to disk. RLIMIT_CORE alone does not prevent a piped one.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0)
    swap.lock_memory()
    malloc_tuning.configure_malloc()
    _, max_open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_open_files, max_open_files))
    handler = logging.StreamHandler()
    handler.setFormatter(_ContentFreeFormatter("%(asctime)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("gateway").setLevel(logging.INFO)
    logging.getLogger("piper_tts").setLevel(logging.ERROR)  # its warnings quote phonemes


async def _run(paths: DataPaths, is_restart: bool) -> None:
    """Returns when a restart is requested."""
    task, loop = asyncio.current_task(), asyncio.get_running_loop()
    assert task
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, lambda: task.cancelling() or task.cancel())
    async with open_container(paths, settings := load_settings(paths.settings_file)) as container:
        # With the store locked, so that a second `hearth serve` cannot roll back the first one's settings.
        cause = "The hub stopped before it had started with them."
        if not is_restart and rollback.roll_back_settings(paths, cause):
            settings = load_settings(paths.settings_file)
        await secrets.export_secrets(await container.resolve_instance(Store), settings)
    async with daemon.run_daemon(paths, settings) as container:
        if rollback.commit_settings(paths):
            await container.call_function(secrets.delete_unused_secrets)
        await container.call_function(_print_banner)
        await container.call_function(_print_console_link)
        await (await container.resolve_instance(RestartSignal)).requested.wait()
        log.info("Restarting.")


def _print_banner(paths: DataPaths, settings: Settings, llm: OllamaModel) -> None:
    hearth = shlex.quote(sys.argv[0]) if sys.argv[0].endswith("hearth") else "hearth"
    if llm.name and llm.name != (configured := settings.local.model):
        print(f"Chat uses {llm.name}, as {configured} could not be pulled. `hearth setup` tries again.")
    urls = " and ".join(dict.fromkeys(settings.server.get_base_url(plain=plain) for plain in (True, False)))
    print(
        f"\nHearth is listening at {urls}. Its data directory is {paths.root}.\n"
        f'  Try it:        {hearth} ask "What is the capital of France?"\n'
        f'  Hear it:       {hearth} ask --out answer.wav "Tell me a joke"\n'
        f"  Pair a device: {hearth} pair\n"
        f"  Add a device:  {hearth} device add kitchen --plain\n",
        flush=True,
    )


async def _print_console_link(
    logins: LoginRepository, server: ServerSettings, dispatcher: OperationDispatcher
) -> None:
    if await logins.get_owner_id():
        print(f"The console is at {server.get_base_url(plain=True)}/console/")
    elif _is_journal():  # the link is a secret, and the journal is persistent and readable by others
        print("Run `hearth console` for the link that sets the console's password.")
    else:
        with suppress(HearthError):  # the daemon must start on a full disk
            print(format_setup_instructions(await dispatcher.call_operation("create_console_link", {})))


def _is_journal() -> bool:
    output = os.fstat(sys.stdout.fileno())
    return os.environ.get("JOURNAL_STREAM") == f"{output.st_dev}:{output.st_ino}"
