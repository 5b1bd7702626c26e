//! The checks that a run can make, and how some are chosen.

use std::path::Path;

use tagring_spec::eval::OPTIONAL;
use tagring_spec::scenario::Scenario;
use tagring_spec::vector::Vector;
use tagring_spec::{Profile, requirement};
use wildmatch::WildMatch;

use crate::error::Check;
use crate::outcome::is_should;
use crate::rig::Rig;
use crate::scenario::{self, Cast};
use crate::{Error, Kind, vectors};

/// Vectors, then cases, then scenarios.
pub struct Suite {
    pub cases: Vec<Case>,
}

impl Suite {
    /// The whole suite: the `scripted` cases, the vectors and scenarios in `folder` or else the
    /// embedded ones, and `random` seeded scenarios.
    pub fn load(scripted: Vec<Case>, folder: Option<&Path>, random: usize) -> Result<Self, Error> {
        let (mut cases, recorded) = vectors::load(folder)?;
        cases.extend(scripted);
        cases.extend(recorded);
        cases.extend(scenario::generated(random));
        Ok(Self { cases })
    }

    /// One scenario file.
    pub fn of_scenario(path: &Path) -> Result<Self, Error> {
        let text = vectors::read_file(path)?;
        Ok(Self { cases: vec![scenario::read(&text).map_err(|cause| Error::file(path, cause))?] })
    }

    /// The checks that `selection` picks. A filter that picks none is an error.
    pub fn select(&self, selection: &Selection) -> Result<Vec<&Case>, Error> {
        let filters =
            selection.filters.iter().map(|text| WildMatch::new_case_insensitive(text.trim()));
        let filters: Vec<WildMatch> = filters.collect();
        let in_profile = |case: &&Case| {
            selection.profiles.is_empty() || selection.profiles.iter().any(|&p| case.binds(p))
        };
        let eligible: Vec<&Case> = self.cases.iter().filter(in_profile).collect();
        for (filter, text) in filters.iter().zip(&selection.filters) {
            if !eligible.iter().any(|case| case.matches(filter)) {
                return Err(Error::Usage(format!(
                    "no case matches {text:?}. A filter is a whole case ID or requirement ID, with \
                     * and ? as wildcards; --list shows them"
                )));
            }
        }
        let picked = |case: &&Case| filters.is_empty() || filters.iter().any(|f| case.matches(f));
        Ok(eligible.into_iter().filter(picked).collect())
    }
}

/// Which checks to run. An empty list restricts nothing.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub profiles: Vec<Profile>,
    /// Globs over case IDs and requirement IDs.
    pub filters: Vec<String>,
}

/// One case, scenario or vector.
pub struct Case {
    /// Permanent.
    pub id: String,
    /// The first is the one that a failure breaks, unless it names another.
    pub requirements: Vec<String>,
    /// The profiles that the node must all have. With none, any node will do.
    pub needs: Vec<Profile>,
    /// Whether it needs the `tick` clock.
    pub needs_tick: bool,
    /// Whether it tests a SHOULD that stands in one paragraph with a MUST.
    pub advises: bool,
    pub(crate) body: Body,
}

/// The profiles that a full member may lack. Their cases count towards no other.
pub(crate) const EXTRAS: [Profile; 4] =
    [Profile::Public, Profile::Roster, Profile::Forward, Profile::Balance];

pub type Script = dyn Fn(&Rig) -> Check + Send + Sync;

pub(crate) enum Body {
    Script(Box<Script>),
    Vector { function: String, vector: Box<Vector> },
    Recorded(Scenario),
    Generated(Cast),
}

impl Case {
    /// A behaviour case. `requirements` has IDs between spaces, the main one first.
    pub fn scripted(
        id: String,
        requirements: &str,
        needs: &[Profile],
        script: Box<Script>,
    ) -> Self {
        Self {
            id,
            requirements: requirements.split(' ').map(String::from).collect(),
            needs: needs.to_vec(),
            needs_tick: false,
            advises: false,
            body: Body::Script(script),
        }
    }

    pub fn kind(&self) -> Kind {
        match self.body {
            Body::Script(_) => Kind::Case,
            Body::Vector { .. } => Kind::Vector,
            Body::Recorded(_) | Body::Generated(_) => Kind::Scenario,
        }
    }

    /// Whether the check counts towards this profile.
    pub fn binds(&self, profile: Profile) -> bool {
        if self.kind() == Kind::Vector {
            let mut cited = self.requirements.iter().filter_map(|id| requirement::find(id));
            return cited.any(|requirement| requirement.profiles.contains(&profile));
        }
        if let Some(&optional) = EXTRAS.iter().find(|extra| self.needs.contains(extra)) {
            return profile == optional;
        }
        // A member of either ring has to keep the ring, too.
        let builds_on = |need: &Profile| {
            *need == Profile::Ring
                && matches!(profile, Profile::Relay | Profile::Storage | Profile::Balance)
        };
        self.needs.is_empty() || self.needs.iter().any(|need| *need == profile || builds_on(need))
    }

    /// Whether this is a vector of a function that an adapter need not have.
    pub fn is_optional(&self) -> bool {
        matches!(&self.body, Body::Vector { function, .. } if OPTIONAL.contains(&function.as_str()))
    }

    pub(crate) fn is_must(&self) -> bool {
        !self.advises && self.requirements.first().is_none_or(|id| !is_should(id))
    }

    /// Marks the case as testing a SHOULD of its first requirement. A step that cites a requirement
    /// is still judged by that one's level.
    pub fn should(&mut self) -> &mut Self {
        self.advises = true;
        self
    }

    /// Marks the case as needing the `tick` clock.
    pub fn tick(&mut self) {
        self.needs_tick = true;
    }

    fn matches(&self, filter: &WildMatch) -> bool {
        filter.matches(&self.id) || self.requirements.iter().any(|id| filter.matches(id))
    }
}
