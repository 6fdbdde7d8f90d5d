"""The list tools and their intents."""

import pytest

pytestmark = pytest.mark.unit


async def test_only_shopping_list_is_shared(features):
    child = await features.add_caller("Ben", "child")
    added = await features.send_text("Add oat milk, eggs and some bread to my shopping list.")
    assert added == "I added oat milk, eggs and bread to the shopping list."
    await features.send_text("put wash and dry the car on my to do list")
    await features.start()
    assert (
        await features.send_text("add eggs to the grocery list", child)
        == "The shopping list already has eggs."
    )
    assert await features.send_text("take milk off the shopping list", child) == "Do you mean oat milk?"
    assert await features.send_text("yes", child) == "I took oat milk off the shopping list."
    assert await features.send_text("is jam on the shopping list") == "The shopping list doesn't have jam."
    assert await features.send_text("what's on my to-do list", child) == "The to-do list is empty."
    assert await features.send_text("what's on my to-do list") == "The to-do list has wash and dry the car."
    assert await features.send_text("what lists do I have") == "Your lists are: shopping and to-do."
    assert (
        await features.send_text("clear the shopping list")
        == "I cleared the shopping list. It had eggs and bread."
    )
    assert await features.send_text("add to the packing list") == "What should I add to the packing list?"
    assert await features.send_text("socks") == "I added socks to the packing list."
    assert (
        await features.send_text("read the shopping list", await features.add_caller("Kim", "guest"))
        == "That is not allowed."
    )


async def test_mandarin_and_english_names_refer_to_same_list(features):
    caller = await features.add_caller(language="zh")
    assert (
        await features.send_text("把牛奶、雞蛋和麵包加到購物清單", caller)
        == "已把牛奶、鸡蛋和面包加到购物清单。"
    )
    assert await features.send_text("把鸡蛋从购物清单里删掉", caller) == "已把鸡蛋从购物清单里去掉。"
    assert await features.send_text("what's on the shopping list") == "The shopping list has 牛奶 and 面包."
    assert await features.send_text("在待办事项里加上交电费", caller) == "已把交电费加到待办清单。"
    assert await features.send_text("待办事项里有什么", caller) == "待办清单里有交电费。"
