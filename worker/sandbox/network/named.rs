//! Finds the hosts that a program's variables name, such as a database or a mirror.

use std::ffi::OsString;

use drover::hosts::Host;

/// The hosts in these variables are never allowed, since a program that reached such a proxy could reach any host.
pub const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];

/// A word in a URL's scheme or a variable's name, and the default port that it implies.
const USUAL_PORTS: [(&str, u16); 12] = [
    ("postgres", 5432),
    ("pghost", 5432),
    ("mysql", 3306),
    ("mariadb", 3306),
    ("redis", 6379),
    ("valkey", 6379),
    ("mongo", 27017),
    ("amqps", 5671),
    ("amqp", 5672),
    ("sqlserver", 1433),
    ("mssql", 1433),
    ("nats", 4222),
];

pub fn in_variables(variables: &[(String, OsString)]) -> Vec<Host> {
    let value_of = |name: &str| variables.iter().find(|(other, _)| other == name)?.1.to_str();
    let mut hosts = Vec::new();
    for (name, _) in variables.iter().filter(|(name, _)| !PROXY_VARIABLES.contains(&&*name.to_uppercase())) {
        let value = value_of(name).unwrap_or_default();
        hosts.extend(in_text(value));
        // A list of servers, as for Kafka.
        let pairs = value.split(',').filter_map(|pair| pair.parse::<Host>().ok());
        hosts.extend(pairs.filter(|host| host.port.is_some() && !host.is_pattern()));
        if let Some(prefix) = name.strip_suffix("HOST") {
            let port = value_of(&format!("{prefix}PORT")).and_then(|port| port.parse().ok());
            hosts.extend(Host::new(value, port.or(usual_port(name))));
        }
    }
    hosts
}

/// The hosts of the URLs in `text`.
pub fn in_text(text: &str) -> Vec<Host> {
    let mut hosts = Vec::new();
    for (at, separator) in text.match_indices("://") {
        let scheme = text[..at].rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '+').next().unwrap_or_default();
        let mut authority = text[at + separator.len()..].split(|c: char| c.is_whitespace() || "/?#\"<>|".contains(c));
        let servers = authority.next().unwrap_or_default().rsplit('@').next().unwrap_or_default();
        let servers = servers.split([';', '\'', ')']).next().unwrap_or_default().split(',');
        let web_port = [("https", 443), ("http", 80)].into_iter().find(|(web, _)| scheme.ends_with(web));
        let usual = usual_port(scheme).or(web_port.map(|(_, port)| port));
        // In a list such as GOPROXY's, the word after the comma is not a server of the URL before it.
        let servers = servers.take(if web_port.is_some() { 1 } else { usize::MAX });
        let named = servers.filter_map(|server| server.parse::<Host>().ok()).filter(|host| !host.is_pattern());
        hosts.extend(named.map(|host| Host { port: host.port.or(usual), ..host }));
    }
    hosts
}

fn usual_port(words: &str) -> Option<u16> {
    USUAL_PORTS.into_iter().find(|(word, _)| words.to_lowercase().contains(word)).map(|(_, port)| port)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_name_their_hosts_and_a_proxy_is_none() {
        let found = |variables: &[(&str, &str)]| {
            let variables: Vec<_> = variables.iter().map(|(name, value)| (name.to_string(), value.into())).collect();
            in_variables(&variables).iter().map(Host::to_string).collect::<Vec<_>>().join(" ")
        };
        for (value, hosts) in [
            ("postgresql+psycopg2://me:p%40ss@db.test/shop?sslmode=require", "db.test:5432"),
            ("jdbc:sqlserver://db.test;user=me", "db.test:1433"),
            ("mongodb://one.test,two.test:27018/shop", "one.test:27017 two.test:27018"),
            ("redis://[::1]:6380", "[::1]:6380"),
            ("https://mirror.test,direct", "mirror.test:443"),
            ("sparse+http://127.0.0.1:8081/index/", "127.0.0.1:8081"),
            ("one.test:9092,two.test:9092", "one.test:9092 two.test:9092"),
            ("sqlite:///shop.db", ""),
            ("/usr/bin:/bin", ""),
        ] {
            assert_eq!(found(&[("ADDRESS", value)]), hosts);
        }
        assert_eq!(found(&[("PGHOST", "db"), ("DB_HOST", "other"), ("DB_PORT", "7")]), "db:5432 other:7");
        assert_eq!(found(&[("https_proxy", "http://proxy.test:3128"), ("NO_PROXY", "a.test:80")]), "");
    }
}
