//! The two sides of `store` and `offer` (chapter "Placement").

mod holder;
mod sender;
mod shelter;

pub(crate) use holder::{View, Write, refuse_for};
pub(crate) use sender::{Acknowledgements, Results};
