//! The values that a gate read, as people are shown them.

use crate::GateReport;
use itertools::Itertools;

impl GateReport {
    /// Each path with its value as JSON, cut to about `width` characters. A number is never rounded or cut,
    /// since 0.8999999 shown as 0.9 would contradict its verdict.
    pub fn readings(&self, width: usize) -> impl Iterator<Item = (&str, String)> {
        self.values.iter().map(move |(path, value)| (path.as_str(), abridged(value, width)))
    }
}

fn abridged(value: &serde_json::Value, width: usize) -> String {
    let whole = match value.as_array() {
        Some(items) => format!("[{}]", items.iter().take(width).format(", ")),
        None => value.to_string(),
    };
    let Some((limit, _)) = whole.char_indices().nth(width) else { return whole };
    let rest_of_number = whole[limit..].bytes().take(24).take_while(|byte| b"0123456789.e+-".contains(byte));
    let end = limit + rest_of_number.count();
    if end == whole.len() { whole } else { format!("{}…", &whole[..end]) }
}
