"""Loads subprocess tools from their TOML definitions."""

import json
import os
import re
import shutil
import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

from jsonschema import Draft202012Validator, SchemaError
from pydantic import Field, field_validator, model_validator

from gateway.core.errors import AdminError
from gateway.core.paths import DataPaths
from gateway.core.settings_fields import Name, VariableName
from gateway.llm.types import ToolSpec
from gateway.tools import extension_config
from gateway.tools.subprocess_tools import argv_template
from gateway.tools.subprocess_tools.process import MAX_OUTPUT_BYTES, run_program
from gateway.tools.tool import Arguments, Tool, ToolContext, ToolResult, create_error

MAX_DEFINITIONS = 500
MAX_ERROR_CHARS = 600  # taken from the end of the output, where the cause usually is


class SubprocessToolDefinition(extension_config.ToolOptions):
    name: str
    description: Annotated[str, Field(min_length=1, max_length=extension_config.MAX_DESCRIPTION_CHARS)]
    command: Annotated[tuple[str | tuple[str, ...], ...], Field(min_length=1, max_length=200)]
    parameters: dict[str, Any] = Field(default_factory=dict, validate_default=True)
    stdin: str = ""
    folder: Name | None = None
    env: dict[VariableName, str] = Field(default_factory=dict)
    success: tuple[int, ...] = (0,)
    skill: Name | None = None
    local: bool = False
    trusted: bool = False

    @field_validator("name")
    @classmethod
    def _validate_name(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
            raise ValueError("a tool's name is 1 to 64 letters, digits, _ or -")
        return name

    @field_validator("parameters")
    @classmethod
    def _validate_parameters(cls, parameters: dict[str, Any]) -> dict[str, Any]:
        # A TOML key belongs to the preceding table, so a misplaced `risk = "high"` would be ignored.
        for table in _list_tables(parameters):
            for key in table.keys() & cls.model_fields.keys() - {"description", "examples"}:
                raise ValueError(f"move {key} above the first [table], or under parameters.properties")
        schema = {"type": "object", "properties": {}, "additionalProperties": False} | parameters
        try:
            Draft202012Validator.check_schema(json.loads(json.dumps(schema)))
        except SchemaError as error:
            raise ValueError(f"it is not a JSON schema at {error.json_path}: {error.message[:200]}") from None
        except TypeError:
            raise ValueError("put dates and times in quotes") from None
        return schema

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        declared = self.parameters["properties"].keys()
        required = self.parameters.get("required", ())
        argv_template.validate_template(self.command, declared, {*required, *self.defaults})
        words = [*argv_template.flatten_template(self.command), self.stdin]
        used = {name for word in words for name in argv_template.list_placeholders(word)}
        for name in used.union(required) - declared:
            raise ValueError(f"{name} is not declared in parameters.properties")
        for name in declared - used:
            raise ValueError(f"parameter {name} is unused. Put {{{name}}} in command or stdin")
        for key in self.env.keys() & SubprocessToolDefinition.model_fields.keys():
            raise ValueError(f"move {key} above the first [table]")
        if self.trusted and not self.local:
            raise ValueError("only a local program can be trusted. Set local = true if it stays offline")
        return self

    @property
    def defaults(self) -> Arguments:
        schemas = [item for item in self.parameters["properties"].items() if isinstance(item[1], dict)]
        return {name: schema["default"] for name, schema in schemas if "default" in schema}


def _list_tables(schema: object) -> list[dict[str, Any]]:
    if not isinstance(schema, dict):
        return []
    properties = schema.get("properties")
    children = [schema.get("items"), *(properties.values() if isinstance(properties, dict) else ())]
    return [schema, *(table for child in children for table in _list_tables(child))]


def load_subprocess_tools(data_paths: DataPaths) -> tuple[list[Tool], list[str]]:
    """Return the valid tools, and an error message for each invalid definition. Blocking."""
    tools: dict[str, Tool] = {}
    paths = sorted((data_paths.root / "tools").glob("[!.]*.toml"))
    errors = []
    if len(paths) > MAX_DEFINITIONS:
        errors.append(f"There are more than {MAX_DEFINITIONS} tool cards. The rest are skipped.")
    for path in paths[:MAX_DEFINITIONS]:
        try:
            tool = load_subprocess_tool(path)
            if tools.setdefault(tool.name, tool) is not tool:
                raise AdminError(f"{path}: another card has the name {tool.name}.")
        except AdminError as error:
            errors.append(f"The tool card {path.stem} is skipped. {error}")
    return list(tools.values()), errors


def load_subprocess_tool(path: Path) -> Tool:
    """Raises AdminError if the definition is invalid. Blocking."""
    with extension_config.translate_file_errors(path, SubprocessToolDefinition.model_fields):
        try:
            fields = tomllib.loads(extension_config.read_text(path))
        except tomllib.TOMLDecodeError as error:
            raise ValueError(f"it is not valid TOML: {error}") from None
        definition = SubprocessToolDefinition.model_validate({"name": path.stem} | fields)
        env = extension_config.build_environment(definition.env)
        directory = path.parent / os.path.expanduser(definition.folder or ".")  # noqa: PTH111
        if not directory.is_dir():
            raise ValueError(f"the working directory {directory} does not exist")
        name = str(definition.command[0])
        program = shutil.which(path.parent / name if "/" in name else name, path=env.get("PATH"))
        if not program:
            raise ValueError(f"the program {name} is not installed, or is not executable")

    async def run_tool(arguments: Arguments, context: ToolContext) -> ToolResult:
        values = {**definition.defaults, **arguments}
        try:
            argv = [str(program), *argv_template.render_argv(definition.command, values)[1:]]
            stdin = argv_template.render_text(definition.stdin, values).encode()
            process = await run_program(argv, directory, env, stdin)
        except ValueError as error:
            return create_error("It has not run.", f"{error}. Give another value.", str(error))
        except OSError as error:
            return ToolResult("error", "It could not start.", f"{name}: {error.strerror}. Tell the user.")
        output = process.stdout.strip()
        if process.exit_code in definition.success:
            return ToolResult("ok", output or "It ran, and printed nothing.", values=None if output else ())
        if process.exit_code is None:
            diagnosis = f"It printed over {MAX_OUTPUT_BYTES >> 20} MiB. Ask for less."
            return create_error("It was stopped.", diagnosis)
        error_text = (process.stderr.strip() or output)[-MAX_ERROR_CHARS:]
        diagnosis = f"Check the arguments. Exit status {process.exit_code}: {error_text}"
        return create_error("It failed.", diagnosis, error_text)

    spec = ToolSpec(definition.name, definition.description, definition.parameters)
    destination = None if definition.local else f"the program {Path(name).name}"
    skill, untrusted = definition.skill or definition.name, not definition.trusted
    return definition.apply_to(Tool(spec, skill, run_tool, destination=destination, untrusted=untrusted))
