//! What a case does, in words: its steps, and between them the checks that have passed.
//!
//! A check is a free function that knows no rig. A case has a thread to itself, so the story is
//! kept there.

use std::cell::RefCell;
use std::rc::Rc;

/// The steps of a case, oldest first.
pub type Steps = Rc<RefCell<Vec<String>>>;

struct Story {
    steps: Steps,
    /// Each with the number of steps before it.
    checks: Vec<(usize, String)>,
}

thread_local! {
    static STORY: RefCell<Option<Story>> = const { RefCell::new(None) };
}

pub fn begin(steps: &Steps) {
    STORY.set(Some(Story { steps: Rc::clone(steps), checks: Vec::new() }));
}

/// Notes a check that has passed, if a story is being told.
pub fn checked(what: impl FnOnce() -> String) {
    STORY.with_borrow_mut(|story| {
        let Some(Story { steps, checks }) = story else { return };
        let check = format!("check: {}", what());
        // What is checked in every round is told once, after the last.
        checks.pop_if(|(before, last)| *last == check && steps.borrow().len() <= *before + 1);
        checks.push((steps.borrow().len(), check));
    });
}

pub fn end() -> Vec<String> {
    let Some(Story { steps, checks }) = STORY.take() else { return Vec::new() };
    let mut lines = steps.borrow().clone();
    for (before, check) in checks.into_iter().rev() {
        lines.insert(before.min(lines.len()), check);
    }
    lines
}
