"""Runs an admin operation for a stopped service, as the service's user and in its sandbox.

Root must not run it directly: a tool may have planted symlinks in the data directory or changed the settings.
"""

import json
import re
import subprocess
import sys
from contextlib import redirect_stdout
from typing import Any

from gateway.cli.admin_client import call_without_daemon
from gateway.core.errors import AdminError, HearthError
from gateway.core.paths import SERVICE_PREFIX, DataPaths
from gateway.store.database import StoreLockedError

# The unit's directives that define its user and sandbox, as opposed to how it starts.
SANDBOX_DIRECTIVE = re.compile(
    r"^(?:User|Environment|LoadCredential|StateDirectory|CacheDirectory|UMask|Bind|ReadWrite|NoNew"
    r"|Capability|Ambient|Supplementary|Protect|Private|Restrict|Lock|SystemCall)\w*=.*",
    re.MULTILINE,
)


def call_in_sandbox(name: str, arguments: dict[str, Any]) -> Any:
    unit = _run_program("systemctl", "cat", "hearth.service").replace("\\\n", " ")
    properties = [f"--property={line.replace('%%', '%')}" for line in SANDBOX_DIRECTIVE.findall(unit)]
    program = [str(SERVICE_PREFIX / "bin/python"), "-I", "-m", __name__]
    command = ["systemd-run", "--quiet", "--pipe", "--wait", "--collect", *properties, *program]
    response = json.loads(_run_program(*command, stdin=json.dumps([name, arguments])))
    if "error" in response:
        raise (StoreLockedError if response["held"] else AdminError)(response["error"])
    return response["result"]


def _run_program(*command: str, stdin: str = "") -> str:
    process = subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", errors="replace")
    if process.returncode:
        cause = process.stderr.strip().rpartition("\n")[2] or f"status {process.returncode}"
        raise AdminError(f"This could not run as the service ({cause}). Run `hearth install` again.")
    return process.stdout


def _handle_request() -> dict[str, Any]:
    try:
        with redirect_stdout(sys.stderr):
            return {"result": call_without_daemon(DataPaths.from_environment(), *json.load(sys.stdin))}
    except (AdminError, HearthError, OSError) as error:
        return {"error": str(error), "held": isinstance(error, StoreLockedError)}


if __name__ == "__main__":
    print(json.dumps(_handle_request()))
