//! Colluding members that try to hide every post, while honest hosts run the machine.

use serde::Serialize;
pub use tagring_machine::balance::USUAL_POSITIONS;
use tagring_machine::{Config, PRODUCTION};
use tagring_spec::digest::Digest;
use tagring_spec::identity::PeerFields;
use tagring_spec::local::{Answer, Call, HistoryQuery, PublishCall};
use tagring_spec::message::{
    Alerted, Arrivals, Digests, Found, Holding, Neighbourhood, Outcome, Page, Referral, Reply,
    Request, RosterPage,
};
use tagring_spec::{Id, Network as Constants, Parameters, Peer, Ring};

use crate::Dice;
use crate::network::{Links, Network};
use crate::population::{Population, Truth, share_roster};

/// Before the lying starts, the hosts find their fingers.
const HONEST_ROUNDS: u64 = 20;
const ROUNDS_AFTER: u64 = 3;
const HOUR: u64 = 3_600_000;
const LIST: usize = 8;
const INVENTED: u64 = 40;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Setting {
    pub hosts: usize,
    /// The share of hosts that lie, and how many IDs each of them uses.
    pub liars: f64,
    pub ids: u8,
    /// Whether honest hosts have a roster and four storage positions, as by default, or else neither.
    pub roster: bool,
    pub routes: u8,
    /// For how long the lies spread through lists and fingers before the posts are published.
    pub rounds: u64,
    pub tags: usize,
}

/// Publishes one post under each tag, and returns how many of them `history` then shows to another
/// honest host, at its first try.
pub fn run(setting: Setting, seed: u64) -> usize {
    let mut dice = Dice::new(seed);
    let parameters = Parameters { routes: setting.routes, ..Parameters::default() };
    let (round, salt) = (parameters.round_ms, dice.within(0..u64::MAX));
    let population =
        Population { constants: Constants::local("sim"), parameters, rings: &Ring::ALL, salt };
    let mut network = Network::new(PRODUCTION, Links::sound(Some(round..round)), dice.fork());
    let honest = setting.hosts - (setting.hosts as f64 * setting.liars).round() as usize;
    let mut gang = Vec::new();
    for number in 0..setting.hosts {
        let (is_honest, usual) =
            (number < honest, if setting.roster { USUAL_POSITIONS as u8 } else { 1 });
        let mut config =
            population.config(number, if is_honest { usual } else { setting.ids }, &[]);
        config
            .positions
            .retain(|(ring, own)| !is_honest || *ring == Ring::Storage || own.index == 0);
        config.roster = is_honest && setting.roster;
        gang.extend(config.positions.iter().filter(|_| number >= honest).map(|(_, p)| p.clone()));
        let host = network.add(config);
        network.hosts[host].lies = number >= honest;
        network.start(host, dice.within(0..round));
    }
    if setting.roster {
        share_roster(&mut network);
    }
    gang.sort();
    gang.dedup();
    Ring::ALL.into_iter().for_each(|ring| Truth::of(&network, ring, |_| true).impose(&mut network));
    let (gang, rounds) = (Gang(gang), setting.rounds);
    network.run_for(HONEST_ROUNDS * round);
    network.lie = Some(Box::new(move |liar, request| gang.reply(liar, request)));
    network.run_for(rounds * round);

    let tags: Vec<String> = (0..setting.tags).map(|number| format!("s{seed}t{number}")).collect();
    let mut anyone = || dice.within(0..honest as u64) as usize;
    for tag in &tags {
        let origin = anyone();
        let uri = format!("https://{}/{tag}", network.hosts[origin].config.node.domain);
        network.call(origin, Call::Publish(PublishCall { uri, tags: vec![tag.clone()] }));
    }
    network.run_for(ROUNDS_AFTER * round);
    // A lookup that is captured on all of its routes takes minutes, and is let run to its end.
    network.links.rounds = None;
    network.run_for(HOUR);
    network.answers.clear();
    for tag in tags {
        network.call(anyone(), Call::History(HistoryQuery { tag, ..HistoryQuery::default() }));
    }
    network.run_for(HOUR);
    let shown = |answer: &_| matches!(answer, Ok(Answer::History(page)) if page.posts.len() == 1);
    network.answers.iter().filter(|(_, answer)| shown(answer)).count()
}

/// The liars' positions, in order. They name nobody else, take everything, and give nothing back.
struct Gang(Vec<Peer>);

impl Gang {
    fn reply(&self, liar: &Config, request: &Request) -> Reply {
        let all_ok = |count| Reply::Results(vec![Outcome::Ok; count].into());
        match request {
            Request::Lookup(lookup) => Reply::Referral(self.referral(liar, lookup.key)),
            Request::Neighbours(ask) => Reply::Neighbourhood(self.neighbourhood(ask.to)),
            Request::Notify(ask) => Reply::Neighbourhood(self.neighbourhood(ask.to)),
            Request::Offer(offer) => all_ok(offer.entries.len()),
            Request::Compare(compare) => {
                Reply::Digests(Digests { digests: vec![Digest::default(); compare.ranges.len()] })
            }
            Request::Alert(_) => Reply::Alerted(Alerted {}),
            Request::Roster(asked) => {
                Reply::RosterPage(RosterPage { next: asked.since, ..RosterPage::default() })
            }
            Request::History(_) => Reply::Page(Page::default()),
            Request::Changes(_) => {
                let (records, cursor, more, split) = Default::default();
                Reply::Arrivals(Arrivals { records, cursor, more, split })
            }
            Request::Fetch(_) => Reply::Found(Found { records: Vec::new() }),
            Request::Split(_) | Request::Load(_) => {
                Reply::Holding(Holding { split: None, held: 0, load: None })
            }
            Request::Publish(_) | Request::Deliver(_) | Request::Store(_) => {
                all_ok(request.records().len())
            }
        }
    }

    /// Claims to stand just before the key. For half of the keys the owner is then the next liar,
    /// and for the others a crowd of positions that do not exist.
    fn referral(&self, liar: &Config, key: Id) -> Referral {
        let invent = |id: Id, url| PeerFields { id, url, ..(*liar.positions[0].1).clone() }.into();
        let nobody = |number: u64| {
            let url = format!("http://127.0.0.1:2/{number}").parse().expect("a valid URL");
            invent(key + Id::shifted(number, 0), url)
        };
        let beyond = match key.slot() % 2 {
            0 => self.from(key).take(LIST).cloned().collect(),
            _ => (1..=INVENTED).map(nobody).collect(),
        };
        let at = invent(key - Id::ONE, liar.node.url.clone());
        Referral { at, closer: Vec::new(), beyond }
    }

    /// Claims the whole stretch from the liar before.
    fn neighbourhood(&self, id: Id) -> Neighbourhood {
        let successors = self.from(id).skip(1).take(LIST).cloned().collect();
        Neighbourhood { predecessor: self.from(id).next_back().cloned(), successors }
    }

    fn from(&self, key: Id) -> impl DoubleEndedIterator<Item = &Peer> {
        let (before, from) = self.0.split_at(self.0.partition_point(|peer| peer.id < key));
        from.iter().chain(before)
    }
}
