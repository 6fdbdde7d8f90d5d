"""`hearth firewall`: print or load the nftables rules for the current settings and networks."""

import os
from typing import Annotated

from gateway.core import lan
from gateway.core.declarations import Argument, declare_command
from gateway.core.paths import DataPaths
from gateway.core.settings import load_settings
from gateway.deploy import firewall


@declare_command("firewall", "print the nftables rules", has_json=False)
def show_firewall(
    paths: DataPaths, /, *, load: Annotated[bool, Argument("load them instead")] = False
) -> None:
    wyoming_ports = firewall.ListenerReport.read().wyoming_ports
    rules = firewall.render_ruleset(load_settings(paths.settings_file), lan.list_interfaces(), wyoming_ports)
    if not load:
        print(rules, end="")
        return
    firewall.run_nft("-f", "-", script=rules)
    if firewall.LOADED_RULES_FILE.parent.is_dir():
        firewall.LOADED_RULES_FILE.unlink(missing_ok=True)
        with firewall.LOADED_RULES_FILE.open("x") as file:  # root must not follow a symlink here
            file.write(rules)
            os.fchmod(file.fileno(), 0o644)
