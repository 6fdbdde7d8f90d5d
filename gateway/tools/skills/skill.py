"""Parses a SKILL.md according to the Agent Skills specification. No I/O."""

import difflib
import re
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from gateway.core.resources import RESOURCE_DIRECTORY
from gateway.core.settings import ProviderSettings
from gateway.core.settings_fields import Name, VariableName

MAX_FRONT_MATTER_CHARS = 32_000  # the pure-Python YAML parser takes about 10 s per MB
MAX_EXAMPLES = 200  # each is embedded at startup
MAX_STEPS = 8  # each step is a full LLM request
TYPO_SIMILARITY = 0.88  # to a known key; high, because other products add their own keys

_DOCUMENT = re.compile(r"\s*---[ \t]*(\n.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
# Used as indentation, these characters would turn a setting into an unknown key.
_WIDE_SPACE = re.compile("[\u00a0\u3000]")


@dataclass(frozen=True, slots=True)
class Skill:
    """A skill's metadata. Its body is read from disk only when a turn needs it."""

    name: str
    description: str
    path: Path  # of its SKILL.md
    examples: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()  # tool names; * is a wildcard
    local_only: bool = False
    specialist: bool = False  # gets only its own tools, and its body as the prompt
    model: str | None = None  # "local", or a model of the cloud provider
    service: ProviderSettings | None = None  # an external agent that receives the request
    chain: tuple[str, ...] = ()  # specialists, in execution order
    reviewer: str | None = None  # the specialist that reviews the chain's final output

    @property
    def built_in(self) -> bool:
        return self.path.is_relative_to(RESOURCE_DIRECTORY / "skills")


class _StringLoader(yaml.BaseLoader):
    """Loads every scalar as a string, which preserves `name: no` and `version: 1.10`."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        keys = [key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
        if duplicate := next((key for index, key in enumerate(keys) if key in keys[:index]), None):
            raise ValueError(f"duplicate key {duplicate}")
        return super().construct_mapping(node, deep)


def validate_skill_name(name: str) -> str:
    if not (len(name) <= 64 and name == name.lower() and all(part.isalnum() for part in name.split("-"))):
        raise ValueError("a name is 1 to 64 lower-case letters and digits, with single hyphens between them")
    return name


def _split_names(value: object) -> object:
    """Other products write `Bash(git add:*), Read`, or a YAML list."""
    return re.findall(r"[^\s,，(]+(?:\([^()]*\))?", value) if isinstance(value, str) else value


def _split_lines(value: object) -> object:
    if not isinstance(value, str):
        return value
    return [line.strip().removeprefix("- ") for line in value.splitlines() if line.strip()]


SkillName = Annotated[str, AfterValidator(validate_skill_name)]


class _KebabCaseModel(BaseModel):
    model_config = ConfigDict(
        frozen=True, str_strip_whitespace=True, alias_generator=lambda name: name.replace("_", "-")
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_misspelled_keys(cls, raw: object) -> object:
        """Unknown keys are allowed, but ignoring a misspelled `local-only` would leak private data."""
        known_keys = [str(field.alias) for field in cls.model_fields.values()]
        for key in raw if isinstance(raw, dict) else ():
            similar = difflib.get_close_matches(key.lower(), known_keys, 1, TYPO_SIMILARITY)
            if similar and key not in known_keys:
                raise ValueError(f"write {similar[0]}, not {key}")
        return raw


class _Metadata(_KebabCaseModel):
    examples: Annotated[tuple[Name, ...], BeforeValidator(_split_lines), Field(max_length=MAX_EXAMPLES)] = ()
    local_only: bool = False
    specialist: bool = False
    model: Name | None = None
    url: str | None = None
    api_key_env: VariableName | None = None
    chain: Annotated[tuple[SkillName, ...], BeforeValidator(_split_names), Field(max_length=MAX_STEPS)] = ()
    reviewer: SkillName | None = None

    @property
    def service(self) -> ProviderSettings | None:
        """A `url` alone is a published skill's home page, and must not receive requests."""
        if not (self.url and (self.api_key_env or self.specialist)):
            return None
        return ProviderSettings(url=self.url, model=self.model or "default", api_key_env=self.api_key_env)

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        if self.reviewer and not self.chain:
            raise ValueError("a reviewer requires a chain")
        if self.api_key_env and not self.url:
            raise ValueError("api-key-env requires url")
        if self.service and (self.local_only or self.model == "local" or self.chain):
            raise ValueError("a skill that is a service cannot also be local or a chain")
        return self


class _FrontMatter(_KebabCaseModel):
    name: SkillName
    description: Annotated[str, Field(min_length=1)]
    allowed_tools: Annotated[tuple[Name, ...], BeforeValidator(_split_names), Field(max_length=1000)] = ()
    metadata: Annotated[_Metadata, BeforeValidator(lambda raw: raw or {})] = _Metadata()


def split_front_matter(text: str) -> tuple[str, str]:
    """Return (front matter, body)."""
    if not (match := _DOCUMENT.match(text)):
        raise ValueError("it must begin with its name and description, between two lines of ---")
    return match[1], match[2].strip()


def parse_skill(text: str, path: Path) -> Skill:
    """Raises ValueError if the front matter is invalid."""
    front_matter_text, _ = split_front_matter(text)
    if len(front_matter_text) > MAX_FRONT_MATTER_CHARS:
        raise ValueError(f"its front matter is longer than {MAX_FRONT_MATTER_CHARS} characters")
    try:
        raw = yaml.load(_WIDE_SPACE.sub(" ", front_matter_text), _StringLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = 'Indent with spaces, and put text that contains a colon in "straight quotes"'
        raise ValueError(f"line {line} is not valid YAML: {error.problem}. {hint}") from None
    except yaml.YAMLError:
        raise ValueError("its front matter contains a control character") from None
    front_matter = _FrontMatter.model_validate(raw)
    for key in raw:
        if re.fullmatch(r"(?i)local.?only|specialist|chain|reviewer|api.?key.?env", key):
            raise ValueError(f"{key} belongs under metadata, indented")
    metadata, tools = front_matter.metadata, front_matter.allowed_tools
    fields = metadata.model_dump(exclude={"url", "api_key_env"})
    fields["service"] = metadata.service
    return Skill(front_matter.name, front_matter.description, path, tools=tools, **fields)
