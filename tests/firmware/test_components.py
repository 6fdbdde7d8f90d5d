"""The firmware's pure functions, run on MicroPython."""

import itertools
from urllib.parse import urlencode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from zeroconf import DNSOutgoing, DNSQuestion, ServiceInfo

from tests.support.firmware_simulator import call_on_micropython

pytestmark = pytest.mark.system

INVITATION_CODE = "0123456789abcdef" * 2 + "0123"


@settings(max_examples=25)
@given(st.lists(st.text(max_size=30), min_size=1, max_size=20))
def test_form_parser_round_trips_any_text(texts):
    forms = [{"ssid": text, "password": text[::-1]} for text in texts]
    assert (
        call_on_micropython(
            "wearable.provisioning_page.parse_form", [(urlencode(form).encode(),) for form in forms]
        )
        == forms
    )


def test_form_validation_normalizes_invitation_and_address():
    grouped = "-".join(INVITATION_CODE[index : index + 4] for index in range(0, 36, 4))
    cases = [
        ({"invitation": grouped.upper()}, INVITATION_CODE, None),
        ({"invitation": f" {grouped.replace('-', ' ')}\n"}, INVITATION_CODE, None),
        ({"invitation": f"hearth://10.0.0.5:9000/{grouped}"}, INVITATION_CODE, ["10.0.0.5", 9000]),
        ({"hub": " http://Hearth.local:8321/ "}, "", ["hearth.local", 8321]),
        ({"hub": "10.0.0.5"}, "", ["10.0.0.5", 8321]),
    ]
    results = call_on_micropython(
        "wearable.provisioning_page.validate_form", [(fields | {"ssid": " a "},) for fields, *_ in cases]
    )
    assert [(config["ssid"], config["invitation"], config["hub"]) for config in results] == [
        (" a ", code, endpoint) for _, code, endpoint in cases
    ]
    invalid = [
        {"invitation": INVITATION_CODE[1:]},
        {"invitation": INVITATION_CODE.replace("5", "s")},
        {"ssid": "é" * 17},
    ]
    invalid += [{"hub": hub} for hub in ("https://10.0.0.5:8443", "10.0.0.5:99999", "a\r\nb", "a b")]
    for result in call_on_micropython(
        "wearable.provisioning_page.validate_form", [({"ssid": "a"} | fields,) for fields in invalid]
    ):
        assert result.startswith("ValueError: ")


def build_mdns_response():
    service = ServiceInfo("_hearth._tcp.local.", "Hearth 1._hearth._tcp.local.", 8321, server="hearth.local.")
    response = DNSOutgoing(0x8400, multicast=False)
    response.add_question(DNSQuestion(service.type, 12, 1))
    response.add_answer_at_time(service.dns_pointer(), 0)
    response.add_additional_answer(service.dns_text())
    response.add_additional_answer(service.dns_service())
    return response.packets()[0]


@settings(max_examples=10)
@given(st.lists(st.binary(max_size=60), max_size=50))
def test_mdns_parser_never_raises(noise):
    valid = build_mdns_response()
    packets = [
        valid,
        *(valid[:index] for index in range(len(valid))),
        *noise,
        *(valid[:12] + n for n in noise),
    ]
    ports = call_on_micropython("wearable.discovery.parse_service_port", [(packet,) for packet in packets])
    assert ports[0] == 8321 and all(port is None or isinstance(port, int) for port in ports)


def test_pairing_code_matches_test_vector_and_led_pattern():
    assert call_on_micropython(
        "wearable.pairing.compute_short_code", [(b"\1" * 32, b"\2" * 32, b"\3" * 32)]
    ) == ["861507"]
    [pattern] = call_on_micropython("wearable.status_led.encode_digits", [("861507",)])
    decoded, blinks = "", 0
    for on, off in zip(pattern[::2], pattern[1::2], strict=True):
        blinks += on < 1000
        if off > 1000:
            decoded, blinks = decoded + str(blinks), 0
    assert decoded == "861507"


def test_battery_percent_is_monotonic_from_0_to_100():
    charges = call_on_micropython(
        "wearable.voice_client.estimate_battery_percent", [(millivolts,) for millivolts in range(0, 5000, 10)]
    )
    assert (charges[0], charges[-1]) == (0, 100) and all(a <= b for a, b in itertools.pairwise(charges))


def test_backoff_doubles_up_to_one_minute():
    for failure_count, delay_ms in enumerate(
        call_on_micropython("wearable.async_wait.compute_backoff_ms", [(n,) for n in range(100)])
    ):
        max_delay_ms = min(60_000, 1000 * 2**failure_count)
        assert max_delay_ms / 2 <= delay_ms <= max_delay_ms
