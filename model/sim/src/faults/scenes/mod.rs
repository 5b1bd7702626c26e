//! The scenes in which the properties are tried. Each is for one property.

pub(super) mod clocks;
pub(super) mod forgeries;
pub(super) mod membership;
pub(super) mod padding;
pub(super) mod restores;
pub(super) mod room;
