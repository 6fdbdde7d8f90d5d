"""The vocabulary that belongs to no feature: `asr.words`, people, skills, contacts, rooms and devices."""

from dataclasses import dataclass
from functools import partial

from gateway.core.paths import DataPaths
from gateway.core.settings.speech import AsrSettings
from gateway.fleet.device_registry import Caller, DeviceRegistry
from gateway.privacy.contacts.repository import ContactRepository
from gateway.rescoring.vocabulary import MAX_GROUP_TERMS, TermGroup, VocabularySource
from gateway.tools.skills.loader import SkillSet


@dataclass(frozen=True)
class HouseholdVocabulary(VocabularySource):
    position = 1

    settings: AsrSettings
    paths: DataPaths
    devices: DeviceRegistry
    skills: SkillSet
    contacts: ContactRepository

    async def list_term_groups(self, caller: Caller) -> list[TermGroup]:
        """The most probable come first, since only the first terms become hotwords."""
        create_group, devices = partial(TermGroup.from_texts, are_hotwords=True), self.devices.active_devices
        skills = (skill for skill in self.skills if skill.path.is_relative_to(self.paths.root))
        contacts = [] if caller.role == "guest" else self.contacts.names[:MAX_GROUP_TERMS]
        return [
            create_group("other", self.settings.words),
            create_group("person", (person.name for person in self.devices.people.values())),
            create_group("other", (skill.name.replace("-", " ") for skill in skills)),
            create_group("person", contacts),
            create_group("room", (name for device in devices for name in (device.room, device.name))),
            TermGroup.from_texts("person", (name.partition(" ")[0] for name in contacts)),
        ]
