"""Dialogs about timers, alarms and reminders, through the agent. Each has a speaker of its own."""

from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import count

import pytest

from gateway.core.clock import Clock
from gateway.features.scheduling.repository import ScheduleRepository
from gateway.features.scheduling.scheduler import Scheduler
from gateway.fleet.outbox import Outbox
from gateway.llm.ollama_client import OllamaModel
from tests.features.conftest import parse_timestamp
from tests.support.fake_models import FakeLlm
from tests.support.in_process_agent import InProcessAgent, open_agent
from tests.support.manual_clock import ManualClock

pytestmark = pytest.mark.integration

START_TIME = parse_timestamp("2027-03-10T14:00")  # a Wednesday
RING = "[ring]"  # as a turn: advance to the next entry, and acknowledge its announcement

_speaker_numbers = count()


class UptimeClock(ManualClock):
    def get_uptime(self):
        return self.uptime


@dataclass
class DialogRunner:
    agent: InProcessAgent
    clock: Clock
    schedule: ScheduleRepository
    scheduler: Scheduler
    outbox: Outbox

    async def check_dialog(self, script):
        """Each line of `script` is a turn, optionally followed by "->" and a glob for the reply."""
        caller = await self.agent.create_caller(f"Speaker {next(_speaker_numbers)}")
        caller = replace(caller, language="en" if script.isascii() else "zh")
        with self.outbox.subscribe_device(lambda: caller):
            for line in script.strip().splitlines():
                text, _, expected = (part.strip() for part in line.partition("->"))
                reply = (
                    await self._fire_next_entry()
                    if text == RING
                    else (await self.agent.run_turn(caller, text)).text
                )
                assert fnmatchcase(" ".join(reply.split()), expected or "*"), (text, reply)
        for entry_id in self.schedule.list_entry_ids():
            await self.schedule.delete_entry(entry_id)

    async def _fire_next_entry(self):
        entry = next(entry for entry in self.schedule.list_by_due_time() if entry.is_running)
        self.clock.advance_time(entry.get_remaining_seconds(self.schedule.read_clock()))
        await self.scheduler.poll_entries()
        [announcement] = self.outbox.pending.values()
        await self.outbox.withdraw_announcement(announcement.id)
        return announcement.text


@asynccontextmanager
async def open_runner(directory):
    overrides = {Clock: UptimeClock(START_TIME, 5000), OllamaModel: FakeLlm()}
    async with open_agent(directory, overrides, timezone="Europe/Berlin") as agent:
        yield await agent.resolve_instance(DialogRunner)


async def check_dialogs(directory, *scripts):
    async with open_runner(directory) as runner:
        for script in scripts:
            await runner.check_dialog(script)


async def test_questions_keep_what_is_known(tmp_path):
    await check_dialogs(
        tmp_path,
        """
        remind me to call mum -> When should I remind you: call mum?
        after lunch -> When should I remind you: call mum?
        tomorrow lunchtime -> I'll remind you tomorrow at 12 p.m.: call mum.
        remind me at five -> What should I remind you about?
        to call the vet -> I'll remind you today at 5 p.m.: call the vet.
        remind me at nine on bin day to move the car
        Tuesday -> I'll remind you on Tuesday, March 16 at 9 a.m.: move the car.
        change the vet reminder -> What time should I change it to?
        half six -> I'll remind you today at 6:30 p.m.: call the vet.
        """,
        """
        提醒我吃药 -> 什么时候提醒你：吃药？
        每天早上八点和晚上八点
        取消吃药的提醒
        晚上的 -> 已取消从今天晚上8点起每天的提醒：吃药。
        """,
    )


async def test_corrections_and_additions_change_only_what_they_mention(tmp_path):
    await check_dialogs(
        tmp_path,
        """
        timer for five, no wait, seven minutes -> Timer set for 7 minutes.
        no, make it ten -> Timer set for 10 minutes.
        and another one for the garlic bread, eight minutes -> Garlic bread timer set for 8 minutes.
        forget it -> I cancelled the garlic bread timer.
        list my timers -> The timer for 10 minutes has 10 minutes left.
        """,
        """
        remind me at 5 am to call Kim -> I'll remind you tomorrow at 5 a.m.: call Kim.
        no, 5 pm -> I'll remind you today at 5 p.m.: call Kim.
        no, to call Tim -> I'll remind you today at 5 p.m.: call Tim.
        and on Friday too -> I'll remind you on Friday, March 12 at 5 p.m.: call Tim.
        no, six -> I'll remind you on Friday, March 12 at 6 p.m.: call Tim.
        and another one an hour later -> I'll remind you on Friday, March 12 at 7 p.m.: call Tim.
        an hour later actually -> I'll remind you on Friday, March 12 at 8 p.m.: call Tim.
        """,
        """
        remind me at six tomorrow to call dad
        no, eight -> I'll remind you tomorrow at 8 p.m.: call dad.
        """,
        """
        set an alarm for 7 am
        and at 8
        list my alarms -> * tomorrow at 7 a.m. and the alarm tomorrow at 8 a.m.
        """,
        """
        wake me at 7 every weekday
        not on Fridays -> * every Monday, Tuesday, Wednesday and Thursday, starting tomorrow at 7 a.m.
        """,
        """
        定个五分钟的计时器
        不对，改成十分钟 -> 10分钟的计时器已经开始。
        还剩多久 -> 10分钟的计时器还剩10分钟。
        """,
    )


async def test_same_time_is_that_of_the_previous_entry(tmp_path):
    await check_dialogs(
        tmp_path,
        """
        remind me tomorrow at 4 to call Jo
        remind me to buy stamps -> When should I remind you: buy stamps?
        same time -> I'll remind you tomorrow at 4 p.m.: buy stamps.
        remind me to call Sam at the same time on Friday -> * on Friday, March 12 at 4 p.m.: call Sam.
        """,
        """
        remind me to buy stamps
        same time tomorrow -> What time tomorrow should I remind you: buy stamps?
        """,
        """
        明天九点提醒我交电费
        后天同一时间提醒我倒垃圾 -> 我会3月12日星期五上午9点提醒你：倒垃圾。
        """,
    )


async def test_fragments_refine_the_previous_entry(tmp_path):
    await check_dialogs(
        tmp_path,
        """
        remind me on Friday to pay the rent
        10:30 -> I'll remind you on Friday, March 12 at 10:30 a.m.: pay the rent.
        half an hour earlier
        no, the other way -> *I'll remind you on Friday, March 12 at 11 a.m.: pay the rent.
        """,
        """
        wake me at 6 am on Friday
        no, the day before -> Alarm set to ring tomorrow at 6 a.m.
        every day
        only on weekdays -> Alarm set to ring every weekday, starting tomorrow at 6 a.m.
        except Fridays -> * every Monday, Tuesday, Wednesday and Thursday, starting tomorrow at 6 a.m.
        add Saturday -> * every Monday, Tuesday, Wednesday, Thursday and Saturday, starting *
        not tomorrow though -> I cancelled the alarm tomorrow at 6 a.m.
        """,
        """
        wake me at 7 every weekday
        give me another 20 minutes -> Alarm set to ring every weekday, starting tomorrow at 7:20 a.m.
        wake me at 9 on weekdays
        make it 8 on Fridays -> *Shall I go ahead?
        """,
        """
        set a timer for 10 minutes
        cut it to 5 -> * has 5 minutes left.
        bump it up by 2 minutes -> * has 7 minutes left.
        another minute -> * has 8 minutes left.
        set a timer for 5 minutes
        another one -> How long should the timer run?
        """,
        """
        明天六點叫我
        六點太早，七點好了 -> 闹钟定好了，明天早上7点响。
        """,
        """
        每天六点叫我起床
        周末不用响 -> 闹钟定好了，从明天早上6点起每个工作日响。
        周五我休息不用叫 -> 已取消3月12日星期五早上6点的闹钟。
        """,
        """
        明天早上七点叫我起床
        再定个八点的
        改成七点四十 -> 闹钟定好了，明天早上7点40分响。
        八点一刻吧 -> 闹钟定好了，明天早上8点15分响。
        早的那个删了 -> 已取消明天早上7点的闹钟。
        """,
    )


async def test_pronouns_refer_to_the_previous_entry(tmp_path):
    await check_dialogs(
        tmp_path,
        """
        set a rice timer for 15 minutes and a chicken timer for 40
        pause it -> The chicken timer is paused, with 40 minutes left.
        five more minutes -> The chicken timer is paused, with 45 minutes left.
        restart it -> The chicken timer has 40 minutes left.
        call it duck -> The duck timer has 40 minutes left.
        make it thirty -> The duck timer has 30 minutes left.
        make it two minutes longer -> The duck timer has 32 minutes left.
        cancel it -> I cancelled the duck timer.
        """,
        """
        wake me at six tomorrow
        wake me at seven tomorrow
        push it back half an hour -> Alarm set to ring tomorrow at 7:30 a.m.
        ten minutes earlier -> Alarm set to ring tomorrow at 7:20 a.m.
        move it to eight -> Alarm set to ring tomorrow at 8 a.m.
        list my alarms
        cancel the first one -> I cancelled the alarm tomorrow at 6 a.m.
        """,
        """
        add the dentist to my calendar on Friday at 2 pm
        remind me an hour before -> I'll remind you on Friday, March 12 at 1 p.m.: *dentist.
        """,
        """
        明天早上七点叫我起床
        把闹钟改到八点 -> 闹钟定好了，明天早上8点响。
        再定个九点的
        把八点的推迟十分钟 -> 闹钟定好了，明天早上8点10分响。
        取消它
        撤销 -> 已恢复明天早上8点10分的闹钟。
        """,
    )


async def test_cancellations_spare_exceptions_and_can_be_undone(tmp_path):
    await check_dialogs(
        tmp_path,
        """
        set a pasta timer for 10 minutes
        set a team timer for 20 minutes
        cancel all timers except the tea one -> * the team timer. Which one should I keep?
        the pasta one -> I cancelled the team timer.
        put it back -> I restored the team timer.
        cancel all timers except the pasta one -> I cancelled the team timer.
        list my timers -> The pasta timer has 10 minutes left.
        """,
        """
        wake me at six tomorrow
        wake me at seven tomorrow
        turn off my alarms
        undo -> I restored the alarm tomorrow at 6 a.m. and the alarm tomorrow at 7 a.m.
        [ring] -> It's 6 a.m. This is your alarm.
        """,
        """
        set a timer for 5 minutes
        [ring]
        undo -> I can't undo that, because it has already rung or been cancelled.
        """,
    )


async def test_requests_go_to_the_entry_that_rings(tmp_path):
    await check_dialogs(
        tmp_path,
        """
        set a timer for 1 minute
        [ring]
        stop
        set a timer for 5 minutes
        cancel the timer -> I cancelled the timer for 5 minutes.
        """,
        """
        set a tea timer for 1 minute
        set a rice timer for 21 minutes
        [ring] -> The tea timer is done.
        add two minutes -> The tea timer has 2 minutes left.
        [ring]
        stop the alarm -> Okay, it's off.
        list my timers -> The rice timer has 18 minutes left.
        """,
        """
        set a tea timer for 1 minute
        set a rice timer for 20 minutes
        [ring]
        stop
        cancel the timer -> I cancelled the rice timer.
        """,
        """
        remind me in 1 minute to stir
        set a rice timer for 20 minutes
        [ring]
        cancel the timer -> I cancelled the rice timer.
        """,
        """
        wake me in 10 minutes
        set a rice timer for 20 minutes
        [ring]
        five more minutes -> Snoozed for 5 minutes.
        """,
    )


async def test_ringing_timer_restarts_on_do_that_again(tmp_path):
    async with open_runner(tmp_path) as runner:
        caller = await runner.agent.create_caller("Cook")
        for text in ("set a tea timer for 3 minutes", "set a rice timer for 20 minutes"):
            await runner.agent.run_turn(caller, text)
        with runner.outbox.subscribe_device(lambda: caller):
            runner.clock.advance_time(180)
            await runner.scheduler.poll_entries()
            reply = await runner.agent.run_turn(caller, "do that again")
        assert "The tea timer has 3 minutes left." in reply.text


async def test_intent_model_covers_requests_without_a_template(tmp_path):
    await check_dialogs(
        tmp_path,
        """
        um can you set a timer for like 3 minutes please -> Timer set for 3 minutes.
        put 7 minutes on for the pasta -> Pasta timer set for 7 minutes.
        how long's left on the pasta -> The pasta timer has 7 minutes left.
        """,
        """
        帮我set一个十分钟的timer -> 10分钟的计时器已经开始。
        鸡蛋计时八分钟
        鸡蛋还要多久 -> 鸡蛋计时器还剩8分钟。
        """,
    )
