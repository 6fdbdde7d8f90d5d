import subprocess
import sys
from collections import Counter
from inspect import Parameter, signature

import pytest

from gateway.admin.dispatcher import OperationDispatcher, find_operation
from gateway.cli.declaration_loader import load_declarations
from gateway.cli.main import extract_arguments
from gateway.cli.parser import build_parser
from gateway.core.declarations import AdminClient, CliCommand, Operation, get_declaration
from gateway.core.discovery import import_definitions
from gateway.core.errors import AdminError
from gateway.core.injection import DaemonState
from gateway.core.paths import DataPaths

SLOW_LIBRARIES = {"aiohttp", "asyncio", "cryptography", "numpy", "onnxruntime", "pydantic", "sqlcipher3"}
MODULE = """
import no_such_library
from gateway.core.declarations import CommandGroup, declare_operation

GROUP = CommandGroup("demo", "a group")
TABLE = no_such_library.load_table()


@declare_operation("demo run", "a command")
async def run_demo(engine: no_such_library.Engine, /, name: str): ...
"""


def list_declared(module_name, declaration_type):
    return [
        item
        for item in import_definitions(module_name)
        if isinstance(get_declaration(item), declaration_type)
    ]


async def resolve_to_none(parameter):
    return None


@pytest.mark.unit
def test_loader_runs_only_what_declarations_need(tmp_path):
    group, function = load_declarations("demo", tmp_path / "demo.py", MODULE)
    assert group.name == "demo" and get_declaration(function).command.path == "demo run"


@pytest.mark.unit
def test_operation_names_are_unique_and_resolvable():
    operations = list_declared("operations", Operation)
    assert [name for name, count in Counter(item.__name__ for item in operations).items() if count > 1] == []
    assert [find_operation(item.__name__)[0] for item in operations] == operations


@pytest.mark.unit
def test_client_commands_depend_only_on_paths_and_client():
    dependencies = {
        parameter.annotation
        for function in list_declared("commands", CliCommand)
        for parameter in signature(function).parameters.values()
        if parameter.kind is Parameter.POSITIONAL_ONLY
    }
    assert dependencies == {DataPaths, AdminClient}


@pytest.mark.unit
def test_omitted_options_are_not_sent():
    options = build_parser("device").parse_args(["device", "set", "hall", "--no-local-only", "--room", ""])
    assert extract_arguments(options) == {"name": "hall", "local_only": False, "room": ""}


@pytest.mark.unit
@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("no_such_operation", {}, "older than this command"),
        ("is_metrics_token", {"token": ""}, "older than this command"),
        ("restart_daemon", {}, "not running"),
        ("rename_device", {"name": "hall"}, "new_name: Field required"),
        ("rename_device", {"name": "hall", "new_name": 1}, "new_name: Input should be a valid string"),
        ("get_metrics_status", {"store": "other"}, "store: Extra inputs are not permitted"),
    ],
)
async def test_invalid_call_is_rejected(name, arguments, message):
    dispatcher = OperationDispatcher(resolve_to_none, DaemonState(is_daemon=False))
    with pytest.raises(AdminError, match=message):
        await dispatcher.call_operation(name, arguments)


@pytest.mark.system
def test_building_parser_imports_no_slow_library():
    script = "import sys, gateway.cli.main as cli; cli.build_parser(); print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert not SLOW_LIBRARIES & set(modules.split())
