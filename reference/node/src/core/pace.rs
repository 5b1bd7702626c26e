//! Which messages make a batch, and how long a busy node pauses between batches.

use std::sync::mpsc::Receiver;
use std::thread;
use std::time::{Duration, Instant};

use tagring_spec::Ring;
use tagring_spec::local::Call;
use tagring_spec::message::{Request, Store};

use super::driver::{Driver, Message, Queued};
use crate::Error;

/// How many steps share one commit.
const BATCH: usize = 256;
/// From this many inputs at once, the thread pauses after a commit, so that more share the next one
/// and its requests. Otherwise small batches would take up all of a busy node's time. A batch with
/// `BATCH` inputs or records is not small.
const BUSY: usize = 3;
/// The pause is this many times as long as the batch took, but both together take at most `MAX_CYCLE`.
const PAUSE_FACTOR: u32 = 8;
const MAX_CYCLE: Duration = Duration::from_millis(48);
/// A busy node takes patient messages in one of this many cycles, since they write the most pages.
const PATIENCE: u32 = 3;
/// An application that has been given many events may be behind. The pause waits this long for its next call.
const NEXT_PAGE: Duration = Duration::from_millis(5);

/// When a busy node takes a message.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Haste {
    /// During the pause. It is on a post's way to the application, and a commit for it has few pages.
    AtOnce,
    EndsPause,
    /// After the pause.
    Usual,
    /// After up to `PATIENCE` pauses. A relay delivers a post without waiting for the holders.
    Patient,
}

impl Message {
    fn items(&self) -> usize {
        match self {
            Self::Request(_, request, _) => request.message.items().max(1),
            _ => 1,
        }
    }

    pub(super) fn haste(&self) -> Haste {
        match self {
            Self::Call(Call::Events(_), _) => Haste::AtOnce,
            // An application makes many of these side by side, but waits for each other call.
            Self::Call(Call::Publish(_) | Call::Retract(_), _) => Haste::Usual,
            Self::Call(..) => Haste::EndsPause,
            Self::Request(_, request, _) => match request.message {
                Request::Deliver(_) => Haste::AtOnce,
                Request::Store(Store { ring: Ring::Storage, .. }) | Request::Compare(_) => {
                    Haste::Patient
                }
                _ => Haste::Usual,
            },
            _ => Haste::Usual,
        }
    }
}

impl Driver {
    pub(super) fn run(mut self, inbox: Receiver<Queued>) -> Result<(), Error> {
        // Patient messages wait for this many more pauses.
        let (mut batch, mut patience) = (Vec::new(), 0);
        loop {
            if batch.is_empty() {
                batch.extend(inbox.recv());
            }
            fill(&mut batch, &inbox);
            if batch.is_empty() || batch.iter().any(|queued| matches!(queued.0, Message::Halt)) {
                return Ok(());
            }
            let mut later: Vec<_> =
                batch.extract_if(.., |it| it.0.haste() == Haste::Patient).collect();
            if patience == 0 || batch.is_empty() || !is_small(&later) {
                batch.append(&mut later);
                patience = PATIENCE;
            }
            let (began, count) = (Instant::now(), batch.len());
            let is_busy = count >= BUSY && is_small(&batch);
            let is_behind = self.take_steps(batch)?;
            let (took, mut pause) = (began.elapsed(), Duration::ZERO);
            if is_busy {
                pause = (PAUSE_FACTOR * took).min(self.cycle().saturating_sub(took));
            }
            patience = if is_busy { patience - 1 } else { 0 };
            batch = self.pause(&inbox, later, pause, is_behind && count > 1)?;
        }
    }

    /// Adds to the next batch for this long, and meanwhile takes what is to be taken at once.
    fn pause(
        &mut self,
        inbox: &Receiver<Queued>,
        mut batch: Vec<Queued>,
        time: Duration,
        mut is_behind: bool,
    ) -> Result<Vec<Queued>, Error> {
        let began = Instant::now();
        let mut end = began + time;
        loop {
            if std::mem::take(&mut is_behind) {
                end = end.max(Instant::now() + NEXT_PAGE).min(began + self.cycle());
            }
            fill(&mut batch, inbox);
            let left = end.saturating_duration_since(Instant::now());
            if left.is_zero()
                || batch.len() >= BATCH
                || batch.iter().any(|it| it.0.haste() == Haste::EndsPause)
            {
                return Ok(batch);
            }
            let at_once: Vec<_> =
                batch.extract_if(.., |it| it.0.haste() == Haste::AtOnce).collect();
            if at_once.is_empty() {
                // Waiting on the channel would wake the thread for each message.
                thread::park_timeout(left);
            } else {
                is_behind = self.take_steps(at_once)?;
            }
        }
    }

    /// No request is to time out because of the pauses.
    fn cycle(&self) -> Duration {
        let timeout = Duration::from_millis(self.machine.config().parameters.timeout_ms);
        MAX_CYCLE.min(timeout / (4 * PATIENCE))
    }
}

fn fill(batch: &mut Vec<Queued>, inbox: &Receiver<Queued>) {
    batch.extend(inbox.try_iter().take(BATCH.saturating_sub(batch.len())));
}

fn is_small(batch: &[Queued]) -> bool {
    batch.iter().map(|queued| queued.0.items()).sum::<usize>() < BATCH
}
