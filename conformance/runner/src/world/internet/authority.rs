//! The test's certificate authority, and the good and bad certificates that sites present.

use std::collections::BTreeMap;
use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose, date_time_ymd,
};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::PrivatePkcs8KeyDer;

/// What a site presents for its host.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certificate {
    Valid,
    ForAnotherName,
    SelfSigned,
    Expired,
}

/// As in public, an intermediate signs for the sites, and they send it along.
pub(super) struct Authority {
    root: String,
    issuer: CertifiedIssuer<'static, KeyPair>,
    /// Each has its own sessions, so none is resumed at a site with another certificate.
    issued: BTreeMap<(String, Certificate), Arc<ServerConfig>>,
}

impl Authority {
    pub(super) fn new() -> Result<Self, rcgen::Error> {
        let authority = |name| {
            let mut params = params(name);
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
            params
        };
        let root = CertifiedIssuer::self_signed(authority("Test root"), KeyPair::generate()?)?;
        let issuer =
            CertifiedIssuer::signed_by(authority("Test issuer"), KeyPair::generate()?, &root)?;
        Ok(Self { root: root.pem(), issuer, issued: BTreeMap::new() })
    }

    /// The root's certificate, as PEM.
    pub(super) fn root(&self) -> &str {
        &self.root
    }

    pub(super) fn server(&mut self, host: &str, kind: Certificate) -> Arc<ServerConfig> {
        let key = (host.to_owned(), kind);
        if !self.issued.contains_key(&key) {
            let server = self.issue(host, kind).expect("the runner's hosts have plain names");
            self.issued.insert(key.clone(), server.into());
        }
        Arc::clone(&self.issued[&key])
    }

    fn issue(
        &self,
        host: &str,
        kind: Certificate,
    ) -> Result<ServerConfig, Box<dyn std::error::Error>> {
        // It ends like the host's name, in case a node compares only that much.
        let name = match kind {
            Certificate::ForAnotherName => format!("not-{host}"),
            _ => host.to_owned(),
        };
        let (mut params, key) = (params(&name), KeyPair::generate()?);
        params.subject_alt_names = CertificateParams::new([name])?.subject_alt_names;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        if kind == Certificate::Expired {
            params.not_after = date_time_ymd(2021, 1, 1);
        }
        let chain = if kind == Certificate::SelfSigned {
            vec![params.self_signed(&key)?.der().clone()]
        } else {
            vec![params.signed_by(&key, &self.issuer)?.der().clone(), self.issuer.der().clone()]
        };
        Ok(ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?)
    }
}

fn params(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    (params.not_before, params.not_after) = (date_time_ymd(2020, 1, 1), date_time_ymd(2120, 1, 1));
    // Strict verifiers demand it.
    params.use_authority_key_identifier_extension = true;
    params
}
