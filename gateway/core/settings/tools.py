"""Settings for tool risk levels, device limits and role permissions."""

from typing import Annotated, Literal

from pydantic import Field

from gateway.core.settings_fields import Name, Section

Risk = Literal["low", "medium", "high"]
NamePatterns = Annotated[tuple[Name, ...], Field(max_length=1000)]  # tool or skill names; * is a wildcard


class DeviceToolLimit(Section):
    """A bound on a device's tool, whatever the model asks for."""

    tool: Name
    argument: Name | None = None
    min: float | None = None
    max: float | None = None
    change_a_second: Annotated[float, Field(gt=0)] | None = None
    calls_a_minute: Annotated[int, Field(ge=1)] = 60


class ToolSettings(Section):
    risk: dict[Name, Risk] = Field(default_factory=dict)
    enable: NamePatterns = ()  # high-risk tools are disabled unless listed here
    limits: tuple[DeviceToolLimit, ...] = ()
    confirm_seconds: Annotated[float, Field(gt=0, le=300)] = 30
    background_after: Annotated[float, Field(gt=0, le=600)] = 20


class RolePermissions(Section):
    allow: NamePatterns = ()
    deny: NamePatterns = ()
    cloud: bool | None = None


class RoleSettings(Section):
    owner: RolePermissions = RolePermissions()
    member: RolePermissions = RolePermissions()
    child: RolePermissions = RolePermissions()
    guest: RolePermissions = RolePermissions()
