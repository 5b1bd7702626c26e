//! One spelling for each host, and which server a URL is on.

use url::{Host, Url};

/// An ID with its scheme and host as the ring has them: in lower case and ASCII, with no escape and
/// no final dot. The rest is the server's own business. What is no HTTP URL stays as it is.
pub(crate) fn canonical(id: &str) -> String {
    respell(id).unwrap_or_else(|| id.to_owned())
}

fn respell(id: &str) -> Option<String> {
    let (scheme, after) = id.split_once("://")?;
    let scheme = ["https", "http"].into_iter().find(|known| known.eq_ignore_ascii_case(scheme))?;
    let authority = &after[..after.find(['/', '?', '#']).unwrap_or(after.len())];
    let host = match authority.rsplit_once(':') {
        Some((host, port)) if port.bytes().all(|b| b.is_ascii_digit()) => host,
        _ => authority,
    };
    let ascii = Host::parse(host).ok()?.to_string();
    let ascii = ascii.strip_suffix('.').unwrap_or(&ascii);
    Some(format!("{scheme}://{ascii}{}", &after[host.len()..]))
}

/// The scheme, host and port of an HTTP URL. Whoever answers there speaks for all IDs under it.
pub(crate) fn origin(url: &str) -> Option<String> {
    let url = Url::parse(&canonical(url)).ok()?;
    let plain = url.username().is_empty() && url.password().is_none();
    (plain && matches!(url.scheme(), "http" | "https")).then(|| url.origin().ascii_serialization())
}

pub(crate) fn same_origin(a: &str, b: &str) -> bool {
    origin(a).is_some_and(|a| Some(a) == origin(b))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_scheme_and_host_are_respelt() {
        for host in ["Bücher.EXAMPLE", "b%C3%BCcher.example", "XN--BCHER-KVA.example."] {
            assert_eq!(
                canonical(&format!("HTTPS://{host}:443/Ü/../%41?B#C")),
                "https://xn--bcher-kva.example:443/Ü/../%41?B#C"
            );
        }
        for id in ["as:Public", "https://A@b.example/", "https://a.example%2FB/", "https://A\\b/"] {
            assert_eq!(canonical(id), id);
        }
        assert!(!same_origin("https://a.example@b.example/", "https://a.example/"));
    }
}
