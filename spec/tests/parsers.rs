//! Typed values read as their clean form, and no input makes a parser panic.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;
use tagring_spec::address::AddressRange;
use tagring_spec::message::Operation;
use tagring_spec::signature::Headers;
use tagring_spec::{BaseUrl, Domain, Network, PostUri, SecretKey, Tag};

#[test]
fn typed_values_read_as_clean_ones() {
    assert_eq!(Domain::from_typed(" Tags.Example.ORG. ").unwrap().as_str(), "tags.example.org");
    assert_eq!(Domain::from_typed("faß.example").unwrap().as_str(), "xn--fa-hia.example");
    assert!(Domain::from_typed("https://example.org").is_err());
    let url = BaseUrl::from_typed(" HTTP://127.0.0.1:80/Node/\r").unwrap();
    assert_eq!(url.as_str(), "http://127.0.0.1:80/Node");
    let uri = PostUri::from_typed(" HTTPS://A.Example/Posts/É ").unwrap();
    assert_eq!(uri.as_str(), "https://a.example/Posts/É");
}

#[test]
fn a_uri_cannot_hide_its_host() {
    for uri in
        ["https://a.example@b.example/", "https://a.example:x@b.example", "https://a.example\\@b"]
    {
        assert!(uri.parse::<PostUri>().is_err(), "{uri}");
    }
}

/// Each operation, with the request and the reply that the examples give for it.
fn examples() -> Vec<(Operation, Value, Value)> {
    let example = |&operation: &Operation| {
        let section =
            include_str!("../examples.md").split_once(&format!("## `{}`", operation.name()));
        let mut blocks = section.unwrap().1.split("```json").skip(1);
        let mut next = || serde_json::from_str(blocks.next()?.split("```").next()?).ok();
        (operation, next().unwrap(), next().unwrap())
    };
    Operation::ALL.iter().map(example).collect()
}

/// Puts `new` in place of the value to which `path` leads.
fn garble(value: &mut Value, path: &[Index], new: &Value) {
    let children: Vec<&mut Value> = match value {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    match path.split_first().filter(|_| !children.is_empty()) {
        Some((step, rest)) => {
            let place = step.index(children.len());
            garble(children.into_iter().nth(place).unwrap(), rest, new);
        }
        None => *value = new.clone(),
    }
}

fn odd_value() -> impl Strategy<Value = Value> {
    let edges = [0, 1, 6, 7, 8, 63, 64, 255, 256, 257, (1 << 53) - 1, 1 << 53, u64::MAX];
    prop_oneof![
        select(edges.to_vec()).prop_map(Value::from),
        "(https?://|::)?[a-f0-9.:/\\[\\]é#]{0,9}|[0f]{64}|\\PC{0,4}".prop_map(Value::from),
        select(&["null", "[]", "{}", "-1", "0.5", "true"][..])
            .prop_map(|text| text.parse().unwrap()),
    ]
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_normal_form_is_a_valid_tag(text in "\\PC{0,140}") {
        if let Ok(tag) = Tag::normalise(&text) {
            prop_assert_eq!(tag.as_str().parse(), Ok(tag));
        }
    }

    #[test]
    fn an_accepted_url_is_its_parts_again(text in "https?://[a-c1.:@\\[\\]]{1,6}(/[a.?é]{0,3}){0,2}") {
        if let Ok(url) = text.parse::<BaseUrl>() {
            prop_assert!(text.ends_with(url.path()) && text.contains(url.host()));
            prop_assert!(!text.contains(['@', '?', 'é']));
        }
    }

    #[test]
    fn an_http_client_dials_the_host_that_was_checked(
        text in "https?://[a-cxA01.:@%\\\\\\[\\]-]{1,7}(:[0-9]{1,5})?([/?#][a.@:\\\\]{0,3}){0,2}",
    ) {
        let dialled = || url::Url::parse(&text).ok()?.host_str().map(str::to_owned);
        let url = text.parse::<BaseUrl>().ok().filter(|url| url.ip().is_none());
        let hosts = [url.as_ref().map(BaseUrl::host).map(str::to_owned), text.parse::<PostUri>().ok().map(|uri| uri.host().to_owned())];
        for host in hosts.into_iter().flatten() {
            prop_assert_eq!(dialled(), Some(host));
        }
        if let Some(url) = url {
            prop_assert_eq!(url.has_port(), text.matches(':').count() == 2);
        }
    }

    #[test]
    fn a_range_is_written_as_it_is_read(text in "([01]{1,2}(\\.[012]){3}|[0f]?::(ffff:)?[01:]{0,3})/[+0-3]{0,3}") {
        if let Ok(range) = text.parse::<AddressRange>() {
            prop_assert_eq!(range.to_string().parse(), Ok(range));
            prop_assert!(range.contains(text.split('/').next().unwrap().parse().unwrap()));
        }
    }

    #[test]
    fn a_garbled_message_is_refused_or_survives_being_passed_on(
        (operation, request, reply) in select(examples()),
        path in prop::collection::vec(any::<Index>(), 1..5),
        new in odd_value(),
    ) {
        let network = Network::local("example");
        let (_, asked) = operation.parse_request(request.to_string().as_bytes()).unwrap();
        let [request, reply] = [request, reply].map(|mut body| {
            garble(&mut body, &path, &new);
            body.to_string().into_bytes()
        });
        if let Ok((from, request)) = operation.parse_request(&request) {
            let _ = request.validate(&from, &network);
            for record in request.records() {
                let _ = (record.verify(&network), record.check(&network, 1_800_000_000_000));
            }
            prop_assert_eq!(operation.parse_request(&request.to_body(&from)), Ok((from, request)));
        }
        if let Ok(reply) = operation.parse_reply(&reply) {
            let _ = reply.validate(&asked, &network);
            prop_assert_eq!(operation.parse_reply(&serde_json::to_vec(&reply).unwrap()), Ok(reply));
        }
    }

    #[test]
    fn no_change_to_a_signatures_headers_passes(
        which in 0..4usize,
        start in any::<Index>(),
        length in 0..3usize,
        noise in "[0-9aA=:;\" é]{0,2}",
    ) {
        let secret = SecretKey::from_seed([1; 32]);
        let signed = Headers::sign("http://a", b"{}", "n", 100, "0123456789abcdef", &secret);
        let mut changed = signed.clone();
        let Headers { content_digest, tagring_network, signature_input, signature } = &mut changed;
        let header = [content_digest, tagring_network, signature_input, signature].into_iter().nth(which).unwrap();
        let start = start.index(header.len() + 1);
        header.replace_range(start..header.len().min(start + length), &noise);
        prop_assert_eq!(changed.verify("http://a", b"{}", "n", 100_000).is_ok(), changed == signed);
    }

    #[test]
    fn noise_is_refused(body in prop::collection::vec(any::<u8>(), 0..64), header in "\\PC{0,80}") {
        for operation in Operation::ALL {
            prop_assert!(operation.parse_request(&body).is_err());
        }
        prop_assert!(Headers::read(|_| Some(&header)).verify("http://a", &body, "n", 0).is_err());
    }
}
