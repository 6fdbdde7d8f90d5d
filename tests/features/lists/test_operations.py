"""The `hearth lists` commands."""

import pytest


@pytest.mark.system
def test_cli_and_spoken_requests_change_the_same_list(hub):
    device = hub.add_device("--person", "Liesl")
    hub.get_reply(device, "add mac and cheese and sumac to the picnic list")
    assert hub.run_json("lists", "add", "picnic", "oat milk", "--person", "Liesl")["added"]
    hub.run("lists", "remove", "picnic", "sumac", "--person", "Liesl")
    items = hub.run_json("lists", "show", "picnic", "--person", "Liesl")
    assert [item["text"] for item in items] == ["mac and cheese", "oat milk"]
    assert hub.run_json("lists", "show", "picnic") == []
    assert hub.get_reply(device, "read the picnic list") == "The picnic list has mac and cheese and oat milk."
