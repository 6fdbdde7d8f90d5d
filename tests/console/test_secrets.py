"""Storage and scope of the secrets that are saved in the console."""

import asyncio
import os

import pytest

from gateway.admin.dispatcher import OperationDispatcher
from gateway.admin.settings import secrets
from gateway.app.bootstrap import open_container
from gateway.core import settings
from gateway.core.errors import AdminError
from gateway.core.injection import DaemonState
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings
from gateway.privacy.service_http_client import read_secret
from gateway.store.database import Store
from tests.support.daemon_process import CACHE_DIRECTORY

pytestmark = pytest.mark.integration

HOME_ASSISTANT = {"services.home": True, "services.home.url": "http://10.0.0.2:8123"}
MAIL = {"services.mail": True, "services.mail.host": "10.0.0.3", "services.mail.sender": "hub@example.org"}
MAIL_USERNAME = {"services.mail.username": "hub"}
IMAGES = {"services.pictures": True, "services.pictures.url": "http://10.0.0.4/v1"}


@pytest.fixture
async def save_settings(tmp_path):
    """A function that saves settings and returns the service settings that the next start would load."""

    async def save_and_reload(changes, **keys):
        keys = {f"services.{section}": key for section, key in keys.items()}
        # Each save runs as if in a newly started daemon, with no restart pending.
        async with open_container(
            paths, Settings(), {DaemonState: DaemonState(is_daemon=True, is_ready=True)}
        ) as container:
            dispatcher = await container.resolve_instance(OperationDispatcher)
            await dispatcher.call_operation("save_settings", {"changes": changes, "keys": keys})
            reloaded = settings.load_settings(paths.settings_file)
            await secrets.export_secrets(await container.resolve_instance(Store), reloaded)
        return reloaded.services

    paths = DataPaths(tmp_path, CACHE_DIRECTORY)
    yield save_and_reload
    for slot in secrets.SECRET_SLOTS.values():
        os.environ.pop(slot.variable, None)


async def test_secrets_reach_clients_but_not_child_processes(save_settings):
    services = await save_settings(
        HOME_ASSISTANT | MAIL | MAIL_USERNAME | IMAGES, home="key-1", mail="key-2", pictures="key-3"
    )
    variables = services.home.token_env, services.mail.password_env, services.pictures.api_key_env
    assert [read_secret(variable) for variable in variables] == ["key-1", "key-2", "key-3"]
    child = await asyncio.create_subprocess_exec("env", "-0", stdout=asyncio.subprocess.PIPE)
    inherited = {line.partition("=")[0] for line in (await child.communicate())[0].decode().split("\0")}
    assert "PATH" in inherited and not inherited & set(variables)


@pytest.mark.parametrize(
    ("changes", "keys", "expected_error"),
    [
        (HOME_ASSISTANT, {}, "services.home.url: .*token"),
        (MAIL | MAIL_USERNAME, {}, "services.mail.host: .*password"),
        (MAIL, {"mail": "key"}, "services.mail.username"),
    ],
)
async def test_incomplete_credentials_are_not_saved(save_settings, tmp_path, changes, keys, expected_error):
    with pytest.raises(AdminError, match=expected_error):
        await save_settings(changes, **keys)
    assert not (tmp_path / "hearth.toml").exists()


async def test_changing_host_requires_token_again(save_settings):
    await save_settings(HOME_ASSISTANT | MAIL, home="key")
    assert (
        read_secret((await save_settings({"services.home.url": "http://10.0.0.2:8123/api"})).home.token_env)
        == "key"
    )
    with pytest.raises(AdminError, match="token"):
        await save_settings({"services.home.url": "http://10.0.0.9:8123"})


@pytest.mark.parametrize(
    ("changes", "keys"), [({}, {"pictures": ""}), ({"services.pictures.url": "http://10.0.0.9/v1"}, {})]
)
async def test_image_service_key_can_be_cleared(save_settings, changes, keys):
    await save_settings(IMAGES, pictures="key")
    assert (await save_settings(changes, **keys)).pictures.api_key_env is None
