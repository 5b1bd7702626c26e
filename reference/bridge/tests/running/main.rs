//! A running bridge, between stand-ins for Fediverse servers and for a node.

mod backup;
mod consent;
mod crashes;
mod following;
mod inbox;
mod limits;
mod outward;
mod publishing;
mod rig;
mod servers;
mod upgrade;
