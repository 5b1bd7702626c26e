//! Tags that are cut into shards (chapter "Splitting").

mod attention;
mod exchange;
mod levels;
mod reading;
mod receiver;

pub(crate) use attention::Attention;
pub(crate) use exchange::Exchanges;
pub(crate) use levels::{Claims, Placed, learn, place};
pub(crate) use reading::Reach;
pub(crate) use receiver::Receiving;
