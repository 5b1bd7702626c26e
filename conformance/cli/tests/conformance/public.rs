//! The profile `public`, and the probe over HTTPS.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Stdio;
use std::sync::Arc;

use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};
use tagring_spec::{Network, NetworkKind, Parameters};

use super::Desk;

const LOCAL_ONLY: &str = "has passed for local networks only";

#[test]
fn a_node_without_the_profile_has_passed_for_local_networks_only() {
    let desk = Desk::with_edits("", r#"s/,"public"//"#);
    desk.test("--profile ring --random 0 --html r.html").exits(0).says(LOCAL_ONLY);
    assert!(desk.read("r.html").contains(LOCAL_ONLY));
    let report = desk.test("--filter 'node/*' PUBLIC-7 --json").exits(0).json();
    assert_eq!(report["untested"]["PUBLIC-7"], "the node lacks the profile public");
    assert_eq!(report["profiles"]["public"], Value::Null);
}

#[test]
fn a_node_that_dials_inwards_fails() {
    let filter = "--filter public/guard/dns/sender";
    let desk = Desk::with_edits(r#"s|"authorities":|"allow":["10.0.0.0/8"],&|"#, "");
    desk.run(&format!("test {filter}")).exits(0);
    desk.test(filter).exits(1).says("PUBLIC-4").says("a connection to 10.9.9.9:443");
}

#[test]
fn a_node_that_cannot_dial_fails_once() {
    let desk = Desk::with_edits(r#"s/,"authorities":"[^"]*"//"#, "");
    let verdicts = desk.test("--filter 'public/*' --json").exits(1).verdicts();
    assert!(verdicts[0] == "fail" && verdicts[1..].iter().all(|verdict| verdict == "skipped"));
}

#[test]
fn without_namespaces_the_cases_are_unsupported() {
    // A user that its namespace does not map may make no further one.
    let line = ["--user", super::TAGRING, "test", "--json", "--filter", "node/*", "PUBLIC-7"];
    let output = std::process::Command::new("unshare").args(line).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(output.status.success());
    assert_eq!(report["profiles"]["public"], "incomplete");
    let reason = report["untested"]["PUBLIC-7"].as_str().unwrap();
    assert!(
        reason.contains("namespaces") && reason.contains("Operation not permitted"),
        "{reason}"
    );
}

#[test]
fn a_node_is_probed_over_https_if_its_certificate_is_trusted() {
    let (desk, front) = (Desk::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("https://localhost:{}", front.local_addr().unwrap().port());
    let mut command = desk.command("adapter");
    let mut adapter =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    // It has no seed, so it dials nobody.
    let start = json!({
        "id": 1, "op": "start", "domain": "localhost", "address": "2001:db8::1", "rings": ["storage"],
        "secret_key": "1".repeat(64), "token": "2".repeat(32), "seeds": [], "clock": "real", "now": 0,
        "network": Network { kind: NetworkKind::Public, ..Network::local("probed") },
        "parameters": Parameters::default(), "allow": ["2001:db8::/32"],
        "dir": desk.path(), "listen": "127.0.0.1:0", "url": url,
    });
    writeln!(adapter.stdin.as_mut().unwrap(), "{start}").unwrap();
    let line = BufReader::new(adapter.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let started: Value = serde_json::from_str(&line).unwrap();
    let behind = started["ok"]["listen_url"].as_str().unwrap().replace("http://", "");
    desk.write("trusted.pem", &proxy(front, behind));

    let line = format!("test --url {url}");
    desk.run(&line).exits(2).complains("certificate");
    let output = desk.command(&line).env("SSL_CERT_FILE", "trusted.pem").output().unwrap();
    assert!(String::from_utf8(output.stdout).unwrap().contains("8 pass"));
    adapter.wait().unwrap();
}

/// Serves TLS for `localhost` in front of a plain listener, and gives its certificate.
fn proxy(front: TcpListener, behind: String) -> String {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let config = rustls::ServerConfig::builder_with_provider(provider.into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![made.cert.der().clone()], key.into()).unwrap();
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    front.set_nonblocking(true).unwrap();
    let serve = async move {
        let front = tokio::net::TcpListener::from_std(front).unwrap();
        while let Ok((outer, _)) = front.accept().await {
            let (handshake, behind) = (acceptor.accept(outer), behind.clone());
            tokio::spawn(async move {
                let mut inner = tokio::net::TcpStream::connect(behind).await?;
                tokio::io::copy_bidirectional(&mut handshake.await?, &mut inner).await
            });
        }
    };
    std::thread::spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(serve));
    made.cert.pem()
}
