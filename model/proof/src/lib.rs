//! Proofs of the ring and of hand-over, for any number of hosts.
//!
//! Each [`Proof`] is three files of SMT-LIB: the steps of one host, the system of all hosts, and an
//! invariant. [`prove`] has a [`Solver`] decide that the steps keep the invariant. A [`Definition`]
//! evaluates the same steps on what a real host did, which ties the proof to the code.

mod catalogue;
mod counterexample;
mod evaluate;
mod obligations;
mod solver;
mod syntax;
mod theory;

pub use catalogue::{HAND_OVER, PROOFS, Proof, RING, Variant};
pub use evaluate::{Definition, Situation};
pub use obligations::{Outcome, Verdict, prove};
pub use solver::{Error, Solver};
