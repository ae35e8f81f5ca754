"""Decides which addresses `web_fetch` may connect to."""

import ipaddress
import socket
from collections.abc import Sequence

import trio

from dsh_plugins.kit import ToolError

Network = ipaddress.IPv4Network | ipaddress.IPv6Network
_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = ipaddress.IPv6Network("2000::/3")
# Older Pythons count most of this block as global.
_PROTOCOL_ASSIGNMENTS = ipaddress.IPv4Network("192.0.0.0/24")


def is_public(text: str) -> bool:
    """Say whether an address is public. An IPv6 address is judged by any IPv4 one in it."""
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv4Address):
        return (
            address.is_global and not address.is_multicast and address not in _PROTOCOL_ASSIGNMENTS
        )
    if address in _NAT64:
        return is_public(str(ipaddress.IPv4Address(address.packed[12:])))
    if inner := address.ipv4_mapped or address.sixtofour:
        return is_public(str(inner))
    return address.is_global and address in _GLOBAL_UNICAST


async def resolve(host: str, allowed: Sequence[Network]) -> list[str]:
    """Look up a host's addresses. Raises ToolError if any of them is not allowed."""
    try:
        found = await trio.socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise ToolError(f"the name {host} cannot be resolved.", "WEB_FAILED") from error
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    for address in addresses:
        if not (is_public(address) or any(ipaddress.ip_address(address) in n for n in allowed)):
            named = host if host == address else f"{host} ({address})"
            raise ToolError(
                f"{named} is not a public address. The user can list it under allowNetworks in"
                " the row tool-web.",
                "WEB_BLOCKED",
            )
    return addresses
