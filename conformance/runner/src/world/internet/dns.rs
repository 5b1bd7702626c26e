//! A DNS server (RFC 1035) that knows addresses and nothing else.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use tokio::net::UdpSocket;

use crate::Exchange;
use crate::adapter::lock;
use crate::world::World;

const HEADER: usize = 12;
const A: u16 = 1;
const AAAA: u16 = 28;
/// A response with authority, from a server that offers recursion.
const ANSWERED: u16 = 0x8580;
const NO_SUCH_NAME: u16 = 3;
/// Refers to the name in the question.
const SAME_NAME: u16 = 0xc000 | HEADER as u16;

pub(super) async fn serve(socket: UdpSocket, world: Arc<Mutex<World>>) {
    let mut query = [0; 1500];
    while let Ok((length, from)) = socket.recv_from(&mut query).await {
        let response = respond(&query[..length], |name, kind| lock(&world).look_up(name, kind));
        if let Some(response) = response {
            // A resolver that has given up is no fault.
            let _ = socket.send_to(&response, from).await;
        }
    }
}

/// Nothing for a query that cannot be read.
fn respond(
    query: &[u8],
    look_up: impl FnOnce(&str, u16) -> Option<Vec<IpAddr>>,
) -> Option<Vec<u8>> {
    let (mut labels, mut at) = (Vec::new(), HEADER);
    while let length @ 1.. = usize::from(*query.get(at)?) {
        labels.push(String::from_utf8_lossy(query.get(at + 1..=at + length)?).to_lowercase());
        at += 1 + length;
    }
    let question = query.get(HEADER..at + 5)?;
    let kind = u16::from_be_bytes([query[at + 1], query[at + 2]]);
    let found = look_up(&labels.join("."), kind);
    let flags = if found.is_some() { ANSWERED } else { ANSWERED | NO_SUCH_NAME };
    let addresses = found.unwrap_or_default();
    let mut response = query[..2].to_vec();
    response.extend([flags, 1, addresses.len() as u16, 0, 0].map(u16::to_be_bytes).concat());
    response.extend(question);
    for address in addresses {
        let data = match address {
            IpAddr::V4(v4) => v4.octets().to_vec(),
            IpAddr::V6(v6) => v6.octets().to_vec(),
        };
        // The class is 1. The time to live is 0, so that a case's changes hold at once.
        let fields = [SAME_NAME, kind, 1, 0, 0, data.len() as u16];
        response.extend(fields.map(u16::to_be_bytes).concat());
        response.extend(data);
    }
    Some(response)
}

impl World {
    /// The name's addresses of this kind, or nothing if there is no such name.
    fn look_up(&mut self, host: &str, kind: u16) -> Option<Vec<IpAddr>> {
        let of_kind = |address: &IpAddr| kind == if address.is_ipv4() { A } else { AAAA };
        let found = self.internet().names.get_mut(host).map(|name| {
            let given: Vec<IpAddr> = name.addresses.iter().copied().filter(of_kind).collect();
            if let Some(next) = name.afterwards.take_if(|_| !given.is_empty()) {
                name.addresses = next;
            }
            given
        });
        // A resolver asks for both families, and one line for a name is enough.
        let outcome = match &found {
            Some(given) if !given.is_empty() => format!("{given:?}"),
            None if kind == A => "no such name".to_owned(),
            _ => return found,
        };
        self.log.push(Exchange {
            round: self.round,
            from: "node".to_owned(),
            to: "dns".to_owned(),
            what: host.to_owned(),
            outcome,
            failed: found.is_none(),
            ..Exchange::default()
        });
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_that_is_cut_short_gets_no_response() {
        let query = b"id\x01\0\0\x01\0\0\0\0\0\0\x01A\x07example\0\0\x01\0\x01";
        let known = |name: &str, _| (name == "a.example").then(|| vec![[11, 0, 0, 1].into()]);
        assert!(respond(query, known).unwrap().ends_with(&[0, 4, 11, 0, 0, 1]));
        assert!((0..query.len()).all(|length| respond(&query[..length], known).is_none()));
    }
}
