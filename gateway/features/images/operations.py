"""Admin operations on generated images."""

import base64

from gateway.core.declarations import CommandGroup, Json, declare_operation
from gateway.core.errors import AdminError
from gateway.features.images.repository import ImageRepository
from gateway.fleet.person_registry import PersonRegistry
from gateway.fleet.visibility import VisibleOwnerIds

PICTURES_GROUP = CommandGroup("pictures", "list, save and delete the pictures that were made")
NOT_FOUND_MESSAGE = "There is no such picture. See `hearth pictures list`."


@declare_operation("pictures list", "list the pictures", console=True)
async def list_images(
    images: ImageRepository, people: PersonRegistry, /, visible_owners: VisibleOwnerIds = None
) -> Json:
    rows = await images.list_images(visible_owners)
    return [dict(row) | {"owner": people.get_name(row["owner"]) or row["owner"]} for row in rows]


@declare_operation(console=True)
async def read_image(
    images: ImageRepository, /, id: str | None = None, visible_owners: VisibleOwnerIds = None
) -> Json:
    if not (row := await images.get_image(id, visible_owners)):
        raise AdminError(NOT_FOUND_MESSAGE)
    return {"name": f"{row['id']}.{row['format']}", "data": base64.b64encode(row["data"]).decode()}


@declare_operation("pictures delete", "delete one", console=True, position=2)
async def delete_image(images: ImageRepository, /, id: str, visible_owners: VisibleOwnerIds = None) -> Json:
    if not await images.delete_image(id, visible_owners):
        raise AdminError(NOT_FOUND_MESSAGE)
    return {"deleted": id}
