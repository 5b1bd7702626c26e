//! The client against servers that the tests start on loopback.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use rustls::pki_types::PrivateKeyDer;
use tagring_outbound::{Error, Method, Outbound, Policy, Request, local};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

/// Answers `/to/URL` with a redirect, `/never` not at all, and the rest with five bytes.
async fn answer(stream: impl AsyncRead + AsyncWrite + Unpin) -> Option<()> {
    let mut lines = BufReader::new(stream).lines();
    loop {
        let first = lines.next_line().await.ok()??;
        while !lines.next_line().await.ok()??.is_empty() {}
        let head = match first.split(' ').nth(1)? {
            "/never" => continue,
            path => match path.strip_prefix("/to/") {
                Some(to) => format!("302 Found\r\nLocation: {to}"),
                None => "200 OK".to_owned(),
            },
        };
        let response = format!("HTTP/1.1 {head}\r\nContent-Length: 5\r\n\r\nhello");
        lines.get_mut().write_all(response.as_bytes()).await.ok()?;
    }
}

/// Returns the port, and the count of connections.
async fn server(address: SocketAddr, tls: Option<TlsAcceptor>) -> (u16, Arc<AtomicUsize>) {
    let listener = TcpListener::bind(address).await.unwrap();
    let (port, count) = (listener.local_addr().unwrap().port(), Arc::new(AtomicUsize::new(0)));
    let counter = count.clone();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            counter.fetch_add(1, SeqCst);
            match tls.clone() {
                Some(tls) => {
                    tokio::spawn(async move { answer(tls.accept(stream).await.ok()?).await })
                }
                None => tokio::spawn(answer(stream)),
            };
        }
    });
    (port, count)
}

async fn plain_server() -> (u16, Arc<AtomicUsize>) {
    server(([127, 0, 0, 1], 0).into(), None).await
}

fn get(url: String) -> Request {
    Request::new(Method::GET, &url).unwrap()
}

const HERE: Option<IpAddr> = Some(IpAddr::V4(std::net::Ipv4Addr::LOCALHOST));

#[tokio::test]
async fn by_default_no_literal_name_or_claim_reaches_loopback() {
    let (port, connections) = plain_server().await;
    let client = Outbound::new(Policy::default()).unwrap();
    for request in [
        get(format!("https://127.0.0.1:{port}/")),
        get(format!("https://localhost:{port}/")),
        Request { at: HERE, ..get(format!("https://a.example:{port}/")) },
    ] {
        let error = client.send(request).await.unwrap_err();
        assert!(matches!(error, Error::Refused(_)), "{error:?}");
    }
    assert_eq!(connections.load(SeqCst), 0);
}

#[tokio::test]
async fn each_redirect_is_guarded_and_counted() {
    let (port, _) = plain_server().await;
    let (inner, connections) = server("[::1]:0".parse().unwrap(), None).await;
    let allowed = vec!["127.0.0.0/8".parse().unwrap()];
    let client = Outbound::new(Policy { allowed, plain_http: true, authorities: None }).unwrap();
    let send = |redirects, path: String| {
        client.send(Request { redirects, ..get(format!("http://127.0.0.1:{port}/to/{path}")) })
    };
    assert_eq!(send(0, "/".into()).await.unwrap().status, 302);
    assert_eq!(send(1, "/to//".into()).await.unwrap().status, 302);
    assert_eq!(send(2, "/to//".into()).await.unwrap().status, 200);
    for to in [format!("http://[::1]:{inner}/"), format!("http://localhost:{inner}/")] {
        assert!(send(3, to).await.is_err());
    }
    assert_eq!(connections.load(SeqCst), 0);
}

#[tokio::test]
async fn size_and_time_are_limited() {
    let (port, _) = plain_server().await;
    let (client, url) = (Outbound::local(), format!("http://127.0.0.1:{port}"));
    let sized = |max_body| client.send(Request { max_body, ..get(url.clone()) });
    assert_eq!(sized(5).await.unwrap().body, b"hello");
    assert!(matches!(sized(4).await, Err(Error::TooLarge(4))));
    let slow = Request { timeout: Duration::from_millis(50), ..get(format!("{url}/never")) };
    assert_eq!(client.send(slow).await.unwrap_err().to_string(), "no answer within 50 ms");
}

#[tokio::test]
async fn a_claim_needs_the_certificate_at_that_very_address() {
    let own = rcgen::generate_simple_self_signed(["a.example".to_owned()]).unwrap();
    let authorities = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&authorities, own.cert.pem()).unwrap();
    let key = PrivateKeyDer::try_from(own.signing_key.serialize_der()).unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider().into();
    let tls = rustls::ServerConfig::builder_with_provider(provider);
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let tls = Arc::new(tls.with_single_cert(vec![own.cert.der().clone()], key).unwrap());
    let (port, connections) = server(([127, 0, 0, 1], 0).into(), Some(tls.into())).await;
    let elsewhere: IpAddr = "::1".parse().unwrap();
    server((elsewhere, port).into(), None).await;

    let loopback =
        Policy { allowed: tagring_outbound::AddressRange::LOOPBACK.to_vec(), ..Policy::default() };
    let trusting = Policy { authorities: Some(authorities.path().into()), ..loopback.clone() };
    let client = Outbound::new(trusting).unwrap();
    let timeout = Duration::from_secs(2);
    let claim = |url: &str, at| Request { at, timeout, ..get(format!("{url}:{port}/")) };
    for _ in 0..2 {
        assert_eq!(client.send(claim("https://a.example", HERE)).await.unwrap().status, 200);
    }
    assert_eq!(connections.load(SeqCst), 1);
    assert!(client.send(claim("https://a.example", Some(elsewhere))).await.is_err());
    assert!(matches!(client.send(claim("https://b.example", HERE)).await, Err(Error::Tls(_))));
    assert!(matches!(client.send(claim("http://a.example", HERE)).await, Err(Error::Refused(_))));
    let untrusting = Outbound::new(loopback).unwrap();
    assert!(matches!(untrusting.send(claim("https://a.example", HERE)).await, Err(Error::Tls(_))));
}

#[tokio::test]
async fn the_client_of_the_local_api_follows_no_redirect() {
    let (other, connections) = plain_server().await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
        while !lines.next_line().await.unwrap().unwrap().is_empty() {}
        let head = format!("HTTP/1.1 307 Moved\r\nLocation: http://127.0.0.1:{other}/\r\n\r\n");
        lines.get_mut().write_all(head.as_bytes()).await.unwrap();
    });
    let node = local::Client::new(url.parse().unwrap(), "token".into());
    let error = node.get::<()>("status", &()).await.unwrap_err();
    assert!(matches!(error, local::Error::Unreadable(_)), "{error}");
    assert_eq!(connections.load(SeqCst), 0);
}

#[tokio::test]
async fn strangers_cannot_have_an_address_dialled_without_end_or_keep_others_from_it() {
    let ((port, connections), client) = (plain_server().await, Outbound::local());
    let to =
        |number: usize| Request { at: HERE, ..get(format!("http://n{number}.example:{port}/")) };
    for number in 0..100 {
        let outcome = client.send(Request { is_rationed: true, ..to(number) }).await;
        assert_eq!(matches!(outcome, Err(Error::Busy)), number >= 64, "{outcome:?}");
    }
    assert_eq!(connections.load(SeqCst), 64);
    assert!(client.send(to(99)).await.is_ok());
}
