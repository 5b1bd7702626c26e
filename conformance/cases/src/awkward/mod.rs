//! Values at each limit, and values that differ only at their end.

mod bodies;
mod characters;
mod largest;
mod neighbours;
mod numbers;
mod twins;

pub(super) use largest::largest_batch;

use super::Cases;

pub(super) fn cases(s: &mut Cases) {
    largest::cases(s);
    twins::cases(s);
    neighbours::cases(s);
    numbers::cases(s);
    bodies::cases(s);
    characters::cases(s);
}
