"""Calendar requests that are parsed without an LLM. The sentences are model-written."""

from datetime import datetime

import pytest

from gateway.features.calendar.intents import CalendarMatcher
from gateway.nlu.command import Command, PreviousCommand
from gateway.nlu.frames import IntentFrame
from gateway.nlu.grammar import GRAMMARS
from gateway.nlu.intents import Utterance
from tests.support.text_interpreter import CALLER, TemplateInterpreter

pytestmark = pytest.mark.unit

SATURDAY = datetime.fromisoformat("2027-01-09T12:00+01:00")

# By tool: each sentence and its arguments. Dates are in 2027, and "doubtful" stands for `is_doubtful`.
TEMPLATE_CASES = {
    "calendar_move": {
        "move the dentist appointment to Tuesday": "title=dentist appointment; start=01-12",
        "move my haircut to Thursday": "title=haircut; start=01-14",
        "Can you reschedule my yoga session for Friday at 4pm?": "title=yoga session; start=01-15T16:00",
        "move tomorrow's scan to four": "title=scan; on=01-10; start=01-10T16:00",
        "move the dentist appointment to four": "title=dentist appointment; time=16:00",
        "move dinner to eight": "title=dinner; time=08:00; may_be_pm=True",
        "move tomorrow's meeting from 3 to 4": "title=meeting; on=01-10T15:00; start=01-10T16:00",
        "move the trip to Paris to Friday": "title=trip to Paris; start=01-15",
        "move my haircut an hour later": "title=haircut; shift_minutes=60",
        "move the scan to Friday afternoon": "title=scan; day=friday afternoon",
        "move the exam to the 4th": "title=exam; start=02-04; doubtful",
        "move the scan to Friday after lunch": "title=scan; day=friday",
        "move the scan to the same time on Tuesday": "title=scan; start=01-12",
        "把牙医预约改到下周二": "title=牙医预约; start=01-12",
        "会议提前半个小时": "title=会议; shift_minutes=-30",
    },
    "calendar_cancel": {
        "cancel my doctor's appointment on Monday": "title=doctor's appointment; on=01-11",
        "cancel my Friday meeting": "title=meeting; on=01-15",
        "delete my next event": "position=1",
        "cancel all my appointments": "title=appointments; all=True; doubtful",
        "clear my calendar for tomorrow": "on=01-10; all=True; doubtful",
        "remove the Christmas party from my calendar": "title=Christmas party",
        "取消明天的复诊": "title=复诊; on=01-10",
        "取消下週的所有會議": "title=会议; on=01-11; until=01-17; all=True; doubtful",
    },
    "calendar_add": {
        "add chemotherapy to my calendar on Monday at 9": "title=chemotherapy; start=01-11T09:00",
        "add yoga to my calendar every Monday": "title=yoga; start=01-11; repeat=weekly",
        "put dinner at Luigi's in my diary for Friday at 7": "title=dinner; place=Luigi's; start=01-15T19:00",
        "schedule a 30 minute meeting tomorrow at 2": "title=meeting; minutes=30; start=01-10T14:00",
        "add a lesson on Monday from 2 to 4": "title=lesson; start=01-11T14:00; end=01-11T16:00",
        "add first aid course to my calendar tomorrow": "title=first aid course; start=01-10",
        "add a meeting on Monday at 7": "title=meeting; start=01-11T07:00; doubtful",
        "put the dentist in my calendar": "title=dentist",
        "schedule a meeting on Friday": "title=meeting; day=on friday",
        "put golf in my calendar on Friday after lunch": "title=golf; day=on friday",
        "日历上记一下，周日上午十点项目评审": "title=项目评审; start=01-10T10:00",
        "在日曆裡加一個週五下午三點的產檢": "title=产检; start=01-15T15:00",
    },
    "calendar_events": {
        "what's on my calendar tomorrow": "start=01-10",
        "what's on next week": "start=01-11; end=01-17",
        "when is my court hearing": "title=court hearing",
        "am I free on Thursday afternoon": "start=01-14T12:00; end=01-14T18:00",
        "what's next": "position=1",
        "what meetings do I have on Monday": "start=01-11",
        "我明天有什么安排": "start=01-10",
        "我週四下午有空嗎": "start=01-14T12:00; end=01-14T18:00",
    },
}
FRAME_CASES = {
    "calendar_move": {
        "bring the review forward by 20 minutes": "title=review; shift_minutes=-20",
        "piano's moved to Wednesday": "title=piano; start=01-13",
        "reschedule the massage on Monday": "title=massage; on=01-11",
        "let's do the massage on Monday instead": "title=massage; start=01-11",
        "reschedule tomorrow's massage": "title=massage; on=01-10",
        "理发往后推一个小时": "title=理发; shift_minutes=60",
    },
    "calendar_cancel": {
        "I'm not going to the wedding so take it off my calendar": "title=wedding",
        "wipe my Monday": "on=01-11; all=True; doubtful",
        "cancel everything tomorrow except the dentist": "doubtful",
        "明天的例会不开了": "title=例会; on=01-10",
    },
    "calendar_add": {
        "I've got book club on Tuesday at 8": "title=book club; start=01-12T20:00",
        "add the class to my calendar on Friday, all day": "title=class; start=01-15",
        "new event friday seven pm pub quiz": "title=pub quiz; start=01-15T19:00",
        "new event": "",
        "block out February 30th at noon": "",
        "下周三上午十点和王老师见面": "title=和王老师见面; start=01-13T10:00",
    },
    "calendar_events": {
        "how's my Monday looking": "start=01-11",
        "anything after 3 pm tomorrow": "start=01-10T15:00; end=01-11T00:00",
        "where is the team lunch": "title=team lunch",
        "家长会是哪天": "title=家长会",
    },
}


def describe_command(command):
    values = [f"{name}={value}".replace("2027-", "") for name, value in command.arguments.items()]
    return command.tool, "; ".join(values + ["doubtful"] * command.is_doubtful)


@pytest.mark.parametrize("tool", TEMPLATE_CASES)
def test_template_gives_arguments(tool):
    interpreter, cases = TemplateInterpreter(CalendarMatcher()), TEMPLATE_CASES[tool]
    commands = {text: interpreter.parse_command(text, SATURDAY) for text in cases}
    actual = {text: command and describe_command(command) for text, command in commands.items()}
    assert actual == {text: (tool, arguments) for text, arguments in cases.items()}


@pytest.mark.parametrize("tool", FRAME_CASES)
def test_frame_gives_arguments(tool):
    cases, actual = FRAME_CASES[tool], {}
    empty = Utterance("", "", GRAMMARS["en"], SATURDAY, CALLER, None, IntentFrame(None))
    for text in cases:
        result = CalendarMatcher().resolve_frame(empty.replace_text(text).with_frame(IntentFrame(tool)))
        [command] = result if isinstance(result, list) else [result]
        actual[text] = describe_command(command)
    assert actual == {text: (tool, arguments) for text, arguments in cases.items()}


@pytest.mark.parametrize("times", ["on Monday at 9 and Thursday at 9", "on Monday and Thursday at 9"])
def test_each_listed_time_adds_an_event(times):
    commands = TemplateInterpreter(CalendarMatcher()).parse_commands(f"add gym to my diary {times}", SATURDAY)
    assert [describe_command(command)[1] for command in commands] == [
        "title=gym; start=01-11T09:00",
        "title=gym; start=01-14T09:00",
    ]


@pytest.mark.parametrize(
    "text", ["change it to Celsius", "put it on the shelf", "推荐一部电影", "推迟闹钟十分钟"]
)
def test_unrelated_request_does_not_refer_to_previous_event(text):
    previous = PreviousCommand(Command("calendar_events"), {"title": "yoga", "on": "2027-01-11T18:00"})
    assert TemplateInterpreter(CalendarMatcher()).parse_command(text, SATURDAY, previous=previous) is None


@pytest.mark.parametrize(
    "text",
    [
        "don't move the dentist appointment to Tuesday",
        "move the dentist to Tuesday if it rains",
        "move the sofa to the hall",
        "cancel my subscription",
        "what's on television",
        "本周安排了哪些活动",
    ],
)
def test_other_request_matches_no_template(text):
    assert TemplateInterpreter(CalendarMatcher()).parse_command(text, SATURDAY) is None
