//! A TLS connector from a spec's settings, for Redis, PostgreSQL and MQTT alike.

use ebbway_crds::{Secrets, Tls};
use native_tls::{Certificate, Identity, TlsConnector};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Secret(#[from] std::io::Error),
    #[error(transparent)]
    Tls(#[from] native_tls::Error),
}

pub fn connector(tls: &Tls, secrets: &dyn Secrets) -> Result<TlsConnector, Error> {
    let mut builder = TlsConnector::builder();
    if let Some(ca) = &tls.ca {
        builder.disable_built_in_roots(true);
        for authority in Certificate::stack_from_pem(secrets.read(ca)?.as_bytes())? {
            builder.add_root_certificate(authority);
        }
    }
    if let (Some(certificate), Some(key)) = (&tls.certificate, &tls.key) {
        builder.identity(Identity::from_pkcs8(
            secrets.read(certificate)?.as_bytes(),
            secrets.read(key)?.as_bytes(),
        )?);
    }
    Ok(builder.build()?)
}
