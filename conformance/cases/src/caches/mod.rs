//! A warm cache answers for nothing that differs in one field.
//!
//! No case moves the clock between the two questions, so no cache has had the time to go cold.

mod answers;
mod decisions;
mod pages;
mod records;
mod senders;
mod texts;

use super::Cases;

pub(super) fn cases(s: &mut Cases) {
    records::cases(s);
    senders::cases(s);
    answers::cases(s);
    decisions::cases(s);
    pages::cases(s);
    texts::cases(s);
}
