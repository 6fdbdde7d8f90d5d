"""`hearth doctor`: runs the daemon's checks, and adds those that its sandbox prevents."""

import json
import sys
import textwrap
from shutil import get_terminal_size

from gateway.admin.checks import check_free_space, check_time_sync
from gateway.core.check_result import CheckResult
from gateway.core.declarations import AdminClient, declare_command
from gateway.core.errors import AdminError, HearthError
from gateway.core.paths import DataPaths
from gateway.core.settings import load_settings
from gateway.deploy.checks.host import check_firewall_rules
from gateway.transports.checks import check_ports_available

INDENT = 17


@declare_command("doctor", "check each part, and say how to mend what is wrong")
def run_doctor(paths: DataPaths, client: AdminClient, /, *, as_json: bool = False) -> None:
    results = _collect_results(paths, client)
    if as_json:
        print(json.dumps([result.to_json() for result in results], ensure_ascii=False))
    else:
        for result in results:
            _print_row(f"{result.state:6}{result.subject}", result.message)
            if result.remediation:
                _print_row("", f"Fix: {result.remediation}")
    if any(result.state == "fail" for result in results):
        sys.exit(1)


def _collect_results(paths: DataPaths, client: AdminClient) -> list[CheckResult]:
    response, results = client.send_request("run_checks"), []
    try:
        settings = load_settings(paths.settings_file)
    except AdminError as error:
        settings, results = None, [CheckResult("settings", "fail", str(error))]
    if response:
        with response:
            results.append(CheckResult("hub", "ok", f"It is running from {paths.root}."))
            results += map(CheckResult.from_json, json.load(response))
    elif settings:
        results = [_report_stopped_daemon(paths)]
        try:
            results += map(CheckResult.from_json, client.call_operation("run_checks"))
        except (AdminError, HearthError, OSError) as error:
            return [*results, CheckResult("store", "fail", str(error)), check_free_space(paths.root)]
    if not (settings and paths.is_root_on_service):
        return results
    # Only root can see which process holds a port, the nftables rules and the NTP state.
    if not response and (conflicts := check_ports_available(settings)):
        results = [row for row in results if (row.subject, row.state) != ("port", "fail")] + conflicts
    if any((row.subject, row.state) == ("store", "fail") for row in results):
        return results
    wyoming_ports = [host["port"] for host in client.call_operation("list_wyoming_hosts")]
    results = [row for row in results if row.subject != "firewall"]
    return results + check_firewall_rules(paths, settings, wyoming_ports) + check_time_sync()


def _report_stopped_daemon(paths: DataPaths) -> CheckResult:
    if paths.is_service:
        remediation = "Run `sudo systemctl start hearth`. `journalctl -u hearth` shows why it stopped."
        return CheckResult("hub", "fail", "The service is not running.", remediation)
    return CheckResult("hub", "warn", "It is not running.", "Start it with scripts/start or `hearth serve`.")


def _print_row(label: str, text: str) -> None:
    # Text from a server or a device may contain terminal escape sequences.
    printable = "".join(char if char.isprintable() else " " for char in text)
    width = get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    lines = textwrap.wrap(printable, max(width - INDENT, 40), break_long_words=False, break_on_hyphens=False)
    print(f"{label:{INDENT}}" + f"\n{'':{INDENT}}".join(lines))
