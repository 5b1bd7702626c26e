//! The two sides of `store` and `offer` (chapter "Placement").

mod holder;
mod sender;

pub(crate) use holder::{Holder, count_self_holder, in_doubt, owned, refuse_for};
pub(crate) use sender::{Acknowledgements, Results, store_missing};
