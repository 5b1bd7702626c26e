//! The few requests of rtnetlink(7) that make every address a local one.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketType, recv, send, socket};

const RTM_SETLINK: u16 = 19;
const RTM_NEWADDR: u16 = 20;
const RTM_NEWROUTE: u16 = 24;
const NLM_F_REQUEST: u16 = 0x1;
const NLM_F_ACK: u16 = 0x4;
const NLM_F_CREATE: u16 = 0x400;
const IFF_UP: u32 = 1;
const IFA_F_NODAD: u8 = 2;
const IFA_LOCAL: u16 = 2;
const RTA_OIF: u16 = 4;
const RT_TABLE_LOCAL: u8 = 255;
const RTPROT_BOOT: u8 = 3;
const RT_SCOPE_HOST: u8 = 254;
const RTN_LOCAL: u8 = 2;
const HEADER: usize = 16;
/// The index of `lo`, which is the only device of a new namespace.
const LOOPBACK: [u8; 4] = 1u32.to_ne_bytes();

/// A resolver asks only for the families in which the machine has an address beyond loopback.
const OWN_V4: Ipv4Addr = Ipv4Addr::new(33, 0, 0, 1);
const OWN_V6: Ipv6Addr = Ipv6Addr::new(0x3300, 0, 0, 0, 0, 0, 0, 1);

pub(super) fn route_everything_here() -> io::Result<()> {
    let up = IFF_UP.to_ne_bytes();
    request(RTM_SETLINK, &[[0; 4], LOOPBACK, up, up].concat())?;
    for (family, own) in
        [(AddressFamily::INET, &OWN_V4.octets()[..]), (AddressFamily::INET6, &OWN_V6.octets())]
    {
        let (family, bits) = (family.as_raw() as u8, 8 * own.len() as u8);
        let address = [family, bits, IFA_F_NODAD, 0];
        request(RTM_NEWADDR, &[&address[..], &LOOPBACK, &attribute(IFA_LOCAL, own)].concat())?;
        // Its destination has no bits, so it matches every address.
        let route = [family, 0, 0, 0, RT_TABLE_LOCAL, RTPROT_BOOT, RT_SCOPE_HOST, RTN_LOCAL];
        request(RTM_NEWROUTE, &[&route[..], &[0; 4], &attribute(RTA_OIF, &LOOPBACK)].concat())?;
    }
    Ok(())
}

/// The value's length must be a multiple of 4.
fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    [&(4 + value.len() as u16).to_ne_bytes()[..], &kind.to_ne_bytes(), value].concat()
}

fn request(kind: u16, body: &[u8]) -> io::Result<()> {
    let kernel = socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    let length = ((HEADER + body.len()) as u32).to_ne_bytes();
    let flags = (NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE).to_ne_bytes();
    let message = [&length[..], &kind.to_ne_bytes(), &flags, &[0; 8], body].concat();
    send(&kernel, &message, SendFlags::empty())?;
    // The acknowledgement starts with 0, or with an error's number negated.
    let mut reply = [0; HEADER + 4];
    recv(&kernel, &mut reply, RecvFlags::empty())?;
    let [.., a, b, c, d] = reply;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        negated => Err(io::Error::from_raw_os_error(-negated)),
    }
}
