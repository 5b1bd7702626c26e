//! Running checks, several at a time, and giving verdicts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tagring_spec::adapter::Clock;
use tagring_spec::{Profile, Ring, requirement};

use crate::adapter::{Pool, lock, scratch_folder_in};
use crate::error::{Check, Stop};
use crate::outcome::is_should;
use crate::prerequisites::PREREQUISITES;
use crate::rig::{Bench, Rig, runtime};
use crate::suite::{Body, EXTRAS};
use crate::{
    AdapterCommand, Case, CaseResult, Error, Kind, ProfileVerdict, Report, Selection, Suite,
    Verdict, namespaces, scenario, vectors,
};

/// After this many adapter errors, the rest of a run would only repeat them.
const MAX_ADAPTER_ERRORS: usize = 3;

/// How to run a suite.
pub struct Options {
    pub adapter: AdapterCommand,
    /// The adapter of the other nodes in a mixed ring.
    pub partner: AdapterCommand,
    pub selection: Selection,
    /// Picks layouts, keys and random scenarios.
    pub seed: u64,
    /// By default `tick`, if the adapter has it.
    pub clock: Option<Clock>,
    pub jobs: usize,
    pub fail_fast: bool,
    /// Whether each result keeps all its steps and exchanges, also if it passes.
    pub transcript: bool,
    /// The longest wait for an adapter's or a node's response.
    pub watchdog: Duration,
    pub known_failures: BTreeSet<String>,
    /// Where a random scenario that fails is saved.
    pub save: PathBuf,
    /// The words of the command that repeats this run, without a filter.
    pub command: Vec<String>,
}

/// Is told of each result, and of how many there will be.
pub type Progress<'a> = &'a (dyn Fn(&CaseResult, usize) + Sync);

/// Runs the selected checks. It is an error if none of them can run.
pub fn run(suite: &Suite, options: &Options, progress: Progress) -> Result<Report, Error> {
    let began = Instant::now();
    let selected = suite.select(&options.selection)?;
    let bench = bench(options)?;
    let run = Run {
        bench: &bench,
        options,
        alone: suite.cases.len() == 1,
        failed: AtomicBool::new(false),
        adapter_errors: AtomicUsize::new(0),
    };
    // Prerequisites run first and in order. Scenarios come last, since they are the hardest to read.
    let stage = |case: &Case| match PREREQUISITES.iter().position(|id| *id == case.id) {
        Some(place) => 1 + place,
        None if case.kind() == Kind::Vector => 0,
        None => 1 + PREREQUISITES.len() + usize::from(case.kind() == Kind::Scenario),
    };
    let results = Mutex::new(BTreeMap::new());
    for now in selected.iter().map(|case| stage(case)).collect::<BTreeSet<_>>() {
        let queue = Mutex::new(selected.iter().enumerate().filter(|(_, case)| stage(case) == now));
        let next = || lock(&queue).next();
        let work = || {
            while let Some((index, case)) = next() {
                let result = run.judge(case);
                progress(&result, selected.len());
                lock(&results).insert(index, result);
            }
        };
        std::thread::scope(|scope| (0..options.jobs.max(1)).for_each(|_| drop(scope.spawn(work))));
    }
    let results: Vec<CaseResult> = std::mem::take(&mut *lock(&results)).into_values().collect();
    if results.iter().all(|result| result.verdict == Verdict::Unsupported) {
        let reason = results.iter().find_map(|result| result.reason.as_deref()).unwrap_or_default();
        return Err(Error::Usage(format!("none of the selected cases can run: {reason}")));
    }
    Ok(Report {
        node: bench.hello.clone(),
        seed: options.seed,
        seconds: began.elapsed().as_secs_f64(),
        profiles: if run.alone { BTreeMap::new() } else { run.profiles(suite, &results) },
        results,
        transcript: options.transcript,
    })
}

fn bench(options: &Options) -> Result<Bench, Error> {
    let subject = Pool::new(options.adapter.clone(), options.watchdog);
    let first = runtime()?.block_on(subject.fresh())?;
    let hello = first.hello.clone().expect("a fresh adapter has said hello");
    subject.give_back(first);
    let best = if hello.clocks.contains(&Clock::Tick) { Clock::Tick } else { Clock::Real };
    let bench = Bench {
        subject: subject.into(),
        partner: Pool::new(options.partner.clone(), options.watchdog).into(),
        clock: options.clock.unwrap_or(best),
        hello,
        seed: options.seed,
        watchdog: options.watchdog,
        broken: Mutex::default(),
        transcript: options.transcript,
        is_confined: false,
        folder: scratch_folder_in(&std::env::temp_dir())?,
    };
    let Bench { hello, clock, .. } = &bench;
    if let Some(profile) = options.selection.profiles.iter().find(|&&p| !bench.claims(p)) {
        let (asked, claimed) = (profile.as_str(), &hello.profiles);
        return Err(Error::Usage(format!(
            "the adapter's `hello` has the profiles {claimed:?}, without {asked}"
        )));
    }
    if !hello.profiles.is_empty() && !hello.clocks.contains(clock) {
        let name = serde_json::json!(clock);
        return Err(Error::Usage(format!("the adapter's `hello` lacks the clock {name}")));
    }
    if (bench.claims(Profile::Relay) || bench.claims(Profile::Storage))
        && !bench.claims(Profile::Ring)
    {
        return Err(Error::Adapter(
            "the adapter's `hello` has relay or storage, which need the profile ring".into(),
        ));
    }
    if bench.claims(Profile::Balance) && !Ring::ALL.iter().all(|&ring| bench.claims(ring.into())) {
        return Err(Error::Adapter(
            "the adapter's `hello` has balance, which needs the profiles relay and storage".into(),
        ));
    }
    for extra in [Profile::Roster, Profile::Forward, Profile::Public] {
        if bench.claims(extra) && !bench.claims(Profile::Client) {
            return Err(Error::Adapter(format!(
                "the adapter's `hello` has {}, which needs the profile client",
                extra.as_str()
            )));
        }
    }
    Ok(bench)
}

struct Run<'a> {
    bench: &'a Bench,
    options: &'a Options,
    /// Whether the suite is one scenario, which needs no filter and shows nothing of a profile.
    alone: bool,
    failed: AtomicBool,
    adapter_errors: AtomicUsize,
}

impl Run<'_> {
    fn judge(&self, case: &Case) -> CaseResult {
        let began = Instant::now();
        let filter = if self.alone { &[][..] } else { &["--filter", &case.id] };
        let words = self.options.command.iter().map(String::as_str).chain(filter.iter().copied());
        let rerun = shlex::try_join(words).unwrap_or_default();
        let mut result =
            CaseResult::new(case.id.clone(), case.kind(), case.requirements.clone(), rerun);
        if self.adapter_errors.load(Relaxed) >= MAX_ADAPTER_ERRORS
            || (self.options.fail_fast && self.failed.load(Relaxed))
        {
            result.verdict = Verdict::Skipped;
            result.reason = Some("the run ended early".to_owned());
            return result;
        }
        let outcome = self.supported(case).and_then(|()| self.perform(case, &mut result));
        let advice = case.advises
            && matches!(&outcome, Err(Stop::Failed(failure)) if failure.requirement.is_empty());
        result.conclude(outcome);
        if advice {
            result.verdict = Verdict::Warn;
        }
        result.seconds = began.elapsed().as_secs_f64();
        if PREREQUISITES.contains(&case.id.as_str())
            && matches!(result.verdict, Verdict::Fail | Verdict::AdapterError)
        {
            lock(&self.bench.broken).push(case.id.clone());
        }
        match (result.verdict, self.options.known_failures.contains(&case.id)) {
            (Verdict::Fail, true) => result.verdict = Verdict::ExpectedFailure,
            (Verdict::Pass, true) => result.verdict = Verdict::UnexpectedPass,
            _ => {}
        }
        if matches!(result.verdict, Verdict::Fail | Verdict::UnexpectedPass | Verdict::AdapterError)
        {
            self.failed.store(true, Relaxed);
        }
        self.adapter_errors
            .fetch_add(usize::from(result.verdict == Verdict::AdapterError), Relaxed);
        result
    }

    fn supported(&self, case: &Case) -> Check {
        let bench = self.bench;
        let has_node = Profile::ALL.iter().any(|&p| bench.claims(p));
        let binds_alone =
            |extra: &&Profile| Profile::ALL.iter().all(|p| case.binds(*p) == (p == *extra));
        let mut needs =
            case.needs.iter().chain(EXTRAS.iter().filter(binds_alone).filter(|_| has_node));
        let lack = if let Some(profile) = needs.find(|&&need| !bench.claims(need)) {
            format!("the node lacks the profile {}", profile.as_str())
        } else if case.kind() != Kind::Vector && !has_node {
            "the adapter has no node, only `eval`".to_owned()
        } else if case.needs_tick && bench.clock != Clock::Tick {
            "it needs the tick clock".to_owned()
        } else {
            return Ok(());
        };
        Err(Stop::Unsupported(lack))
    }

    fn perform(&self, case: &Case, result: &mut CaseResult) -> Check {
        let stage = |script: &dyn Fn(&Rig) -> Check, result: &mut CaseResult| {
            let (outcome, trace) = if case.needs.contains(&Profile::Public) {
                namespaces::delegate(case, self.bench, self.options)?
            } else {
                Rig::play(self.bench, &case.id, &case.needs, script)?
            };
            (result.ring, result.steps, result.log) = (trace.ring, trace.steps, trace.log);
            outcome
        };
        match &case.body {
            Body::Vector { function, vector } => {
                if self.bench.transcript {
                    result.steps = vectors::steps(function, vector);
                }
                runtime()?.block_on(vectors::judge(&self.bench.subject, function, vector))
            }
            Body::Script(script) => stage(script, result),
            Body::Recorded(recorded) => {
                stage(&|rig| scenario::play(rig, recorded, scenario::Cast::Alike), result)
            }
            Body::Generated(cast) => {
                let mut generated = scenario::generate(case, self.bench.seed);
                let mut outcome = stage(&|rig| scenario::play(rig, &generated, *cast), result);
                // Shrinking takes long, and an earlier failure is the better lead.
                if *cast == scenario::Cast::Alike
                    && !self.options.known_failures.contains(&case.id)
                    && let Err(Stop::Failed(failure)) = &mut outcome
                {
                    if !self.failed.swap(true, Relaxed) {
                        generated = scenario::shrink(generated, |smaller| {
                            let mut trial = result.clone();
                            match stage(&|rig| scenario::play(rig, smaller, *cast), &mut trial) {
                                Err(Stop::Failed(again))
                                    if again.requirement == failure.requirement =>
                                {
                                    (*failure, *result) = (again, trial);
                                    true
                                }
                                _ => false,
                            }
                        });
                    }
                    result.rerun = scenario::save(&generated, self.options)?;
                }
                outcome
            }
        }
    }

    fn profiles(&self, suite: &Suite, results: &[CaseResult]) -> BTreeMap<Profile, ProfileVerdict> {
        let verdicts: BTreeMap<&str, Verdict> =
            results.iter().map(|result| (result.id.as_str(), result.verdict)).collect();
        let verdict = |profile: Profile| {
            let applies = |case: &&Case| {
                case.binds(profile) && case.needs.iter().all(|&need| self.bench.claims(need))
            };
            let mut verdict = ProfileVerdict::Pass;
            for case in suite.cases.iter().filter(applies) {
                match verdicts.get(case.id.as_str()) {
                    Some(Verdict::Pass | Verdict::UnexpectedPass) => {}
                    Some(Verdict::Fail | Verdict::ExpectedFailure) => return ProfileVerdict::Fail,
                    Some(Verdict::Unsupported) if case.is_optional() => {}
                    _ if case.is_must() => verdict = ProfileVerdict::Incomplete,
                    _ => {}
                }
            }
            verdict
        };
        let asked = &self.options.selection.profiles;
        let judged = |p: &Profile| self.bench.claims(*p) && (asked.is_empty() || asked.contains(p));
        Profile::ALL.into_iter().filter(judged).map(|profile| (profile, verdict(profile))).collect()
    }
}

impl CaseResult {
    pub(crate) fn new(id: String, kind: Kind, requirements: Vec<String>, rerun: String) -> Self {
        Self {
            id,
            kind,
            verdict: Verdict::Pass,
            requirements,
            seconds: 0.0,
            reason: None,
            failure: None,
            rerun,
            ring: Vec::new(),
            steps: Vec::new(),
            log: Vec::new(),
        }
    }

    pub(crate) fn conclude(&mut self, outcome: Check) {
        (self.verdict, self.reason) = match outcome {
            Ok(()) => (Verdict::Pass, None),
            Err(Stop::Unsupported(reason)) => (Verdict::Unsupported, Some(reason)),
            Err(Stop::Blocked(id)) => {
                (Verdict::Skipped, Some(format!("the prerequisite {id} failed")))
            }
            Err(Stop::Error(error)) => (Verdict::AdapterError, Some(error.to_string())),
            Err(Stop::Failed(mut failure)) => {
                if failure.requirement.is_empty() {
                    failure.requirement = self.requirements.first().cloned().unwrap_or_default();
                }
                let broken = requirement::find(&failure.requirement);
                failure.text = broken.map(|found| found.text.clone()).unwrap_or_default();
                let verdict =
                    if is_should(&failure.requirement) { Verdict::Warn } else { Verdict::Fail };
                self.failure = Some(*failure);
                (verdict, None)
            }
        };
    }
}
