//! The certificate that the node serves, read again when it has been renewed.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::settings::Tls;
use crate::{Error, folder};

const CHECK_EVERY: Duration = Duration::from_secs(1);

pub struct Certificate {
    /// The chain's file and the key's.
    paths: [PathBuf; 2],
    served: Mutex<Served>,
}

struct Served {
    acceptor: TlsAcceptor,
    checked: Instant,
    /// What the last check found, so that each change is handled and logged once.
    texts: Result<[String; 2], String>,
}

impl Certificate {
    /// Relative paths start at `dir`.
    pub fn load(tls: &Tls, dir: &Path) -> Result<Self, Error> {
        let paths = [dir.join(&tls.certificate), dir.join(&tls.key)];
        let texts = read(&paths)?;
        let acceptor = acceptor(&paths, &texts)?;
        let served = Served { acceptor, checked: Instant::now(), texts: Ok(texts) };
        Ok(Self { paths, served: Mutex::new(served) })
    }

    /// A pair that does not load, as in the middle of a renewal, leaves the last good one in use.
    pub(super) fn acceptor(&self) -> TlsAcceptor {
        let mut served = crate::lock(&self.served);
        if served.checked.elapsed() >= CHECK_EVERY {
            served.checked = Instant::now();
            let texts = read(&self.paths).map_err(|error| error.to_string());
            if texts != served.texts {
                served.texts = texts.clone();
                match texts.and_then(|new| acceptor(&self.paths, &new).map_err(|e| e.to_string())) {
                    Ok(acceptor) => {
                        served.acceptor = acceptor;
                        tracing::info!("loaded the renewed certificate");
                    }
                    Err(why) => tracing::warn!("keeping the old certificate: {why}"),
                }
            }
        }
        served.acceptor.clone()
    }
}

fn read([chain, key]: &[PathBuf; 2]) -> Result<[String; 2], Error> {
    // Systems share a TLS key among servers by its group.
    folder::require_private(key, folder::OTHERS)?;
    let text = |path| std::fs::read_to_string(path).map_err(tagring_folder::at(path));
    Ok([text(chain)?, text(key)?])
}

fn acceptor(paths: &[PathBuf; 2], [chain, key]: &[String; 2]) -> Result<TlsAcceptor, Error> {
    let refuse =
        |file: usize, fault: String| Error::from(tagring_folder::refuse(&paths[file], fault));
    let chain = CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<Vec<_>, _>>();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    let chain = chain.ok_or_else(|| refuse(0, "expected certificates in PEM form".into()))?;
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
        .map_err(|_| refuse(1, "expected an unencrypted private key in PEM form".into()))?;
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|why| refuse(1, format!("does not go with {}: {why}", paths[0].display())))?;
    Ok(Arc::new(config).into())
}
