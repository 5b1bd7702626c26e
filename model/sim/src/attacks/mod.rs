//! What hostile members achieve.

pub mod capture;
mod gang;
pub mod liars;
mod lies;
mod variants;

pub use gang::Gang;
pub use lies::Strategy;
pub use variants::Variant;
