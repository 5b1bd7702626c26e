//! What a listener's callers may take up, all together and from each net.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use tagring_spec::{Code, Net, Problem};

/// Connections, requests in progress, and bytes of their bodies.
type Amounts = [usize; 3];
const CONNECTIONS: usize = 0;
const REQUESTS: usize = 1;
const BYTES: usize = 2;
const IN_ALL: Amounts = [2048, 2048, 64 << 20];
const FROM_A_NET: Amounts = [128, 128, 8 << 20];
const NAMES: [&str; 3] = ["connections", "requests in progress", "bytes in bodies"];

/// So much of each body is not counted, so that large ones cannot crowd out a ring's upkeep.
const FREE_BYTES: usize = 16 << 10;
/// A net gains a second of credit each second, up to this much, and spends it as below.
const BURST: Duration = Duration::from_secs(10);
const CONNECTION_COST: Duration = Duration::from_millis(10);
const REQUEST_COST: Duration = Duration::from_millis(1);
const BYTE_COST: Duration = Duration::from_nanos(250);

#[derive(Clone)]
pub(crate) struct Quotas(Arc<Mutex<Accounts>>);

struct Accounts {
    total: Amounts,
    nets: HashMap<Net, Account>,
    swept: Instant,
}

struct Account {
    held: Amounts,
    /// When its credit will be whole again.
    rested: Instant,
}

/// What one connection or request has taken up, until this is dropped.
pub(crate) struct Hold {
    quotas: Quotas,
    net: Option<Net>,
    held: Amounts,
    free_bytes: usize,
}

impl Quotas {
    pub(crate) fn new() -> Self {
        let accounts = Accounts { total: [0; 3], nets: HashMap::new(), swept: Instant::now() };
        Self(Arc::new(Mutex::new(accounts)))
    }

    /// Without an address, only the totals apply.
    pub(crate) fn connection(&self, from: Option<IpAddr>) -> Result<Hold, Problem> {
        self.hold(from, CONNECTIONS, CONNECTION_COST, Instant::now())
    }

    pub(crate) fn request(&self, from: Option<IpAddr>) -> Result<Hold, Problem> {
        self.hold(from, REQUESTS, REQUEST_COST, Instant::now())
    }

    /// Whether idle connections would soon keep others out.
    pub(crate) fn is_crowded(&self) -> bool {
        self.accounts().total[CONNECTIONS] > IN_ALL[CONNECTIONS] / 2
    }

    fn hold(
        &self,
        from: Option<IpAddr>,
        kind: usize,
        cost: Duration,
        now: Instant,
    ) -> Result<Hold, Problem> {
        // A /48 whatever the network's prefix_bits, since its /64s cost nothing.
        let net = from.map(|address| Net::masked(address, 48));
        let mut hold = Hold { quotas: self.clone(), net, held: [0; 3], free_bytes: FREE_BYTES };
        hold.take(kind, 1, cost, now).map(|()| hold)
    }

    fn accounts(&self) -> MutexGuard<'_, Accounts> {
        crate::lock(&self.0)
    }
}

impl Hold {
    /// Counts part of the request's body, or of its reply's.
    pub(crate) fn add_bytes(&mut self, bytes: usize) -> Result<(), Problem> {
        let counted = bytes.saturating_sub(self.free_bytes);
        self.free_bytes -= bytes - counted;
        match counted {
            0 => Ok(()),
            _ => self.take(BYTES, counted, BYTE_COST * counted as u32, Instant::now()),
        }
    }

    /// The reply is free up to the same size, so a request that had an effect is not refused for it.
    pub(crate) fn start_reply(&mut self) {
        self.free_bytes = FREE_BYTES;
    }

    fn take(
        &mut self,
        kind: usize,
        amount: usize,
        cost: Duration,
        now: Instant,
    ) -> Result<(), Problem> {
        let busy = |limit: &Amounts, whose: &str| {
            Err(Code::Busy.because(format!("the limit is {} {} {whose}", limit[kind], NAMES[kind])))
        };
        let accounts = &mut *self.quotas.accounts();
        if now > accounts.swept + Duration::from_secs(1) {
            accounts.nets.retain(|_, account| account.held != [0; 3] || account.rested > now);
            accounts.swept = now;
        }
        if accounts.total[kind] + amount > IN_ALL[kind] {
            return busy(&IN_ALL, "in all");
        }
        if let Some(net) = self.net {
            let account = accounts.nets.entry(net).or_insert(Account { held: [0; 3], rested: now });
            let rested = account.rested.max(now) + cost;
            if account.held[kind] + amount > FROM_A_NET[kind] {
                return busy(&FROM_A_NET, "from one net");
            } else if rested > now + BURST {
                return Err(Code::Busy.because("this net sends too fast"));
            }
            account.held[kind] += amount;
            account.rested = rested;
        }
        accounts.total[kind] += amount;
        self.held[kind] += amount;
        Ok(())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let Accounts { total, nets, .. } = &mut *self.quotas.accounts();
        let account = self.net.and_then(|net| nets.get_mut(&net));
        for amounts in [total].into_iter().chain(account.map(|account| &mut account.held)) {
            amounts.iter_mut().zip(self.held).for_each(|(amount, held)| *amount -= held);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from(net: u16, subnet: u16) -> Option<IpAddr> {
        Some([0x2001, 0xdb8, net, subnet, 0, 0, 0, 1].into())
    }

    #[test]
    fn a_net_spends_its_own_credit_and_regains_it() {
        let (quotas, start) = (Quotas::new(), Instant::now());
        let served = |net, now| {
            let request = |subnet| quotas.hold(from(net, subnet), REQUESTS, REQUEST_COST, now);
            (0..20_000).filter(|&subnet| request(subnet).is_ok()).count()
        };
        assert_eq!([served(1, start), served(1, start), served(2, start)], [10_000, 0, 10_000]);
        assert_eq!(served(1, start + Duration::from_secs(2)), 2_000);
        assert_eq!(served(3, start + Duration::from_secs(60)), 10_000);
        assert_eq!(quotas.accounts().nets.len(), 1);
    }

    #[test]
    fn connections_are_limited_for_a_net_and_in_all_until_they_close() {
        let quotas = Quotas::new();
        let open = |from| (0..3000).flat_map(|_| quotas.connection(from)).collect::<Vec<_>>();
        let (one, rest) = (open(from(1, 0)), open(None));
        assert_eq!([one.len(), rest.len(), open(from(2, 0)).len()], [128, 2048 - 128, 0]);
        drop(one);
        assert_eq!(open(from(1, 0)).len(), 128);
    }

    #[test]
    fn large_bodies_leave_room_for_small_ones() {
        let quotas = Quotas::new();
        let send = |from, bytes| {
            let mut hold = quotas.request(from).ok()?;
            hold.add_bytes(bytes).ok().map(|()| hold)
        };
        let fill = |from| (0..99).flat_map(|_| send(from, (1 << 20) + FREE_BYTES)).collect();
        let held: [Vec<Hold>; 2] = [fill(from(1, 0)), fill(None)];
        assert_eq!([held[0].len(), held[1].len()], [8, 56]);
        assert!(send(from(2, 0), FREE_BYTES).is_some() && send(None, FREE_BYTES + 1).is_none());
        drop(held);
        assert_eq!(quotas.accounts().total, [0; 3]);
    }
}
