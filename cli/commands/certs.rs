//! `certs`: creates a private certificate authority for a fleet, and issues certificates from it.

use std::{
    fs::{self, DirBuilder, File},
    io::Write,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use drover::{text, tls};
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::ServerName;

use super::Globals;
use crate::output::{self, format};

const AUTHORITY: &str = "ca";
const AUTHORITY_NAME: &str = "Drover private authority";
const DAY: SignedDuration = SignedDuration::from_hours(24);
const AUTHORITY_VALIDITY: Duration = Duration::from_hours(24 * 3650);
/// Apple's systems refuse a server's certificate that lasts more than 825 days.
const CERTIFICATE_VALIDITY: Duration = Duration::from_hours(24 * 820);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("wanted").required(true).multiple(true))]
pub struct Certs {
    /// A name or address by which the server is reached. Repeat it, or use commas
    #[arg(long = "host", value_name = "HOST", value_delimiter = ',', group = "wanted")]
    hosts: Vec<String>,
    /// Also make NAME.pem and NAME.key for a worker or a person, for mutual TLS
    #[arg(long = "client", value_name = "NAME", value_delimiter = ',', group = "wanted")]
    clients: Vec<String>,
    /// The folder to write to. An authority that is there is used again
    #[arg(long, default_value = "drover-certs", value_name = "DIR")]
    out: PathBuf,
}

impl Certs {
    pub fn run(self, globals: &Globals) -> Result<()> {
        for host in &self.hosts {
            ensure!(
                ServerName::try_from(host.strip_prefix("*.").unwrap_or(host)).is_ok(),
                "'{host}' is no host; give a name or an IP address, with no scheme or port"
            );
        }
        for name in &self.clients {
            ensure!(text::is_name(name), "'{name}' is no name for a client: {}", text::NAME_RULE);
            ensure!(
                ![AUTHORITY, "server"].contains(&name.as_str()),
                "the files named '{name}' are taken; choose another name"
            );
        }
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.out);
        made.with_context(|| format!("cannot make the folder {}", self.out.display()))?;
        let (authority, mut files) = (self.authority()?, vec![("Authority", self.file(AUTHORITY, "pem"))]);
        if !self.hosts.is_empty() {
            // Clients on the server's own machine reach it through the loopback address.
            let hosts = self.hosts.iter().cloned().chain(["localhost".into(), "127.0.0.1".into()]).collect();
            let pair = self.issue(&authority, "server", hosts, ExtendedKeyUsagePurpose::ServerAuth)?;
            files.extend(pair.map(|file| ("Server", file)));
        }
        for name in &self.clients {
            let pair = self.issue(&authority, name, Vec::new(), ExtendedKeyUsagePurpose::ClientAuth)?;
            files.extend(pair.map(|file| ("Client", file)));
        }

        let ends = (Timestamp::now() + CERTIFICATE_VALIDITY).strftime("%Y-%m-%d").to_string();
        if globals.json {
            let files: Vec<_> = files.iter().map(|(_, file)| file.display().to_string()).collect();
            return output::raw(output::json_line(&serde_json::json!({ "files": files, "expires": ends }))?);
        }
        let mut rows: Vec<_> = files.iter().map(|(kind, file)| (*kind, file.display().to_string())).collect();
        rows.push(("Expires", format!("{ends}; run this again before then")));
        rows.push(("Keep", format!("{} secret, since it can vouch for anyone", self.file(AUTHORITY, "key").display())));
        output::raw(format::fields(&rows))
    }

    fn file(&self, name: &str, extension: &str) -> PathBuf {
        self.out.join(format!("{name}.{extension}"))
    }

    /// Returns the authority in the folder, or else creates one. An authority is never replaced, since every worker
    /// trusts it.
    fn authority(&self) -> Result<Issuer<'static, KeyPair>> {
        let mut params = parameters(AUTHORITY_NAME, Vec::new(), AUTHORITY_VALIDITY)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let (certificate, key_file) = (self.file(AUTHORITY, "pem"), self.file(AUTHORITY, "key"));
        if !certificate.exists() && !key_file.exists() {
            let key = KeyPair::generate()?;
            write(&key_file, &key.serialize_pem(), 0o600)?;
            write(&certificate, &params.self_signed(&key)?.pem(), 0o644)?;
            return Ok(Issuer::new(params, key));
        }
        let read = || -> Result<KeyPair> {
            let (key, found) = (KeyPair::try_from(&tls::private_key(&key_file)?)?, tls::certificates(&certificate)?);
            let holds = |part: &[u8]| found.iter().any(|it| memchr::memmem::find(it, part).is_some());
            ensure!(holds(AUTHORITY_NAME.as_bytes()) && holds(key.public_key_raw()), "this command did not make them");
            Ok(key)
        };
        let unusable =
            format!("cannot use ca.pem and ca.key in {}; restore both, or give another --out", self.out.display());
        Ok(Issuer::new(params, read().context(unusable)?))
    }

    fn issue(
        &self,
        authority: &Issuer<KeyPair>,
        name: &str,
        hosts: Vec<String>,
        purpose: ExtendedKeyUsagePurpose,
    ) -> Result<[PathBuf; 2]> {
        let (mut params, key) = (parameters(name, hosts, CERTIFICATE_VALIDITY)?, KeyPair::generate()?);
        params.extended_key_usages = vec![purpose];
        params.use_authority_key_identifier_extension = true;
        let files = [self.file(name, "pem"), self.file(name, "key")];
        write(&files[0], &params.signed_by(&key, authority)?.pem(), 0o644)?;
        write(&files[1], &key.serialize_pem(), 0o600)?;
        Ok(files)
    }
}

/// The certificate is valid from yesterday, for machines whose clocks are behind.
fn parameters(name: &str, hosts: Vec<String>, lasts: Duration) -> Result<CertificateParams> {
    let midnight = |time: Timestamp| {
        let day = time.to_zoned_datetime(TimeZone::UTC).date();
        rcgen::date_time_ymd(day.year().into(), day.month().cast_unsigned(), day.day().cast_unsigned())
    };
    let (mut params, now) = (CertificateParams::new(hosts)?, Timestamp::now());
    params.distinguished_name.push(DnType::CommonName, name);
    (params.not_before, params.not_after) = (midnight(now - DAY), midnight(now + lasts));
    Ok(params)
}

/// An older file is removed first, since writing into it would keep its mode.
fn write(path: &Path, pem: &str, mode: u32) -> Result<()> {
    let removed = if path.symlink_metadata().is_ok() { fs::remove_file(path) } else { Ok(()) };
    let file = removed.and_then(|()| File::options().write(true).create_new(true).mode(mode).open(path));
    file.and_then(|mut file| file.write_all(pem.as_bytes())).with_context(|| format!("cannot write {}", path.display()))
}
