"""Converts a parsed target to tool arguments, and supplies the words that a conjunct leaves out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gateway.core.declarations import Json
from gateway.features.home_assistant.command_router import CommandRouter
from gateway.features.home_assistant.entities import KINDS, EntityQuery
from gateway.features.home_assistant.targets import Selector, Target
from gateway.tools.tool import Arguments

UNKNOWN_EXCLUSION = "?"  # matches no name, so the tool asks
LOCATION_ARGUMENTS = ("area", "floor", "everywhere")


@dataclass(frozen=True)
class TargetConverter:
    router: CommandRouter
    action: str

    def convert_target(self, target: Target, default: Arguments) -> list[dict[str, Json]]:
        """Return the arguments of each selector, completed from a neighboring one or from `default`."""
        selectors = target.selectors or [{}]
        parts = [_convert_selector(selector) for selector in selectors]
        previous = default
        for index, part in enumerate(parts):
            # "The kitchen and hall lights" and "the lights and the fan in the hall" share their last words.
            looks_ahead = not _has_subject(part) or "preposition" in selectors[-1]
            donor = next(filter(_has_subject, parts[index + 1 :] if looks_ahead else ()), previous)
            previous = parts[index] = self._complete_part(part, donor, is_here="here" in selectors[index])
        return (
            [self._add_exclusions(part, target.exclusions) for part in parts] if target.exclusions else parts
        )

    def _complete_part(self, part: Arguments, donor: Arguments, *, is_here: bool) -> dict[str, Json]:
        """A lone location takes the subject of `donor`, and a lone kind its location, if entities match."""
        if not (part or is_here):
            return dict(donor)
        options = []
        if not _has_subject(part):
            options = [{**part, **subject} for subject in self._iterate_subjects(donor)]
        elif part.keys() == {"kind"} and not is_here and donor.keys() & {"area", "floor"}:
            options = [{**part, **{name: donor[name] for name in ("area", "floor") if name in donor}}]
        matching = (item for item in options if self.router.route_command(item | {"action": self.action}))
        return next(matching, dict(part))

    def _iterate_subjects(self, target: Arguments) -> Iterator[dict[str, Json]]:
        """Yield what `target` may denote in another location."""
        if "kind" in target:
            yield {"kind": target["kind"]}
            return
        resolver = self.router.resolver
        for name in target.get("entity_ids", [target.get("name", "")])[:1]:
            for entity in resolver.get_named_entities(name)[:1]:
                if len(resolver.get_named_entities(entity.name)) > 1:  # it has a namesake
                    yield {"name": entity.name}
                yield from ({"kind": kind} for kind in KINDS if kind in entity.kinds and kind != "device")

    def _add_exclusions(self, part: Arguments, exclusions: Sequence[Selector]) -> dict[str, Json]:
        names, excludes_location = list[str](), False
        for selector in exclusions:
            excluded = _convert_selector(selector)
            location = (
                excluded.get("area") or excluded.get("floor") or ("here" in selector and self.router.room)
            )
            if "unknown" in selector:
                names.append(selector["unknown"].value)
            elif "name" not in excluded and excluded.get("kind") in (None, part.get("kind")):
                names.append(location or UNKNOWN_EXCLUSION)
                excludes_location |= bool(location)
            else:
                candidate = self.router.route_command(excluded | {"everywhere": True})
                names += [entity.id for entity in candidate.entities] if candidate else [UNKNOWN_EXCLUSION]
        # "The lights except the bedroom" are those of the whole house.
        is_house_wide = excludes_location and "kind" in part and not part.keys() & LOCATION_ARGUMENTS
        return {**part, "exclude": names} | ({"everywhere": True} if is_house_wide else {})


def _convert_selector(selector: Selector) -> dict[str, Json]:
    arguments: dict[str, Json] = {
        name: term.value for name, term in selector.items() if name in ("name", "kind", "area", "floor")
    }
    if arguments.get("kind") == "unspecified":  # "the kitchen ones"
        del arguments["kind"]
    is_all = selector.keys() & {"all", "everywhere"} or arguments.get("kind") == "device"
    if is_all and not selector.keys() & {"name", "area", "floor", "here"}:
        arguments["everywhere"] = True
    return arguments


def _has_subject(target: Arguments) -> bool:
    return EntityQuery.from_arguments(target).has_subject
