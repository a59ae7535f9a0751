//! The TLS parameters of a URL, with the meaning that libpq gives them.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{Error, Result};

const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub struct Tls {
    mode: Option<String>,
    root: Option<String>,
    certificate: Option<String>,
    key: Option<String>,
}

impl Tls {
    /// False if `key` is not about TLS.
    pub fn set(&mut self, key: &str, value: &str) -> bool {
        let field = match key {
            "sslmode" => &mut self.mode,
            "sslrootcert" => &mut self.root,
            "sslcert" => &mut self.certificate,
            "sslkey" => &mut self.key,
            _ => return false,
        };
        *field = Some(value.to_owned());
        true
    }

    pub fn mode(&self) -> Result<SslMode> {
        match self.mode_name() {
            "disable" => Ok(SslMode::Disable),
            "prefer" => Ok(SslMode::Prefer),
            "require" | "verify-ca" | "verify-full" => Ok(SslMode::Require),
            _ => Err(Error::Invalid(
                "sslmode must be disable, prefer, require, verify-ca or verify-full".into(),
            )),
        }
    }

    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange, and builds without CMake")]
    pub fn connector(&self) -> Result<MakeRustlsConnect> {
        let provider = Arc::new(ring::default_provider());
        let verifier = Verifier {
            roots: self.roots()?,
            checks_name: self.mode_name() == "verify-full",
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder =
            builder.map_err(Error::store)?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match (&self.certificate, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(chain), Some(key)) => {
                let key = PrivateKeyDer::from_pem_slice(&read(key, "sslkey")?).map_err(unusable("sslkey"))?;
                builder
                    .with_client_auth_cert(certificates(chain, "sslcert")?, key)
                    .map_err(unusable("sslkey"))?
            }
            _ => return Err(Error::Invalid("sslcert and sslkey go together".into())),
        };
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }

    fn mode_name(&self) -> &str {
        let default = if self.root.as_deref() == Some("system") { "verify-full" } else { "prefer" };
        self.mode.as_deref().unwrap_or(default)
    }

    /// `None` if the connection is only to be encrypted.
    fn roots(&self) -> Result<Option<RootCertStore>> {
        let found = match (self.root.as_deref(), self.mode_name()) {
            (None | Some("system"), "verify-full") => rustls_native_certs::load_native_certs().certs,
            // Anyone can get a certificate from a public authority, for a name of their own.
            (Some("system"), _) | (None, "verify-ca") => {
                return Err(Error::Invalid(
                    "the system's roots need sslmode=verify-full; or name a file in sslrootcert".into(),
                ));
            }
            (None, _) | (_, "disable") => return Ok(None),
            (Some(file), _) => certificates(file, "sslrootcert")?,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(found);
        if roots.is_empty() { Err(unusable("sslrootcert")("it has no certificate")) } else { Ok(Some(roots)) }
    }
}

fn certificates(file: &str, parameter: &'static str) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_slice_iter(&read(file, parameter)?)
        .collect::<Result<_, _>>()
        .map_err(unusable(parameter))
}

fn read(file: &str, parameter: &'static str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = File::open(file).and_then(|opened| opened.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(unusable(parameter))? as u64 > MAX_FILE_BYTES {
        return Err(unusable(parameter)("it has over 4 MiB"));
    }
    Ok(bytes)
}

fn unusable<E: std::fmt::Display>(parameter: &'static str) -> impl Fn(E) -> Error {
    move |cause| Error::Invalid(format!("cannot use {parameter}: {cause}"))
}

/// rustls's own checks, of which the weaker modes leave some out.
#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let certificate = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &certificate,
                roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
            if self.checks_name {
                verify_server_name(&certificate, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
