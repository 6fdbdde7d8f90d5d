"""`hearth install` and `hearth uninstall`."""

import argparse
import os
import textwrap
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from gateway.core.declarations import Argument, declare_command
from gateway.core.errors import AdminError
from gateway.core.paths import SERVICE_CACHE_DIRECTORY, SERVICE_DATA_DIRECTORY, SERVICE_KEY_FILE
from gateway.deploy import firewall, swap
from gateway.deploy.environment_file import ENVIRONMENT_FILE
from gateway.deploy.install.migration import lock_source_store
from gateway.deploy.install.plan import InstallPlan, InvokingUser, build_plan
from gateway.deploy.install.steps import Step, plan_install_steps, plan_uninstall_steps

PathList = Annotated[Sequence[str], Argument(metavar="PATH")]
DryRun = Annotated[bool, Argument("show each step, and change nothing")]
IsRerun = Annotated[bool, Argument(argparse.SUPPRESS)]  # set by `InvokingUser.rerun_as_root`


@declare_command("install", "run the hub as a service, or upgrade it", has_json=False)
def install_service(
    *,
    readable: Annotated[PathList, Argument("let the service read this too")] = (),
    writable: Annotated[PathList, Argument("let it write here, or use this device")] = (),
    close: Annotated[PathList, Argument("take back an earlier --readable or --writable")] = (),
    dry_run: DryRun = False,
    handed_over: IsRerun = False,
) -> None:
    user = InvokingUser.from_stdin() if handed_over else InvokingUser.from_process()
    if not dry_run:
        _require_systemd()
        firewall.require_nft()
    # Even a dry run needs root to read an installed service's files.
    if os.geteuid() and (not dry_run or SERVICE_DATA_DIRECTORY.exists() or ENVIRONMENT_FILE.exists()):
        user.rerun_as_root()
    plan = build_plan(user, readable, writable, close, dry_run=dry_run)
    steps = list(plan_install_steps(plan))  # eager, so that validation fails before anything changes
    with lock_source_store(plan.source) if plan.migrates_data and not dry_run else nullcontext():
        _run_steps(steps, dry_run=dry_run)
    if exposure := swap.find_swap_exposure(is_service=True, is_daemon=False):
        print(f"\nWarning: {exposure.description} {exposure.remediation}")
    if not dry_run:
        _print_summary(plan)


@declare_command("uninstall", "remove the service, and keep its data", has_json=False)
def uninstall_service(*, dry_run: DryRun = False, handed_over: IsRerun = False) -> None:
    if not dry_run:
        _require_systemd()
        if os.geteuid():
            InvokingUser.from_process().rerun_as_root()
    _run_steps(list(plan_uninstall_steps()), dry_run=dry_run)
    print(
        f"The data remains in {SERVICE_DATA_DIRECTORY}, its key in {SERVICE_KEY_FILE}, "
        f"and the models in {SERVICE_CACHE_DIRECTORY}. `hearth install` reuses them."
    )


def _require_systemd() -> None:
    if not Path("/run/systemd/system").is_dir():
        raise AdminError("This machine does not run systemd. Have its init system run `hearth serve`.")


def _run_steps(steps: Iterable[Step], *, dry_run: bool) -> None:
    os.umask(0o022)
    for step in steps:
        print(step.summary)
        if not dry_run:
            step.action()
        elif step.file_content:
            print(textwrap.indent(step.file_content, "    "))
    if dry_run:
        print("That was a dry run: nothing has changed.")


def _print_summary(plan: InstallPlan) -> None:
    print("\nHearth is running, and starts at boot. Commands now need sudo, as in: sudo hearth doctor")
    accessible = (*plan.sandbox.readable, *plan.sandbox.writable, *plan.required.data)
    in_use = [path for path in accessible if path.is_relative_to(plan.source.root)]
    if plan.migrates_data and in_use:
        print(f"Keep {in_use[0]}, which is still used.")
    elif plan.migrates_data:
        print(f"{plan.source.root} is no longer used. Delete it: it holds the old settings and the CA's key.")
    elif plan.user_paths.root != SERVICE_DATA_DIRECTORY and plan.user_paths.store_file.exists():
        print(f"The service kept its own store. Nothing was migrated from {plan.user_paths.root}.")
