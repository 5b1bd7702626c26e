//! Packs states into keys, and takes steps from key to key.
//!
//! A key has a field for the past, and one for each host's site: its state, with the messages of
//! the exchanges that it began. Most actions read two sites and the past. So each step is
//! remembered under the fields that it read, in the order of reading, and serves every state that
//! has those fields.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tagring_machine::{Purpose, Timer};

use crate::shared::Interner;
use crate::store::Key;
use crate::world::tables::{LocalId, MessageId};
use crate::world::{Action, HostId, MAX_HOSTS, Past, State, World};

/// A kind of step that fairness says keeps happening while it can.
pub(crate) type Duty = u8;

const PAST_BITS: u32 = 12;
/// A story's past also says how far it has come.
const STORY_BITS: u32 = 16;
/// Beyond this many entries, remembered steps are forgotten.
const MAX_FORKS: usize = 3_000_000;

/// A field has more values than it has room for.
pub(crate) struct Overflow;

#[derive(Clone)]
pub(crate) struct Stepper {
    pub(crate) world: World,
    /// The bits of the past's field, and of a site's.
    past_bits: u32,
    width: u32,
    sites: Vec<Interner<Site>>,
    pasts: Interner<Past>,
    duties: Interner<Kind>,
    /// By past and action.
    roots: Vec<FxHashMap<Action, (Option<Duty>, Next)>>,
    /// By fork, and the value of the field that it reads.
    forks: FxHashMap<(u32, u32), Next>,
    /// How many names of forks have been given.
    named: u32,
}

/// A state in all of its forms.
#[derive(Default)]
pub(crate) struct Unpacked {
    pub(crate) state: State,
    key: Key,
    past: u32,
    sites: [u32; MAX_HOSTS],
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Site {
    local: LocalId,
    messages: SmallVec<[MessageId; 4]>,
}

#[derive(Clone, Copy)]
enum Next {
    Read {
        host: HostId,
        fork: u32,
    },
    /// The step flips these bits of the key.
    Flip([u8; 16]),
}

/// What a duty's number stands for.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Kind {
    Timer(HostId, Timer),
    RingRound(HostId),
    Rest(HostId),
    /// A request that nobody waits for has no purpose.
    Exchange {
        asker: HostId,
        asked: HostId,
        purpose: Option<Purpose>,
    },
    Restart,
    Heal,
    Story,
}

impl Stepper {
    pub(crate) fn new(world: World) -> Self {
        let hosts = world.tables.cast.len();
        let (pasts, duties, roots, forks) = Default::default();
        let past_bits = if world.tables.model.story.is_some() { STORY_BITS } else { PAST_BITS };
        let width = ((Key::BITS - past_bits) / u32::from(hosts)).min(31);
        let sites = (0..hosts).map(|_| Interner::default()).collect();
        Self { world, past_bits, width, sites, pasts, duties, roots, forks, named: 0 }
    }

    /// Makes the keys that other clones have packed readable.
    pub(crate) fn catch_up(&mut self) {
        self.sites.iter_mut().for_each(Interner::catch_up);
        self.pasts.catch_up();
        self.world.tables.catch_up();
    }

    pub(crate) fn pack(&mut self, state: &State) -> Result<Key, Overflow> {
        let past = field(self.pasts.intern(state.past), self.past_bits)?;
        (0..self.sites.len() as HostId).try_fold(past, |key, host| {
            let site = self.site(state, host);
            let site = self.sites[usize::from(host)].intern(site);
            Ok(key | field(site, self.width)? << self.shift(host))
        })
    }

    /// In place, since a search would spend a thirtieth of its time moving the result.
    pub(crate) fn unpack(&self, key: Key, into: &mut Unpacked) {
        let Unpacked { state, past, sites, .. } = into;
        *past = key as u32 & ((1 << self.past_bits) - 1);
        state.messages.clear();
        let mut fields = key >> self.past_bits;
        for (host, table) in self.sites.iter().enumerate() {
            sites[host] = fields as u32 & ((1 << self.width) - 1);
            fields >>= self.width;
            let site = &table[sites[host]];
            state.hosts[host] = site.local;
            site.messages.iter().for_each(|&message| state.messages.push(message));
        }
        state.messages.sort_unstable();
        state.past = self.pasts[*past];
        into.key = key;
    }

    /// Where an action leads, and its duty if it is one of maintenance.
    #[inline]
    pub(crate) fn step(
        &mut self,
        from: &Unpacked,
        action: &Action,
    ) -> Result<(Key, Option<Duty>), Overflow> {
        if let Some((duty, root)) = self.roots.get(from.past as usize).and_then(|of| of.get(action))
        {
            let mut next = Some(root);
            while let Some(&Next::Read { host, fork }) = next {
                next = self.forks.get(&(fork, from.sites[usize::from(host)]));
            }
            if let Some(&Next::Flip(bits)) = next {
                return Ok((from.key ^ Key::from_le_bytes(bits), *duty));
            }
        }
        let duty = self.duty(*action);
        Ok((from.key ^ self.perform(from, *action, duty)?, duty))
    }

    /// Returns the bits that the action flips, and remembers them.
    #[inline(never)]
    fn perform(
        &mut self,
        from: &Unpacked,
        action: Action,
        duty: Option<Duty>,
    ) -> Result<Key, Overflow> {
        let (state, read) = self.world.perform_reading(&from.state, action);
        let mut flip = 0;
        if state.past != from.state.past {
            flip = field(self.pasts.intern(state.past) ^ from.past, self.past_bits)?;
        }
        for &host in &read {
            let site = self.site(&state, host);
            let (table, before) =
                (&mut self.sites[usize::from(host)], from.sites[usize::from(host)]);
            if site != table[before] {
                flip |= field(table.intern(site) ^ before, self.width)? << self.shift(host);
            }
        }

        if self.forks.len() > MAX_FORKS {
            self.forks.clear();
            self.roots.clear();
            self.named = 0;
        }
        // A step that reads every site could serve no other state.
        let useful = read.len() < self.sites.len();
        let mut following = |depth: usize| match read.get(depth) {
            Some(&host) => {
                self.named += 1;
                Next::Read { host, fork: self.named }
            }
            None => Next::Flip(flip.to_le_bytes()),
        };
        self.roots.resize_with(self.roots.len().max(from.past as usize + 1), FxHashMap::default);
        let root = self.roots[from.past as usize].entry(action);
        let mut next = root.or_insert_with(|| (duty, following(0))).1;
        for depth in (1..=read.len()).take_while(|_| useful) {
            let Next::Read { host, fork } = next else { unreachable!("equal reads, equal steps") };
            let fork = self.forks.entry((fork, from.sites[usize::from(host)]));
            next = *fork.or_insert_with(|| following(depth));
        }
        Ok(flip)
    }

    fn site(&self, state: &State, host: HostId) -> Site {
        let began = |&id: &MessageId| self.world.tables.message(id).asker == host;
        let mut site = Site { local: state.hosts[usize::from(host)], messages: SmallVec::new() };
        state.messages.iter().copied().filter(began).for_each(|id| site.messages.push(id));
        site
    }

    fn shift(&self, host: HostId) -> u32 {
        self.past_bits + u32::from(host) * self.width
    }

    /// Faults and the application's calls may never happen, so they are no duties.
    #[cold]
    fn duty(&mut self, action: Action) -> Option<Duty> {
        // A duty is done with any roster, so a fair run may always get the worst one.
        let kind = match action.unlisted().0 {
            // A host has to be able to leave without it.
            Action::Fire(_, Timer::LeaveDeadline) => return None,
            Action::Fire(_, Timer::Gather) => return None,
            Action::Fire(host, timer) => Kind::Timer(host, timer),
            Action::RingRound(host) => Kind::RingRound(host),
            Action::Rest(host) => Kind::Rest(host),
            Action::Deliver(id) => {
                let message = self.world.tables.message(id);
                let purpose = message.wanted.then_some(message.purpose);
                Kind::Exchange { asker: message.asker, asked: message.asked, purpose }
            }
            Action::Tell(_, [None, None]) => Kind::Story,
            Action::Restart(_) => Kind::Restart,
            Action::Heal | Action::EndOutage => Kind::Heal,
            _ => return None,
        };
        Some(self.duties.intern(kind).try_into().expect("seven hosts have fewer duties"))
    }
}

fn field(value: u32, bits: u32) -> Result<Key, Overflow> {
    if value >> bits == 0 { Ok(value.into()) } else { Err(Overflow) }
}
