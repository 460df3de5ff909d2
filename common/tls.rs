//! Certificates and keys, as every program reads them.

use std::{
    io,
    path::Path,
    sync::{Arc, LazyLock},
};

use rustls::{
    RootCertStore,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

/// The crypto provider for every connection. The first call also installs it as the default for crates that use rustls.
pub fn provider() -> Arc<CryptoProvider> {
    static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
        // ring lacks post-quantum key exchange, but the alternative needs cmake to build.
        #[allow(deprecated)]
        let provider = rustls::crypto::ring::default_provider();
        let _ = provider.clone().install_default();
        Arc::new(provider)
    });
    PROVIDER.clone()
}

fn unreadable(path: &Path, what: &str, cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("cannot read {}: {cause}; give a PEM file with {what}", path.display()))
}

pub fn certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(chain) if chain.is_empty() => Err(unreadable(path, "certificates", "it holds none")),
        chain => chain.map_err(|error| unreadable(path, "certificates", error)),
    }
}

pub fn private_key(path: &Path) -> io::Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_file(path).map_err(|error| unreadable(path, "an unencrypted private key", error))
}

/// The authorities in `path`, or else the system's.
pub fn roots(path: Option<&Path>) -> io::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    match path {
        None => drop(roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs)),
        Some(path) => {
            for certificate in certificates(path)? {
                roots.add(certificate).map_err(|error| unreadable(path, "certificates", error))?;
            }
        }
    }
    Ok(roots)
}
