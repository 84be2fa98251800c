//! Content-addressed files, trees and receipts. It knows nothing of stages.
//!
//! Plain write-once files are the truth: a file gets its name only once it is durable, and a
//! receipt only once all that it names is. `docs/store.md` gives the format.

mod cache;
mod checkout;
mod commit;
mod dates;
mod error;
mod file_system;
mod forest;
mod hash;
mod history;
mod holdouts;
mod id;
mod intake;
mod journal;
mod key;
mod latest;
mod layout;
mod ledger;
mod loans;
mod locks;
mod objects;
mod pins;
mod platform;
mod receipt;
mod records;
mod remote;
mod remove;
mod requirements;
mod resume;
mod runs;
mod scan;
mod sharing;
mod shortcut;
mod sweep;
mod temporary;
mod tree;

pub use cache::{Stat, StatCache};
pub use checkout::{Placement, SMALL};
pub use commit::sync_folder;
pub use dates::{STORED_TIME, written_time};
pub use error::{AtPath, Error, Result};
pub use file_system::revalidate;
pub use hash::hash_file;
pub use history::{Growing, Kept};
pub use id::{Digest, Key, ReceiptId, RunId, SealId};
pub use journal::Journal;
pub use key::Part;
pub use latest::{Latest, Unsealed};
pub use layout::{Access, Store};
pub use ledger::{Act, FrozenClaim, Ledger, Line, Subject};
pub use platform::sync_file;
pub use receipt::{Outcome, Packages, Receipt};
pub use remote::{Meter, Remote, Shipment};
pub use remove::remove;
pub use runs::{PipelineId, Run};
pub use scan::{Everything, Found, Guide, Scanned};
pub use sharing::{clear, create_shared, share};
pub use shortcut::Shortcut;
pub use sweep::Tally;
pub use temporary::{temporary_file, temporary_folder, with_temporaries};
pub use tree::{Entry, Kind, Node, Tree};
