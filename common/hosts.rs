//! An entry of `sandbox.hosts`, which names what a job may connect to.

use std::{fmt, net::IpAddr, str::FromStr};

use serde::{Deserialize, Serialize};

/// The ports of an entry that names none.
pub const WEB_PORTS: [u16; 2] = [80, 443];
const LONGEST_NAME: usize = 253;

#[derive(Clone, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Host {
    /// An IP address without brackets, or a name in lowercase. A name that begins with `*.` matches all its subdomains.
    pub name: String,
    pub port: Option<u16>,
}

impl Host {
    /// Takes `name` as it is written in a URL. Returns `None` if it is not a valid host.
    pub fn new(name: &str, port: Option<u16>) -> Option<Self> {
        let is_label =
            |label: &str| !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let name = match url::Host::parse(name.trim_end_matches('.')).ok()? {
            url::Host::Domain(name) if name.len() <= LONGEST_NAME && name.split('.').all(is_label) => name,
            url::Host::Domain(_) => return None,
            url::Host::Ipv4(address) => address.to_string(),
            url::Host::Ipv6(address) => address.to_canonical().to_string(),
        };
        Some(Self { name, port })
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.name.parse().ok()
    }

    pub fn is_pattern(&self) -> bool {
        self.name.starts_with('*')
    }

    pub fn is_loopback(&self) -> bool {
        let is_local_name = self.name == "localhost" || self.name.ends_with(".localhost");
        is_local_name || self.address().is_some_and(|address| address.is_loopback() || address.is_unspecified())
    }

    pub fn ports(&self) -> Vec<u16> {
        self.port.map_or(WEB_PORTS.into(), |port| vec![port])
    }

    /// Whether this entry allows `wanted`. If `wanted` has no port, only the names are compared.
    pub fn covers(&self, wanted: &Self) -> bool {
        let is_named = self.name.strip_prefix('*').map_or(self.name == wanted.name, |end| wanted.name.ends_with(end));
        is_named && wanted.port.is_none_or(|port| self.ports().contains(&port))
    }

    /// The entry that a person would write to allow this host.
    pub fn as_entry(&self) -> Self {
        Self { name: self.name.clone(), port: self.port.filter(|port| !WEB_PORTS.contains(port)) }
    }
}

impl FromStr for Host {
    type Err = String;

    fn from_str(entry: &str) -> Result<Self, String> {
        let wrong = |remedy: &str| format!("`{}` names no host; {remedy}", crate::text::cut(entry, LONGEST_NAME));
        let entry = entry.trim();
        if entry == "*" {
            return Err(wrong("to allow every host, set sandbox.network = \"open\""));
        }
        let (name, port) = match entry.rsplit_once(':').filter(|_| !entry.ends_with(']') && !entry.contains('/')) {
            Some((name, port)) if !name.contains(':') || name.ends_with(']') => {
                let port = port.parse().ok().filter(|port| *port > 0);
                (name, Some(port.ok_or_else(|| wrong("a port is a number from 1 to 65535"))?))
            }
            _ => (entry, None),
        };
        let host = match name.strip_prefix("*.") {
            Some(end) => Self::new(end, port)
                .filter(|end| end.address().is_none())
                .map(|end| Self { name: format!("*.{}", end.name), port }),
            None => Self::new(name, port),
        };
        host.ok_or_else(|| {
            wrong("write it like example.com, *.example.com, 10.0.0.5:5432 or [::1]:8080, with no scheme or path")
        })
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.name.contains(':') { write!(f, "[{}]", self.name) } else { f.write_str(&self.name) }?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

/// Returns the valid hosts among those that a worker `reported`, each in its canonical form.
pub fn entries(reported: &[String]) -> impl Iterator<Item = String> {
    reported.iter().filter_map(|word| Some(word.parse::<Host>().ok()?.to_string()))
}

/// A message that lists refused hosts, with the setting that would allow them.
pub fn refusal(hosts: &[impl fmt::Display]) -> String {
    let quoted: Vec<String> = hosts.iter().map(|host| format!("\"{host}\"")).collect();
    let (names, quoted) = (quoted.join(", ").replace('"', ""), quoted.join(", "));
    format!("The sandbox refused to connect to {names}. To allow that, add to the settings: sandbox.hosts = [{quoted}]")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_read_in_one_spelling() {
        for (entry, read) in [
            (" API.Example.com. ", "api.example.com"),
            ("*.example.com:8443", "*.example.com:8443"),
            ("bücher.example", "xn--bcher-kva.example"),
            ("0x7f.1:80", "127.0.0.1:80"),
            ("[::ffff:10.0.0.1]", "10.0.0.1"),
            ("[::1]:5432", "[::1]:5432"),
        ] {
            assert_eq!(entry.parse::<Host>().unwrap().to_string(), read);
        }
        let wrong =
            "* https://a.test a.test/b a.test:0 a.test:x :80 a..test ::1 a*.test *.10.0.0.1 me@a.test 10.0.0.0/8";
        for entry in wrong.split(' ').chain(["", "a b"]) {
            assert!(entry.parse::<Host>().is_err(), "{entry}");
        }
    }

    #[test]
    fn an_entry_covers_its_own_name_and_ports() {
        let covers = |entry: &str, wanted: &str| entry.parse::<Host>().unwrap().covers(&wanted.parse().unwrap());
        assert!(covers("a.test", "a.test:443") && covers("*.a.test", "b.c.a.test:80") && covers("a.test:22", "a.test"));
        assert!(!covers("a.test", "a.test:22") && !covers("a.test", "b.a.test:443"));
        assert!(!covers("*.a.test", "a.test:443") && !covers("*.a.test", "ba.test:443"));
    }
}
