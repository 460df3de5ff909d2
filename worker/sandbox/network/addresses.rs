//! Classifies IP addresses into zones, since an allowed name may still resolve to a forbidden address.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// The metadata services of Alibaba, Azure, Oracle, AWS and Google that lie outside the link-local ranges.
const METADATA: [IpAddr; 6] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V4(Ipv4Addr::new(192, 0, 0, 192)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];

/// A rule that reaches one zone also reaches those before it.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Zone {
    /// Private ranges count as outside too, since package mirrors live there.
    Outside,
    ThisMachine,
    /// Link-local, multicast and a cloud's metadata.
    Reserved,
}

/// `own` are this machine's addresses.
pub fn zone(address: IpAddr, own: &[IpAddr]) -> Zone {
    let address = match address.to_canonical() {
        // A NAT64 router passes these on to the IPv4 address at their end.
        IpAddr::V6(v6) if v6.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            Ipv4Addr::from(v6.to_bits() as u32).into()
        }
        address => address,
    };
    let (is_link, is_unspecified) = match address {
        IpAddr::V4(v4) => (v4.is_link_local() || v4.is_broadcast(), v4.octets()[0] == 0),
        IpAddr::V6(v6) => (v6.is_unicast_link_local(), v6.is_unspecified()),
    };
    if is_link || address.is_multicast() || METADATA.contains(&address) {
        Zone::Reserved
    } else if is_unspecified || address.is_loopback() || own.contains(&address) {
        Zone::ThisMachine
    } else {
        Zone::Outside
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_fall_into_their_zones_in_every_spelling() {
        let own = ["10.1.2.3".parse().unwrap()];
        for (expected, addresses) in [
            (Zone::Outside, "93.184.216.34 10.1.2.4 192.168.0.1 172.16.0.1 fd00::1 2001:db8::1 64:ff9b::5db8:d822"),
            (Zone::ThisMachine, "127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 :: ::1 ::ffff:127.0.0.1 10.1.2.3 ::ffff:10.1.2.3"),
            (Zone::Reserved, "169.254.169.254 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe fe80::1 224.0.0.1 ff02::1"),
            (Zone::Reserved, "255.255.255.255 100.100.100.200 168.63.129.16 fd00:ec2::254"),
        ] {
            for address in addresses.split(' ') {
                assert_eq!(zone(address.parse().unwrap(), &own), expected, "{address}");
            }
        }
    }
}
