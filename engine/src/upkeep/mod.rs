//! Looking after a store: `pipe gc`, `du`, `pin` and `fsck`.

mod fsck;
mod gc;
mod live;
mod shares;
mod usage;

pub use fsck::Inspection;
pub use gc::{Collect, Collected};
pub use shares::Share;
pub use usage::Usage;
