//! OpenSSH's allowed_signers file, as ssh-keygen(1) describes it.

use super::signature::NAMESPACE;
use crate::platform::clock::{Calendar, Zone};
use crate::{Error, Result};
use ssh_key::PublicKey;
use std::path::Path;
use std::time::SystemTime;

pub(super) struct Signer {
    pub principals: String,
    pub key: PublicKey,
}

/// Those who may sign seals now. Any malformed line is an error, whoever it names.
pub(super) fn allowed(path: &Path, text: &str) -> Result<Vec<Signer>> {
    let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs());
    let mut allowed = Vec::new();
    for (index, line) in text.lines().map(str::trim).enumerate() {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let (signer, options) = parse_line(line).map_err(|why| {
            Error::usage(format!("{}:{}: {why}", path.display(), index + 1))
                .hint("a line is `NAME [OPTIONS] KEYTYPE KEY`; see ALLOWED SIGNERS in `man ssh-keygen`")
        })?;
        if options.allow(now) {
            allowed.push(signer);
        }
    }
    Ok(allowed)
}

fn parse_line(line: &str) -> Result<(Signer, Options), String> {
    let words: Vec<&str> = split(line, char::is_whitespace).filter(|word| !word.is_empty()).collect();
    let key_at = |at: usize| PublicKey::from_openssh(&words.get(at..at + 2)?.join(" ")).ok();
    let (options, key) = match (key_at(1), key_at(2)) {
        (Some(key), _) => (Options::default(), key),
        (None, Some(key)) => (Options::parse(words[1])?, key),
        (None, None) => return Err("this is not a signer".to_owned()),
    };
    Ok((Signer { principals: words[0].to_owned(), key }, options))
}

/// Splits outside double quotes.
fn split(text: &str, is_separator: impl Fn(char) -> bool) -> impl Iterator<Item = &str> {
    let mut quoted = false;
    text.split(move |c: char| {
        quoted ^= c == '"';
        !quoted && is_separator(c)
    })
}

#[derive(Default)]
struct Options {
    is_authority: bool,
    namespaces: Option<String>,
    /// In seconds since 1970.
    valid_after: Option<u64>,
    valid_before: Option<u64>,
}

impl Options {
    fn parse(text: &str) -> Result<Self, String> {
        let mut options = Self::default();
        for option in split(text, |c| c == ',') {
            if option.eq_ignore_ascii_case("cert-authority") {
                options.is_authority = true;
                continue;
            }
            let (name, quoted) = option.split_once('=').unwrap_or((option, ""));
            let value = unquote(quoted).ok_or_else(|| format!("`{name}` needs a value in double quotes"));
            let is_repeated = match name.to_lowercase().as_str() {
                "namespaces" => options.namespaces.replace(value?.to_owned()).is_some(),
                "valid-after" => options.valid_after.replace(time(value?)?).is_some(),
                "valid-before" => options.valid_before.replace(time(value?)?).is_some(),
                _ => return Err(format!("unknown option `{option}`")),
            };
            if is_repeated {
                return Err(format!("`{name}` is given twice"));
            }
        }
        match (options.valid_after, options.valid_before) {
            (Some(after), Some(before)) if before <= after => {
                Err("`valid-before` must be later than `valid-after`".to_owned())
            }
            _ => Ok(options),
        }
    }

    fn allow(&self, now: u64) -> bool {
        // An authority vouches for certificates, and is not itself a signer.
        !self.is_authority
            && self.namespaces.as_deref().is_none_or(admits_seals)
            && self.valid_after.is_none_or(|after| after <= now)
            && self.valid_before.is_none_or(|before| now <= before)
    }
}

fn unquote(quoted: &str) -> Option<&str> {
    quoted.strip_prefix('"')?.strip_suffix('"').filter(|inside| !inside.contains('"'))
}

/// In OpenSSH's patterns only `*` and `?` are special, and one that starts with `!` overrules the others.
fn admits_seals(patterns: &str) -> bool {
    let matches = |pattern: &str| {
        let glob = globset::escape(pattern).replace("[*]", "*").replace("[?]", "?");
        let glob = globset::GlobBuilder::new(&glob).backslash_escape(false).build();
        !pattern.contains('/') && glob.is_ok_and(|glob| glob.compile_matcher().is_match(NAMESPACE))
    };
    let mut denials = patterns.split(',').filter_map(|pattern| pattern.strip_prefix('!'));
    patterns.split(',').any(matches) && !denials.any(matches)
}

fn time(text: &str) -> Result<u64, String> {
    let wrong = || format!("`{text}` is not a time: write YYYYMMDD or YYYYMMDDHHMM[SS], and then Z for UTC");
    let upper = text.to_ascii_uppercase();
    let (digits, zone) = match upper.strip_suffix('Z').or(upper.strip_suffix("UTC")) {
        Some(digits) => (digits, Zone::Utc),
        None => (upper.as_str(), Zone::Local),
    };
    if !matches!(digits.len(), 8 | 12 | 14) || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(wrong());
    }
    let field = |at: usize, length: usize| digits.get(at..at + length).and_then(|field| field.parse().ok());
    let pair = |at: usize| field(at, 2).unwrap_or(0);
    let year = field(0, 4).ok_or_else(wrong)?;
    let calendar =
        Calendar { year, month: pair(4), day: pair(6), hour: pair(8), minute: pair(10), second: pair(12) };
    calendar.seconds(zone).ok_or_else(wrong)
}
