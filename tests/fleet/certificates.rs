//! Authorities and certificates, made by openssl.

use crate::harness::{Output, Scratch};

/// The paths of two PEM files.
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

pub async fn authority(scratch: &Scratch, name: &str) -> Pair {
    make(scratch, name, &[]).await
}

impl Pair {
    /// `names` is like `DNS:db.test,IP:127.0.0.1`.
    pub async fn issue(&self, scratch: &Scratch, name: &str, names: &str) -> Pair {
        let (names, leaf) = (format!("subjectAltName={names}"), "basicConstraints=critical,CA:FALSE");
        make(scratch, name, &["-CA", &self.certificate, "-CAkey", &self.key, "-addext", &names, "-addext", leaf]).await
    }
}

async fn make(scratch: &Scratch, name: &str, args: &[&str]) -> Pair {
    let (certificate, key) = (scratch.arg(&format!("{name}.pem")), scratch.arg(&format!("{name}.key")));
    let mut openssl = scratch.command("openssl");
    openssl.args("req -x509 -days 2 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256".split(' '));
    openssl.args(["-subj", &format!("/CN={name}"), "-out", &certificate, "-keyout", &key]).args(args);
    Output::of(scratch, &mut openssl).await.ok();
    Pair { certificate, key }
}
