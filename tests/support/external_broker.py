"""An external Mosquitto, and a hub configured to use it."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support import external_processes
from tests.support.daemon_process import is_listening, wait_until


@contextmanager
def run_external_broker(directory, port, *, plugin=True, anonymous=False):
    plugin_path = next(Path("/usr/lib").glob("**/mosquitto_dynamic_security.so"), None)
    external_processes.require_or_skip(
        plugin_path and shutil.which("mosquitto_ctrl"), "a Mosquitto with the dynamic security plugin"
    )
    config = f"user root\nlistener {port} 127.0.0.1\nallow_anonymous {str(anonymous).lower()}\n"
    if plugin:
        config += f"plugin {plugin_path}\nplugin_opt_config_file {directory}/security.json\n"
        subprocess.run(
            ["mosquitto_ctrl", "dynsec", "init", directory / "security.json", "admin", "sesame"], check=True
        )
    (directory / "broker.conf").write_text(config)
    with external_processes.run_process(
        [shutil.which("mosquitto", path=os.defpath + ":/usr/sbin"), "-c", directory / "broker.conf"]
    ):
        wait_until(lambda: is_listening(port))
        yield


def create_hub_for_broker(new_hub, port, **settings):
    return new_hub(
        mqtt={"enabled": True, "url": f"mqtt://127.0.0.1:{port}"},
        env={"HEARTH_MQTT_PASSWORD": "sesame"},
        **settings,
    )
