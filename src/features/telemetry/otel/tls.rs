//! Whom the exporter trusts, and the certificate that it shows.

use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, parse_pem};

use super::variables::Variables;
use crate::core::error::{Error, Result};

/// The system's roots take a while to load, so they are left alone unless a connection `uses_tls`.
pub(super) fn from_variables(variables: &Variables, uses_tls: bool) -> Result<TlsConfig> {
    crate::core::store::install_tls_provider();
    let roots = match read_pem(variables, "CERTIFICATE", certificates)? {
        Some(roots) => roots,
        None if uses_tls => system_roots(),
        None => Vec::new(),
    };
    let chain = read_pem(variables, "CLIENT_CERTIFICATE", certificates)?;
    let key = read_pem(variables, "CLIENT_KEY", |pem| PrivateKey::from_pem(pem))?;
    let identity = chain.zip(key).map(|(chain, key)| ClientCert::new_with_certs(&chain, key));
    Ok(TlsConfig::builder().root_certs(RootCerts::new_with_certs(&roots)).client_cert(identity).build())
}

fn system_roots() -> Vec<Certificate<'static>> {
    rustls_native_certs::load_native_certs().certs.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
}

fn read_pem<T>(
    variables: &Variables,
    option: &str,
    parse: impl Fn(&[u8]) -> Result<T, ureq::Error>,
) -> Result<Option<T>> {
    let name = variables.otlp_name(option);
    let Some(path) = variables.text(&name) else { return Ok(None) };
    let parsed = std::fs::read(path).map_err(ureq::Error::from).and_then(|pem| parse(&pem));
    parsed.map(Some).map_err(|error| Error::Setting(format!("{name} names {path:?}, which cannot be read: {error}")))
}

fn certificates(pem: &[u8]) -> Result<Vec<Certificate<'static>>, ureq::Error> {
    let items = parse_pem(pem).collect::<Result<Vec<_>, _>>()?;
    Ok(items
        .into_iter()
        .filter_map(|item| if let PemItem::Certificate(found) = item { Some(found) } else { None })
        .collect())
}
