//! TLS that accepts and refuses what the app's OpenSSL settings do, as far as rustls can.

use std::io;
use std::net::TcpStream;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore, SignatureScheme,
    StreamOwned,
};
use serde::Deserialize;

pub(super) type TlsStream = StreamOwned<ClientConnection, TcpStream>;

/// Certificates and keys are PEM text.
#[derive(Clone, Deserialize)]
pub(super) struct Tls {
    verify_peer: bool,
    verify_hostname: bool,
    /// Without these, the system's are trusted.
    roots: Option<String>,
    /// Where OpenSSL finds the system's.
    system_file: PathBuf,
    system_folder: PathBuf,
    cert: Option<String>,
    key: Option<String>,
    /// Reading the system's certificates takes milliseconds, so it is done once.
    #[serde(skip)]
    config: Arc<OnceLock<Arc<ClientConfig>>>,
}

impl Tls {
    /// Shakes hands. The host's name is sent whether or not it is verified, since a proxy may route by it.
    pub fn connect(&self, host: &str, mut tcp: TcpStream) -> io::Result<TlsStream> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let mut session = ClientConnection::new(self.config()?, name).map_err(io::Error::other)?;
        while session.is_handshaking() {
            session.complete_io(&mut tcp).map_err(|error| explain(error, host))?;
        }
        Ok(StreamOwned::new(session, tcp))
    }

    fn config(&self) -> io::Result<Arc<ClientConfig>> {
        if let Some(config) = self.config.get() {
            return Ok(Arc::clone(config));
        }
        install_tls_provider();
        let provider = CryptoProvider::get_default().ok_or_else(|| io::Error::other("rustls has no provider"))?;
        let builder = ClientConfig::builder_with_provider(Arc::clone(provider));
        let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(self.verifier(provider)?));
        let config = match self.client_certificate(provider)? {
            Some(certificate) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(certificate))),
            None => builder.with_no_client_auth(),
        };
        Ok(Arc::clone(self.config.get_or_init(|| Arc::new(config))))
    }

    /// The certificate is passed on unread, so the server alone judges it, and one of X.509 version 1 works.
    fn client_certificate(&self, provider: &CryptoProvider) -> io::Result<Option<CertifiedKey>> {
        let (Some(cert), Some(key)) = (&self.cert, &self.key) else { return Ok(None) };
        let unusable = |cause: String| io::Error::other(format!("ssl_params[:key] cannot be used: {cause}"));
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|error| unusable(error.to_string()))?;
        let key = provider.key_provider.load_private_key(key).map_err(|error| unusable(error.to_string()))?;
        Ok(Some(CertifiedKey::new(certificates(cert)?, key)))
    }

    fn verifier(&self, provider: &Arc<CryptoProvider>) -> io::Result<Verifier> {
        let mut verifier = Verifier {
            chain: None,
            verify_hostname: self.verify_hostname,
            schemes: provider.signature_verification_algorithms.supported_schemes(),
        };
        if self.verify_peer {
            let builder = WebPkiServerVerifier::builder_with_provider(Arc::new(self.trusted()?), Arc::clone(provider));
            verifier.chain = Some(builder.build().map_err(io::Error::other)?);
        }
        Ok(verifier)
    }

    /// OpenSSL passes over a system path that it cannot read, so that is an error only if nothing else is left.
    fn trusted(&self) -> io::Result<RootCertStore> {
        let mut trusted = RootCertStore::empty();
        let mut unread = Vec::new();
        if let Some(roots) = &self.roots {
            trusted.add_parsable_certificates(certificates(roots)?);
        } else {
            let of_openssl =
                rustls_native_certs::load_certs_from_paths(Some(&self.system_file), Some(&self.system_folder));
            unread.extend(of_openssl.errors.iter().map(|error| format!("; {error}")));
            trusted.add_parsable_certificates(of_openssl.certs);
            trusted.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        if trusted.is_empty() {
            return Err(io::Error::other(format!("there is no CA certificate to trust{}", unread.concat())));
        }
        Ok(trusted)
    }
}

fn certificates(pem: &str) -> io::Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>().map_err(io::Error::other)
}

/// rustls has only a code word for a version 1 certificate, which OpenSSL accepts and long made by default.
fn explain(error: io::Error, host: &str) -> io::Error {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(CertificateError::Other(cause)))
            if cause.to_string() == "UnsupportedCertVersion" =>
        {
            let kind = if host.parse::<std::net::IpAddr>().is_ok() { "IP" } else { "DNS" };
            io::Error::other(format!(
                "the server certificate of {host} (its tls-cert-file) is X.509 version 1, which cannot be verified. \
                 Reissue it as version 3, by signing its request again with `openssl x509 -req -extfile FILE`, \
                 where FILE holds the line subjectAltName={kind}:{host}"
            ))
        }
        _ => error,
    }
}

/// Follows `verify_mode` and `verify_hostname`.
#[derive(Debug)]
struct Verifier {
    /// `None` under `VERIFY_NONE`, which accepts any server.
    chain: Option<Arc<WebPkiServerVerifier>>,
    verify_hostname: bool,
    schemes: Vec<SignatureScheme>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(chain) = &self.chain else { return Ok(ServerCertVerified::assertion()) };
        match chain.verify_server_cert(certificate, intermediates, name, ocsp_response, now) {
            // The name is checked last, so the chain has passed.
            Err(rustls::Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) if !self.verify_hostname => Ok(ServerCertVerified::assertion()),
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let Some(chain) = &self.chain else { return Ok(HandshakeSignatureValid::assertion()) };
        chain.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let Some(chain) = &self.chain else { return Ok(HandshakeSignatureValid::assertion()) };
        chain.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.schemes.clone()
    }
}

/// Redis and the span exporter share one provider. It is an error only to install it again.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is small and builds on every platform")]
pub(crate) fn install_tls_provider() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}
