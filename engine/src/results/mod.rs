//! Every result of a project as a row, with the values and curves in its outputs.

mod curves;
mod dossier;
mod events;
mod gather;
mod held;
mod index;
mod json_lines;
mod lines;
mod outputs;
mod overlay;
mod plot;
mod pool;
mod query;
mod row;
mod separated;
mod sheet;
mod thin;
mod trials;
mod unlisted;
mod varying;
mod whole;

pub use curves::{Cell, Column, CurveFile, Curves};
pub use dossier::{Dossier, OutputFile, Relative};
pub(crate) use events::is_event_file;
pub(crate) use held::Held;
pub(crate) use index::{folder as index_folder, small_values};
pub(crate) use outputs::{Shelf, readable_path, views};
pub use overlay::{Logged, Overlay};
pub use query::{Query, Results};
pub use row::{Row, RowOutput, RowStatus};
pub use sheet::{Datum, Heading, Role, Sheet};
pub(crate) use trials::search_charts;
pub(crate) use whole::read_whole;
