import json

import pytest

from tests.support.daemon_process import wait_until
from tests.support.fake_servers import PNG
from tests.support.service_fixtures import get_egress_records

pytestmark = pytest.mark.integration


@pytest.mark.parametrize("prompt", ["a lighthouse", "a linked chain"])
def test_generated_image_is_stored_and_reply_has_its_id(
    hub, device, fake_services, fake_cloud, call_tool, tmp_path, prompt
):
    call_tool(device, "make_picture", description=prompt)
    (image,) = wait_until(
        lambda: [item for item in hub.run_json("pictures", "list") if item["prompt"] == prompt]
    )
    wait_until(lambda: "hearth pictures save" in fake_cloud.received_text)
    hub.run("pictures", "save", image["id"], "--out", tmp_path)
    assert (tmp_path / f"{image['id']}.png").read_bytes() == PNG
    assert not any(PNG in file.read_bytes() for file in hub.data_directory.rglob("*") if file.is_file())
    assert (
        json.loads(get_egress_records(hub, "a picture")[-1 - ("linked" in prompt)]["sent"])
        == fake_services.get_requests("/v1/images")[0].body
    )
    assert all("Authorization" not in item.headers for item in fake_services.get_requests("/image"))
