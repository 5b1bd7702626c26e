//! Reading what real servers send. All that is here takes a document from [`parse`].

mod activity;
mod consent;
mod html;
mod json;
mod post;
mod profile;
#[cfg(test)]
mod tests;

pub(crate) use activity::{Activity, Deed, Follow};
pub(crate) use json::{PUBLIC, is_public, parse};
pub use post::Audience;
pub(crate) use post::{Post, Tags};
pub(crate) use profile::{Profile, key_owner};
#[cfg(test)]
pub(crate) use tests::seeded;
