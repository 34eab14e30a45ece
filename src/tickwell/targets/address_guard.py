"""Which addresses a callback may reach. Asked as each socket opens, so no spelling gets past."""

from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

_LOCAL = [
    ip_network(cidr)
    for cidr in (
        *("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10"),
        *("::1/128", "fc00::/7"),
    )
]
# Clouds' metadata services that lie outside the link-local range, and ranges that are not public
# though some versions of Python say that they are.
_NEVER_BY_DEFAULT = [
    ip_network(cidr)
    for cidr in (
        *("100.100.100.200/32", "168.63.129.16/32", "192.0.0.0/24"),
        *("fd00:ec2::/32", "fd20:ce::254/128", "fd00:c1::a9fe:a9fe/128"),
        *("64:ff9b:1::/48", "fec0::/10", "2001::/32"),
    )
]
# IPv6 ranges whose last 32 bits are an IPv4 address, which is where the packets end up.
_WRAPPING = [ip_network(cidr) for cidr in ("::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96")]


@dataclass(frozen=True, slots=True)
class AddressGuard:
    allow: Sequence[Network] = ()
    deny: Sequence[Network] = ()
    local_mode: bool = False

    def permits(self, text: str) -> bool:
        written = ip_address(text.partition("%")[0])
        address = _unwrapped(written)
        if _within(self.allow, address):
            return True
        if _within([*self.deny, *_NEVER_BY_DEFAULT], address) or _within(self.deny, written):
            return False
        if self.local_mode and _within(_LOCAL, address):
            return True
        return address.is_global and not address.is_multicast and not address.is_reserved


def _within(networks: Sequence[Network], address: Address) -> bool:
    return any(address in network for network in networks)


def _unwrapped(address: Address) -> Address:
    if isinstance(address, IPv4Address):
        return address
    if _within(_WRAPPING, address):
        return IPv4Address(address.packed[-4:])
    return address.sixtofour or address
