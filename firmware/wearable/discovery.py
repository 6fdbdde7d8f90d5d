"""Hub discovery by mDNS and `/pair/hub`. All results are unauthenticated."""

import asyncio
import binascii
import socket
import struct

from wearable import http_connection

SERVICE = b"\x07_hearth\x04_tcp\x05local\x00"
QUERY = struct.pack(">6H", 0, 0, 1, 0, 0, 0) + SERVICE + struct.pack(">2H", 12, 1)  # one PTR question
TYPE_SRV = 33
LISTEN_TIMEOUT_MS, POLL_INTERVAL_MS = 1500, 50
MAX_HUBS = 4  # each unresponsive hub costs one timeout


def parse_service_port(packet: bytes) -> int | None:
    """Return the port of the first SRV record, or None if there is none or `packet` is truncated."""

    def skip_name(offset: int) -> int:
        while 0 < packet[offset] < 0xC0:
            offset += 1 + packet[offset]
        return offset + (2 if packet[offset] else 1)

    try:
        counts, offset = struct.unpack_from(">4H", packet, 4), 12
        for _ in range(counts[0]):
            offset = skip_name(offset) + 4
        for _ in range(sum(counts[1:])):
            offset = skip_name(offset)
            record_type, _, _, size = struct.unpack_from(">HHIH", packet, offset)
            if record_type == TYPE_SRV:
                return struct.unpack_from(">H", packet, offset + 14)[0]
            offset += 10 + size
    except (IndexError, ValueError):
        pass
    return None


async def find_endpoints(last_endpoint: list | None) -> list:
    """Return [address, HTTP port] pairs to try: the mDNS responders, and then `last_endpoint`."""
    if last_endpoint and last_endpoint[0].startswith("127."):
        return [last_endpoint]  # a hub on loopback does not advertise itself
    endpoints, sock = [], socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    try:
        sock.setblocking(False)
        # A source port other than 5353 requests a unicast response.
        sock.sendto(QUERY, socket.getaddrinfo("224.0.0.251", 5353)[0][-1])
        for _ in range(LISTEN_TIMEOUT_MS // POLL_INTERVAL_MS):
            await asyncio.sleep_ms(POLL_INTERVAL_MS)
            try:
                packet, sender = sock.recvfrom(1500)
            except OSError:
                continue
            # The unix port returns a raw sockaddr.
            address = sender[0] if isinstance(sender, tuple) else ".".join(map(str, sender[4:8]))
            endpoint = [address, parse_service_port(packet)]
            if endpoint[1] and endpoint not in endpoints and len(endpoints) < MAX_HUBS:
                endpoints.append(endpoint)
    except OSError as error:
        print("mDNS failed:", error)
    finally:
        sock.close()
    return endpoints + ([last_endpoint] if last_endpoint and last_endpoint not in endpoints else [])


async def fetch_hub_info(endpoint: list) -> dict:
    async with await http_connection.connect(*endpoint) as connection:
        hub_info = await connection.request_json("/pair/hub")
    hub_info["ca"] = binascii.a2b_base64(hub_info["ca"])
    return hub_info
