from gateway.core.injection import Lazy, Lifespan
from gateway.features.push_notifications.notifier import PushNotifier
from gateway.features.push_notifications.settings import PhonesExtension


async def setup(services: PhonesExtension, get_notifier: Lazy[PushNotifier], lifespan: Lifespan) -> None:
    if services.phones:
        lifespan.start_task((await get_notifier()).run())
