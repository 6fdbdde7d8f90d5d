import asyncio

from gateway.fleet.outbox import Outbox


async def wait_for_announcement(agent, caller):
    outbox = await agent.resolve_instance(Outbox)
    async with asyncio.timeout(60):
        while not outbox.list_due(caller):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
