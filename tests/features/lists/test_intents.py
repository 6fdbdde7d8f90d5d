"""Parsing of list requests: the templates, and the intent model's frames."""

from datetime import UTC, datetime

import pytest

from gateway.features.lists.intents import ListMatcher
from gateway.nlu.command import Command, DialogContext, PreviousCommand
from gateway.nlu.frames import IntentFrame
from gateway.nlu.interpreter import Interpreter
from tests.support.text_interpreter import CALLER, TemplateInterpreter

NOW = datetime(2027, 3, 10, 14, tzinfo=UTC)
TEMPLATES = TemplateInterpreter(ListMatcher())


def build_addition(*items, name="shopping"):
    return Command("add_to_list", {"list": name, "items": list(items)})


def build_removal(*items, name="shopping"):
    return Command("remove_from_list", {"list": name, "items": list(items)})


@pytest.mark.unit
def test_templates_parse_items_lists_and_clauses():
    expected = {
        "we're out of milk": [build_addition("milk")],
        "家裡沒醬油了。": [build_addition("酱油")],
        "cross off the coffee": [build_removal("coffee")],
        "cross off the dentist": [Command("remove_from_list", {"items": ["dentist"]})],
        "Add 1,000 staples to the list.": [build_addition("1,000 staples")],
        "add eggs milk bread to the list": [build_addition("eggs", "milk", "bread")],
        "把鸡蛋牛奶面包加到购物清单": [build_addition("鸡蛋", "牛奶", "面包")],
        "add milk but not eggs to the list": [build_addition("milk")],
        "加牛奶但是不要鸡蛋": [build_addition("牛奶")],
        "add milk to the shopping list and eggs to the to-do list": [
            build_addition("milk"),
            build_addition("eggs", name="to-do"),
        ],
        "把牛奶加到购物清单，洗车加到待办清单": [
            build_addition("牛奶"),
            build_addition("洗车", name="to-do"),
        ],
        "add eggs and remove cheese": [build_addition("eggs"), build_removal("cheese")],
        "I need soda added and carrots removed": [build_addition("soda"), build_removal("carrots")],
        "add figs to the list and bananas too": [build_addition("figs"), build_addition("bananas")],
        "add ham to both the shopping list and the Costco list": [
            build_addition("ham"),
            build_addition("ham", name="costco"),
        ],
        "add bananas, oh and also some grapes": [build_addition("bananas", "grapes")],
        "is honey on the list? If not, add it": [build_addition("honey")],
        "add call mum and dad to my task list": [build_addition("call mum and dad", name="task")],
        "add call cards and stamps to the food shopping list": [
            build_addition("call cards", "stamps", name="food shopping")
        ],
        "put batteries, four of them, on the list": [build_addition("four batteries")],
        "啤酒别买了": [build_removal("啤酒")],
        "购物清单里牛奶写了几盒": [Command("read_list", {"list": "shopping", "items": ["牛奶"]})],
        "咖啡喝完了加到清单上": [build_addition("咖啡")],
        "鸡蛋和牛奶都买到了": [build_removal("鸡蛋", "牛奶")],
        "把苹果改成五个": [build_removal("苹果"), build_addition("五个苹果")],
        "change the pasta to ten minutes": [],
        "change the pasta to 12": [],
        "swap the limes for lemons": [build_removal("limes"), build_addition("lemons")],
        "add call the dentist to my list": [build_addition("call the dentist", name="to-do")],
        "add paint and iron tablets to the list": [build_addition("paint", "iron tablets")],
        "add Pride and Prejudice to my reading list": [build_addition("Pride and Prejudice", name="reading")],
        "add check the list of guests to my to do list": [
            build_addition("check the list of guests", name="to-do")
        ],
        "move ham from the shopping list to the Costco list": [
            build_removal("ham"),
            build_addition("ham", name="costco"),
        ],
        "I bought the eggs and the ham.": [build_removal("eggs", "ham")],
        "Add milk. Eggs.": [build_addition("milk", "eggs")],
        "clear the list": [Command("clear_list", {"list": "shopping"})],
        "除了米，其他的都从清单里删掉": [Command("clear_list", {"list": "shopping", "keep": ["米"]})],
        "念一遍购物清单": [Command("read_list", {"list": "shopping"})],
        "move my haircut to Thursday": [],
        "make it four lemons on the list": [build_removal("lemons"), build_addition("four lemons")],
        "mark fix the tap as done": [Command("remove_from_list", {"items": ["fix the tap"]})],
        "洗车这件事办完了": [Command("remove_from_list", {"items": ["洗车"]})],
        "Milk's finished.": [build_addition("milk")],
        "don't forget to put bleach on the list": [build_addition("bleach")],
        "what's on the list": [Command("read_list", {"list": "shopping"})],
        "how many things are on my list of things to do": [
            Command("read_list", {"list": "to-do", "count": True})
        ],
        "remove item three": [Command("remove_from_list", {"list": "shopping", "position": 3})],
        "删掉清单倒数第二项": [Command("remove_from_list", {"list": "shopping", "position": -2})],
        "who can see my Costco list": [Command("read_list", {"list": "costco", "sharing": True})],
        "I want to share the Costco list with everyone": [
            Command("share_list", {"list": "costco", "person": "household"})
        ],
        "不再和小明共享露营清单": [Command("share_list", {"list": "露营", "person": "小明", "stop": True})],
        "we're out of time": [],
        "give me a list of rivers": [],
        "let me see my list": [],
        "把午餐从日历上划掉": [],
        "我没钱了": [],
        "add this song to my playlist": [],
        "what's on your bucket list": [],
        "don't add milk to the list": [],
        "不要把牛奶加到购物清单": [],
        "不要清空购物清单": [],
    }
    assert {text: list(TEMPLATES.parse_commands(text, NOW)) for text in expected} == expected


@pytest.mark.unit
def test_remark_or_other_request_is_not_an_addition():
    previous = PreviousCommand(build_addition("milk"), has_written=True)
    assert TEMPLATES.parse_command("Butter.", NOW, previous=previous) == build_addition("butter")
    texts = [
        "jolly good",
        "and I'm tired",
        "and thanks",
        "and turn off the lights",
        "and ten minutes",
        "还有我很累",
        "那太好了",
    ]
    assert [text for text in texts if TEMPLATES.parse_commands(text, NOW, previous=previous)] == []


@pytest.mark.unit
def test_list_is_cleared_at_once_only_if_all_of_it_is_meant():
    expected = {
        "please wipe everything off my to do list today": ("clear_list", {}, False),
        "start my to do list over": ("clear_list", {}, True),
        "tidy away the completed items in my to do list": ("remove_from_list", {}, False),
        "empty my to do list but keep that": ("clear_list", {"keep": ["that"]}, False),
    }
    interpreter = TemplateInterpreter(ListMatcher())
    interpreter.model.frames = dict.fromkeys(expected, IntentFrame("clear_list"))
    for text, (tool, arguments, is_doubtful) in expected.items():
        command = interpreter.parse_command(text, NOW)
        assert (command, command.is_doubtful) == (
            Command(tool, {"list": "to-do", **arguments}),
            is_doubtful,
        ), text


@pytest.mark.integration
async def test_frames_resolve_other_wordings(agent):
    expected = {
        "tell me the items in my shopping list": [Command("read_list", {"list": "shopping"})],
        "what do we need from the shop": [Command("read_list", {"list": "shopping"})],
        "does my to do list have ironing on it": [
            Command("read_list", {"list": "to-do", "items": ["ironing"]})
        ],
        "I'm low on sumac, can you add that to the shopping list": [build_addition("sumac")],
        "I've already bought the eggs, take them off the list": [build_removal("eggs")],
        "make a packing list with socks and a passport": [
            build_addition("socks", "a passport", name="packing")
        ],
        "I want to remove milk from my shopping list and add bread": [
            build_removal("milk"),
            build_addition("bread"),
        ],
        "can you add olives to the list, the green ones": [build_addition("green olives")],
        "put eggs and butter down as things to buy": [build_addition("eggs", "butter")],
        "create a list": [Command("add_to_list")],
        "remove that item": [Command("remove_from_list", {"list": "shopping"})],
        "新建一个旅行清单": [Command("add_to_list", {"list": "旅行"})],
        "我想把香蕉加到我的购物清单里": [build_addition("香蕉")],
    }
    interpreter = await agent.resolve_instance(Interpreter)
    assert {
        text: list(interpreter.interpret_text(text, NOW.timestamp(), CALLER, DialogContext()).commands)
        for text in expected
    } == expected
