"""Follow-ups, questions, undo and sharing, through the agent and the templates."""

from dataclasses import replace

import pytest

from gateway.core.data_labels import DataLabels
from gateway.core.errors import AdminError
from gateway.features.lists.access import ListAccess
from gateway.features.lists.operations import add_list_item, get_list_items
from gateway.features.lists.repository import ListKey, ListRepository
from gateway.fleet.device_registry import Device
from gateway.memory.content_deletion import ContentDeletion
from gateway.memory.deleter import MemoryDeleter

pytestmark = pytest.mark.unit


def describe_unknown_list(name, person):
    return (
        f"You have nothing on a list called {name}, and nobody has shared one with you."
        f" If it's someone else's, they can ask me to share it with {person}."
    )


async def test_follow_ups_amend_the_previous_write(agent, check_dialog):
    maya = await agent.create_caller("Maya")
    await check_dialog(
        (maya, "add eggs to the list", "I added eggs to the shopping list."),
        (maya, "and bread", "I added bread to the shopping list."),
        (maya, "no, oat milk", "I added oat milk to the shopping list."),
        (maya, "no, the to-do list", "I added oat milk to the to-do list."),
        (maya, "take that off", "I took oat milk off the to-do list."),
        (maya, "add tea and rice", "I added tea and rice to the shopping list."),
        (maya, "not tea, jam", "I added jam and rice to the shopping list."),
        (maya, "is honey on the list", "The shopping list doesn't have honey."),
        (maya, "add it", "I added honey to the shopping list."),
        (maya, "delete the last item", "I took honey off the shopping list."),
        (maya, "remove item seven", "The shopping list has 3 items."),
        (maya, "what's on the list", "The shopping list has eggs, jam and rice."),
        (maya, "add two tins of soup", "I added two tins of soup to the shopping list."),
        (maya, "no, three", "I added three tins of soup to the shopping list."),
        (maya, "make that four cartons", "I added four cartons of soup to the shopping list."),
        (maya, "delete the list", "Which list?"),
        (maya, "the to-do one", "The to-do list is empty."),
    )
    chinese = replace(maya, language="zh")
    await check_dialog(
        (chinese, "家里没酱油了", "已把酱油加到购物清单。"),
        (chinese, "还有面包", "已把面包加到购物清单。"),
        (chinese, "不对，是饼干", "已把饼干加到购物清单。"),
        (chinese, "把它删了", "已把饼干从购物清单里去掉。"),
        (chinese, "加两斤苹果", "已把两斤苹果加到购物清单。"),
        (chinese, "不对，三斤", "已把三斤苹果加到购物清单。"),
        (chinese, "加错了，应该加到水果清单", "已把三斤苹果从购物清单里去掉。 已把三斤苹果加到水果清单。"),
    )


async def test_remarks_revise_the_previous_addition(agent, check_dialog):
    maya = await agent.create_caller("Maya")
    await check_dialog(
        (maya, "add kiwis and plums", "I added kiwis and plums to the shopping list."),
        (maya, "just the plums", "I added plums to the shopping list."),
        (maya, "six of them", "I added six plums to the shopping list."),
        (maya, "add figs, ham and tea", "I added figs, ham and tea to the shopping list."),
        (maya, "remove the first one", "I took figs off the shopping list."),
        (
            maya,
            "remove the last two items",
            "I took ham off the shopping list. I took tea off the shopping list.",
        ),
        (maya, "add jam", "I added jam to the shopping list."),
        (maya, "two jars", "I added two jars of jam to the shopping list."),
        (maya, "actually I've got some", "I took two jars of jam off the shopping list."),
        (maya, "add rice", "I added rice to the shopping list."),
        (
            maya,
            "sorry wrong list, the to-do one",
            "I took rice off the shopping list. I added rice to the to-do list.",
        ),
        (maya, "actually I don't need it", "I took rice off the to-do list."),
        (maya, "what's on the list", "The shopping list has six plums."),
        (maya, "take two plums off the list", "Do you mean six plums?"),
    )
    chinese = replace(maya, language="zh")
    await check_dialog(
        (chinese, "把订机票和缴电费加到待办", "已把订机票和缴电费加到待办清单。"),
        (chinese, "电费缴好了", "已把缴电费从待办清单里去掉。"),
        (chinese, "第一个完成了", "已把订机票从待办清单里去掉。"),
        (chinese, "清单里有酱油吗", "购物清单里没有酱油。"),
        (chinese, "那加上吧", "已把酱油加到购物清单。"),
        (chinese, "两瓶就够了", "已把两瓶酱油加到购物清单。"),
    )


async def test_partial_match_asks_and_adult_undoes_child(agent, check_dialog):
    maya, ben = await agent.create_caller("Maya"), await agent.create_caller("Ben")
    child = await agent.create_caller("Pip", "child")
    await check_dialog(
        (
            maya,
            "add tea, peanut butter and rice",
            "I added tea, peanut butter and rice to the shopping list.",
        ),
        (maya, "take butter off the list", "Do you mean peanut butter?"),
        (maya, "yes", "I took peanut butter off the shopping list."),
        (maya, "put it back", "I put peanut butter back on the shopping list."),
        (
            child,
            "clear the shopping list",
            "I cleared the shopping list. It had tea, peanut butter and rice.",
        ),
        (ben, "undo", "I put tea, peanut butter and rice back on the shopping list."),
        (ben, "clear the shopping list except rice", "I took tea and peanut butter off the shopping list."),
        (ben, "delete the list", "Which list?"),
        (ben, "shopping", "I cleared the shopping list. It had rice."),
        (maya, "add rice to the list", "I added rice to the shopping list."),
        (ben, "undo", "The shopping list already has rice."),
    )


async def test_list_is_usable_only_while_it_is_shared(agent, check_dialog):
    maya, ben = await agent.create_caller("Maya"), await agent.create_caller("Ben")
    child = await agent.create_caller("Pip", "child")
    await agent.create_caller("Kim", "guest")
    await check_dialog(
        (ben, "what's on the Costco list", describe_unknown_list("costco", "Ben")),
        (maya, "add rice to the Costco list", "I added rice to the costco list."),
        (ben, "what's on the Costco list", describe_unknown_list("costco", "Ben")),
        (ben, "share the Costco list with the family", describe_unknown_list("costco", "Ben")),
        (
            maya,
            "share the Costco list with Kim",
            "I don't know anyone in the household called Kim. Who do you mean?",
        ),
        (maya, "Ben", "I shared the costco list with Ben."),
        (child, "what's on the Costco list", describe_unknown_list("costco", "Pip")),
        (ben, "share the Costco list with Pip", "Only its owner can change who shares Maya's costco list."),
        (ben, "add tea to the Costco list", "I added tea to Maya's costco list."),
        (maya, "stop sharing the Costco list", "I stopped sharing the costco list with Ben."),
        (ben, "undo", "That list is no longer shared with you, so I left it as it is."),
        (maya, "undo", "I shared the costco list with Ben."),
        (maya, "put mow the lawn on my to-do list", "I added mow the lawn to the to-do list."),
        (ben, "add iron shirts to Maya's to-do list", describe_unknown_list("maya's to-do", "Ben")),
        (maya, "share it with the family", "I shared the to-do list with the family."),
        (maya, "stop sharing my to-do list with Ben", "The to-do list is shared with the family."),
        (child, "what's on Maya's to-do list", "Maya's to-do list has mow the lawn."),
        (child, "what's on my to-do list", "The to-do list is empty."),
    )


async def test_list_of_shared_device_is_open_to_adults_only(agent, check_dialog):
    kitchen = agent.devices.get_caller(await agent.devices.add_device(Device("", "kitchen")))
    maya, child = await agent.create_caller("Maya"), await agent.create_caller("Pip", "child")
    await check_dialog(
        (kitchen, "add a kite to the presents list", "I added a kite to the presents list."),
        (maya, "what's on the presents list", "The family presents list has a kite."),
        (child, "what's on the presents list", describe_unknown_list("presents", "Pip")),
        (child, "what lists do I have", "Your lists are all empty."),
    )


async def test_console_and_deletion_follow_shares(agent):
    maya, ben = await agent.create_caller("Maya"), await agent.create_caller("Ben")
    access, deleter = await agent.resolve_instance(ListAccess), await agent.resolve_instance(MemoryDeleter)
    for name in ("camping", "garden", "secret"):
        await agent.run_turn(maya, f"add rope to the {name} list")
    for name in ("camping", "garden"):
        await agent.run_turn(maya, f"share the {name} list with Ben")
    visible_owners = ["household", ben.owner_id]
    await add_list_item(access, "camping", "pegs", person="Maya", visible_owners=visible_owners)
    with pytest.raises(AdminError, match="hidden"):
        await add_list_item(access, "secret", "pegs", person="Maya", visible_owners=visible_owners)
    assert [(item["list"], item["shared_with"]) for item in await get_list_items(access, visible_owners)] == [
        ("camping", ["Ben"]), ("garden", ["Ben"]), ("camping", ["Ben"]),
    ]  # fmt: skip

    await deleter.run_deletion(ContentDeletion([maya.owner_id], topic="camping"))
    assert [key.name for key in await access.repository.read_shares()] == ["garden"]
    await agent.call_operation("remove_person", {"name": "Ben"})
    assert await access.repository.read_shares() == {}


async def test_synonym_denotes_built_in_list_unless_a_stored_list_has_that_name(agent, check_dialog):
    maya, ben = await agent.create_caller("Maya"), await agent.create_caller("Ben")
    repository = await agent.resolve_instance(ListRepository)
    await repository.add_items(ListKey(maya.owner_id, "task"), ["paint"], DataLabels(maya.owner_id))
    await check_dialog(
        (maya, "what's on my task list", "The task list has paint."),
        (ben, "add glue to my task list", "I added glue to the to-do list."),
    )
