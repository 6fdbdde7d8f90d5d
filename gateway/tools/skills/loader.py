"""Loads bundled and user-defined skills."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

from gateway.core.errors import AdminError, ErrorCode, HearthError
from gateway.core.injection import DaemonState
from gateway.core.paths import DataPaths
from gateway.core.resources import RESOURCE_DIRECTORY
from gateway.core.settings import PrivacySettings
from gateway.tools.extension_config import read_text, translate_file_errors
from gateway.tools.permissions import matches_name, matches_tool
from gateway.tools.skills.skill import Skill, parse_skill, split_front_matter
from gateway.tools.tool import Tool

MAX_SKILLS = 500  # per directory; every turn is compared with each skill


def get_user_skills_directory(paths: DataPaths) -> Path:
    return paths.root / "skills"


def load_skills(paths: DataPaths) -> tuple[list[Skill], list[str]]:
    """Return the valid skills, and an error message for each invalid one. Blocking."""
    skills: dict[str, Skill] = {}
    errors = []
    for root in (RESOURCE_DIRECTORY / "skills", get_user_skills_directory(paths)):
        directories = sorted(path for path in root.glob("[!._]*") if path.is_dir() or path.name == "SKILL.md")
        if directories[MAX_SKILLS:]:
            errors.append(f"{root} contains more than {MAX_SKILLS} skills. The rest are skipped.")
        root_skills: dict[str, Skill] = {}
        for directory in directories[:MAX_SKILLS]:
            try:
                skill = load_skill(directory)
                if (first := root_skills.setdefault(skill.name, skill)) is not skill:
                    raise AdminError(f"{skill.path}: {first.path} has the same name.")
            except AdminError as error:
                errors.append(f"The skill {directory.name} is skipped. {error}")
        skills |= root_skills
    for skill in list(skills.values()):
        if error_text := _validate_chain(skill, skills):
            errors.append(f"The skill {skill.name} is skipped. {skill.path}: {error_text}.")
            del skills[skill.name]
    return list(skills.values()), errors


def load_skill(directory: Path) -> Skill:
    """Raises AdminError if the skill is invalid. Blocking."""
    path = directory / "SKILL.md"
    with translate_file_errors(path if directory.is_dir() else directory):
        if not directory.is_dir():
            raise ValueError("a skill must be a directory that contains SKILL.md")
        return parse_skill(read_text(path), path)


def read_body(skill: Skill) -> str:
    """Blocking."""
    try:
        with translate_file_errors(skill.path):
            return split_front_matter(read_text(skill.path))[1]
    except AdminError:
        message = f"The skill {skill.name} can no longer be read. `hearth skill check` shows the cause."
        raise HearthError(ErrorCode.CANNOT_DO, message) from None


def _validate_chain(skill: Skill, skills: dict[str, Skill]) -> str | None:
    for name in filter(None, (*skill.chain, skill.reviewer)):
        if name not in skills:
            return f"it chains {name}, which is not installed"
        if skills[name].chain:
            return f"it chains {name}, which is a chain itself"
    return None


class SkillSet:
    """The valid skills that were installed at startup."""

    def __init__(self, skills: Sequence[Skill], privacy: PrivacySettings) -> None:
        self._skills = {skill.name: skill for skill in skills}
        self.local_only_names = list(privacy.local_only_skills)  # patterns, for both skills and tools
        for skill in skills:
            if skill.local_only or matches_name(skill.name, privacy.local_only_skills):
                self.local_only_names += [skill.name, *skill.tools]

    @classmethod
    async def create_instance(cls, paths: DataPaths, privacy: PrivacySettings, state: DaemonState) -> Self:
        skills, errors = await asyncio.to_thread(load_skills, paths)
        for error in errors if state.is_daemon else ():
            logging.getLogger(__name__).warning("%s", error)
        return cls(skills, privacy)

    def __iter__(self) -> Iterator[Skill]:
        return iter(self._skills.values())

    def get(self, name: str | None) -> Skill | None:
        return self._skills.get(name or "")

    def is_local_only(self, item: Tool | Skill) -> bool:
        if isinstance(item, Tool):
            return matches_tool(item, self.local_only_names)
        return matches_name(item.name, self.local_only_names)
