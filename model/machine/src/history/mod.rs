//! A tag's history, at its holders and at a reader (chapter "History").

mod cursor;
mod holder;
mod pages;
mod reader;

pub(crate) use cursor::Cursor;
pub(crate) use holder::{on_changes, on_fetch, on_history};
pub(crate) use reader::Reader;
