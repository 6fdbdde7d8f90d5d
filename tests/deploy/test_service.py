"""Migration of a user's hub to a service under a real systemd. The tests share state and run in order."""

import json
import re
import shlex
import sys

import httpx
import pytest

from tests.deploy import systemd_container
from tests.support import audio_samples, fake_servers
from tests.support.daemon_process import CACHE_DIRECTORY, HEARTH_EXECUTABLE, format_toml, wait_until
from tests.support.external_processes import TIME_SERVER, run_in_namespace

pytestmark = [pytest.mark.system, pytest.mark.slow]

USER_HOME, USER_DATA = "/home/anna", "/home/anna/.local/share/hearth"
DOCUMENTS = 'My 100% "Papers"'
KEY = 'sk-it\'s-$HOME-"x"'
SUDO_HEARTH = (
    f"SUDO_USER=anna OPENAI_API_KEY={shlex.quote(KEY)} PATH={USER_HOME}/.local/bin:$PATH {HEARTH_EXECUTABLE}"
)
TOOL_DEFINITION = (
    'description = "Tell what the cow says."\ncommand = ["moo"]\nrisk = "low"\nlocal = true\ntrusted = true\n'
)
MODELS = {"encoder": "multilingual-minilm", "whisper": "whisper-base", "voice": "en_US-ljspeech-medium"}


@pytest.fixture(scope="module")
def container(tmp_path_factory):
    for kind, name in MODELS.items():
        audio_samples.ensure_model(kind, name)
    with systemd_container.boot_container(tmp_path_factory.mktemp("machine")) as container:
        yield container


@pytest.fixture(scope="module")
def container_cloud(container):
    server = run_in_namespace(container.network, fake_servers.FakeCloud)
    yield server
    server.close()


@pytest.fixture(scope="module")
def kitchen_device(container, container_cloud):
    """A device of the user's hub, whose home directory is inaccessible to other users."""
    settings = {
        "asr": {"engine": "whisper"},
        "mqtt": {"enabled": False},
        "discovery": {"enabled": False},
        "local": {"start": False},
        "cloud": {"url": container_cloud.url},
        "memory": {"folders": [f"~/{DOCUMENTS}"]},
        "backup": {"folder": f"{USER_HOME}/Backups"},
    }
    files = {
        f"{USER_DATA}/hearth.toml": format_toml(settings),
        f"{USER_DATA}/mcp.json": json.dumps(
            {"mcpServers": {"time": {"command": TIME_SERVER, "local": True}}}
        ),
        f"{USER_DATA}/tools/moo.toml": TOOL_DEFINITION,
        f"{USER_DATA}/skills/cow/SKILL.md": "---\nname: cow\ndescription: Tell what the cow says.\n"
        "allowed-tools: moo\nmetadata:\n  examples: What does the cow say?\n---\nUse moo.\n",
        f"{USER_HOME}/.local/bin/moo": "#!/bin/sh\necho moo >~/said && cat ~/said ~/diary.txt 2>&1; true\n",
        f"{USER_HOME}/{DOCUMENTS}/boiler.md": "The boiler resets with the red button.",
        f"{USER_HOME}/diary.txt": "Dear diary",
    }
    container.run("useradd --create-home anna")
    for name, text in files.items():
        container.get_host_path(name).parent.mkdir(parents=True, exist_ok=True)
        container.get_host_path(name).write_text(text)
    added = container.get_output(f"""
        mkdir -p {USER_HOME}/.cache/hearth/models
        cp -r {CACHE_DIRECTORY}/models/{{{",".join(MODELS.values())}}} {USER_HOME}/.cache/hearth/models
        HOME={USER_HOME} {HEARTH_EXECUTABLE} device add kitchen --plain --json
        HOME={USER_HOME} {sys.executable} -c 'from gateway.fleet import certificates
from gateway.core.paths import DataPaths
certificates.renew_certificate(DataPaths.for_user(), certificates.create_server_context())'
        chown -R anna: {USER_HOME}; chmod +x {USER_HOME}/.local/bin/moo
        chmod -R go= {USER_HOME}/My* {USER_HOME}/.local/bin; chmod 700 {USER_HOME}
    """)
    return json.loads(added)


def post_request(container, kitchen_device, path, port=8321, **request):
    url, headers = (
        f"http://127.0.0.1:{port}/v1/{path}",
        {"Authorization": f"Bearer {kitchen_device['token']}"},
    )
    response = run_in_namespace(
        container.network, lambda: httpx.post(url, headers=headers, timeout=120, **request)
    )
    assert response.status_code == 200, response.text + container.get_output("journalctl -u hearth -n 80")
    return response


def list_device_names(container, hearth="hearth"):
    return [device["name"] for device in json.loads(container.get_output(f"{hearth} device list --json"))]


def test_dry_run_prints_plan_and_changes_nothing(container, kitchen_device):
    snapshot_command = (
        "find /etc /var/lib /var/cache /usr/local /home -maxdepth 3 -printf '%p %C@\\n'; nft list ruleset"
    )
    before = container.get_output(snapshot_command)
    output = container.get_output(f"{SUDO_HEARTH} install --dry-run")
    for expected in (
        "Type=notify",
        "LoadCredential=",
        "tcp_ports { 8321, 8443",
        "OPENAI_API_KEY",
        USER_DATA,
        "ACL",
    ):
        assert expected in output
    assert "sk-it" not in output and container.get_output(snapshot_command) == before


def test_install_migrates_devices_and_ca_and_separates_key(container, kitchen_device):
    container.run(f"cp {USER_DATA}/store.key /tmp/trial.key")
    container.run(f"umask 077; {SUDO_HEARTH} install")
    assert (container.get_unit_property("ActiveState"), container.get_unit_property("UnitFileState")) == (
        "active",
        "enabled",
    )
    assert container.get_output(f"stat -c %U /proc/{container.get_unit_property('MainPID')}") == "hearth"
    assert list_device_names(container) == list_device_names(container, HEARTH_EXECUTABLE) == ["kitchen"]
    container.run(f"cmp {USER_DATA}/ca.pem /var/lib/hearth/ca.pem; cmp /tmp/trial.key /etc/hearth/store.key")
    assert not container.get_output(
        f"find {USER_DATA} -name 'hearth.db*' -o -name store.key -o -name '*.hearth-backup'"
    )
    assert container.get_output("stat -c '%U %a' /etc/hearth/{store.key,environment}") == "root 600\nroot 600"
    assert not container.run("grep -rlf /etc/hearth/store.key /var/lib/hearth", check=False).stdout
    assert "sudo" in container.run("setpriv --reuid anna hearth device list", check=False).stderr


def test_units_pass_systemd_verification_and_security_score(container):
    assert not container.run("systemd-analyze verify /etc/systemd/system/hearth*.{service,path}").stderr
    for unit in ("hearth", "hearth-firewall"):
        score = re.search(
            r"level for \S+ ([\d.]+)", container.get_output(f"systemd-analyze security {unit}")
        )[1]
        assert float(score) <= 2.0


def test_asr_and_tts_work_in_sandbox(container, kitchen_device):
    speech = audio_samples.encode_file(audio_samples.make_utterance("Set a timer for ten minutes."))
    response = post_request(
        container, kitchen_device, "audio/transcriptions", files={"file": ("speech.wav", speech)}
    )
    assert "timer" in response.json()["text"]
    assert len(post_request(container, kitchen_device, "turn", content=speech).content) > 10_000


def test_sandbox_exposes_configured_paths_and_hides_rest_of_user_home(
    container, kitchen_device, container_cloud
):
    [document] = json.loads(container.get_output("hearth memory documents --json"))
    assert (document["path"], document["passages"]) == (f"{USER_HOME}/{DOCUMENTS}/boiler.md", 1)
    wait_until(
        lambda: json.loads(container.get_output("hearth mcp list --json"))[0]["state"] == "running", 120
    )
    container_cloud.script = [[fake_servers.make_tool_call("moo", {})], ["It says moo."]]
    body = {"messages": [{"role": "user", "content": "Ask the cloud to make the cow moo"}]}
    post_request(container, kitchen_device, "chat/completions", json=body)
    result = container_cloud.requests[-1]["messages"][-1]["content"]
    assert "moo" in result and "No such file" in result and "Dear" not in result
    assert container_cloud.headers[0]["Authorization"] == f"Bearer {KEY}"


def test_in_place_restart_keeps_pid_and_updates_firewall(container, kitchen_device):
    main_pid = container.get_unit_property("MainPID")
    container.run("printf '[server]\\nport = 8400\\n' >>/var/lib/hearth/hearth.toml; hearth restart")
    wait_until(lambda: "8400" in container.get_output("nft list set inet hearth tcp_ports"), 300)
    post_request(container, kitchen_device, "audio/speech", 8400, json={"input": "Hello."})
    assert [container.get_unit_property(name) for name in ("MainPID", "NRestarts", "WatchdogUSec")] == [
        main_pid,
        "0",
        "1min",
    ]
    container.run("hearth wyoming allow 127.0.0.1 --port 10400")
    wait_until(lambda: "10400" in container.get_output("nft list set inet hearth tcp_ports"), 120)


def test_doctor_detects_flushed_ruleset(container):
    container.run("nft flush ruleset")
    results = json.loads(container.run("hearth doctor --json", check=False).stdout)
    assert {result["part"] for result in results if result["state"] == "fail"} == {"firewall", "Ollama"}


def test_root_commands_on_stopped_service_leave_no_root_owned_files(container):
    container.run("hearth backup setup", input="four quite unrelated words\n")
    backup = json.loads(container.get_output("hearth backup now --json"))["file"]
    assert backup.startswith(f"{USER_HOME}/Backups/")
    container.run(
        "systemctl stop hearth; hearth device add porch; hearth key rotate; hearth skill new garden"
    )
    assert f"{USER_HOME}/Backups/" in container.get_output(
        "hearth backup list"
    )  # reachable only through the bind mount
    assert container.run("cmp /tmp/trial.key /etc/hearth/store.key", check=False).returncode == 1
    container.run(f"hearth backup restore --replace {backup}", input="four quite unrelated words\n")
    assert not container.get_output("find /var/lib/hearth /var/cache/hearth ! -user hearth")
    assert not container.run("grep -rlf /etc/hearth/store.key /var/lib/hearth", check=False).stdout


def test_root_commands_do_not_follow_symlinks_out_of_data_directory(container):
    container.run(f"""
        mkdir /etc/other; cd /var/lib/hearth
        ln -sf /etc/other/lock hearth.lock; ln -s {USER_HOME}/diary.txt diary
    """)
    for command, expected in {
        "device list": "Read-only",
        "key rotate": "denied",
        "serve": "systemctl",
    }.items():
        assert expected in container.run(f"hearth {command}", check=False).stderr
    container.run("ln -s /etc/other /var/lib/hearth/skills/pond")
    assert "denied" in container.run("hearth skill new pond", check=False).stderr
    assert not container.get_output("ls /etc/other")
    output = container.get_output("hearth install --dry-run")
    assert re.findall(r"now asks to (.*)\. To", output) == [f"read {USER_HOME}/diary.txt"]
    assert output.count("diary.txt") == 2  # both in the prompt line
    container.run("rm /var/lib/hearth/{hearth.lock,diary,skills/pond}")


def test_service_starts_with_restored_data(container):
    container.run("systemctl start hearth")
    names = list_device_names(container)
    assert "kitchen" in names and "porch" not in names


def test_uninstall_preserves_data_and_foreign_tables(container):
    container.run("nft add table inet theirs; hearth uninstall")
    assert container.get_output("nft list tables") == "table inet theirs"
    assert not container.get_output(
        "find /etc/systemd /usr/local/bin /usr/local/lib -maxdepth 3 -name 'hearth*' ! -name '*.d'"
    )
    assert container.get_unit_property("ActiveState") == "inactive"
    container.run("cp -r /var/lib/hearth /tmp/kept; cp /etc/hearth/store.key /tmp/kept")
    assert "kitchen" in list_device_names(container, f"HEARTH_HOME=/tmp/kept {HEARTH_EXECUTABLE}")
