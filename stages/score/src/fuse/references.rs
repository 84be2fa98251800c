//! Reading the end of constants.json, which may hold millions of numbers, faster than a JSON parser.

use crate::table::decimal;
use indexmap::IndexMap;

const START: &str = r#","references":{"#;

/// Takes the references out of constants, and gives the JSON that is left. `None` unless they are laid out just as
/// they are written: last, and with no spaces.
pub fn take(text: &str) -> Option<(String, IndexMap<String, Vec<f64>>)> {
    let (head, mut rest) = text.split_once(START)?;
    let mut references = IndexMap::new();
    loop {
        let mut names = serde_json::Deserializer::from_str(rest).into_iter();
        let name: String = names.next()?.ok()?;
        let (list, after) = rest[names.byte_offset()..].strip_prefix(":[")?.split_once(']')?;
        references.insert(name, numbers(list.as_bytes())?);
        if after == "}}\n" {
            return Some((format!("{head}{START}}}}}"), references));
        }
        rest = after.strip_prefix(',')?;
    }
}

fn numbers(list: &[u8]) -> Option<Vec<f64>> {
    let mut numbers = Vec::with_capacity(memchr::memchr_iter(b',', list).count() + 1);
    let mut start = 0;
    for end in memchr::memchr_iter(b',', list).chain([list.len()]) {
        let text = &list[start..end];
        // JSON has a digit before the point, and no zero before another digit.
        let is_json = matches!(text.strip_prefix(b"-").unwrap_or(text), [b'1'..=b'9', ..] | [b'0', b'.', ..]);
        let short = list[..end].last_chunk().and_then(|tail| decimal::parse(tail, text.len()));
        numbers.push(short.filter(|_| is_json).or_else(|| serde_json::from_slice(text).ok())?);
        start = end + 1;
    }
    Some(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_read_or_refused_as_json_would_have_it() {
        let texts = "0.5 -0.0 -12.25 3 -0 1e-7 0.30000000000000004 01.5 -01.5 .5 -.5 5. +1.5 1e999 NaN null [1.0] 1.0, -";
        for number in texts.split(' ') {
            let lists = format!(r#""a]\"":[-1.00000000000000001,{number}],"b":[2.0]"#);
            let expected: Option<IndexMap<String, Vec<f64>>> =
                serde_json::from_str(&format!("{{{lists}}}")).ok();
            let expected = expected.map(|references| (r#"{"a":1,"references":{}}"#, references));
            let found = take(&format!("{{\"a\":1{START}{lists}}}}}\n"));
            assert_eq!(format!("{found:?}"), format!("{expected:?}"), "{number}");
        }
    }
}
