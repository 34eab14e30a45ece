from ipaddress import ip_network

import pytest

from tickwell.targets.address_guard import AddressGuard

PUBLIC = ["93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"]
LOCAL = ["127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "::1", "fd12::1", "::ffff:10.0.0.1"]
NEVER = [
    *("169.254.169.254", "::ffff:169.254.169.254", "64:ff9b::a9fe:a9fe", "2002:a9fe:a9fe::"),
    *("fe80::1%eth0", "fd00:ec2::254", "100.100.100.200", "0.0.0.0", "::", "::127.0.0.1"),
    *("224.0.0.1", "ff02::1", "255.255.255.255", "192.0.2.1", "fd20:ce::254", "fd00:ec2::23"),
]


@pytest.mark.parametrize("address", PUBLIC + LOCAL + NEVER)
def test_only_public_addresses_pass_and_local_mode_adds_private_ones(address):
    assert AddressGuard().permits(address) == (address in PUBLIC)
    assert AddressGuard(local_mode=True).permits(address) == (address not in NEVER)


def test_allow_wins_over_deny_and_deny_over_the_defaults():
    guard = AddressGuard([ip_network("10.1.0.0/16")], [ip_network("0.0.0.0/0")], local_mode=True)
    assert guard.permits("10.1.2.3")
    assert not any(map(guard.permits, ["10.2.0.1", "93.184.216.34", "::ffff:93.184.216.34"]))
