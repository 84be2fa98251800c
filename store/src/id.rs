//! Identities. Each is a BLAKE3 hash with a type of its own.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::{fmt, str::FromStr};

macro_rules! identity {
    ($(#[$doc:meta])* $name:ident, $prefix:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub(crate) [u8; 32]);

        impl $name {
            /// The 64 hexadecimal digits, with no prefix.
            pub fn hex(&self) -> impl std::ops::Deref<Target = str> + fmt::Display + use<> {
                Hex::of(&self.0)
            }

            /// The first twelve digits, for people.
            pub fn short(&self) -> String {
                self.hex()[..12].to_owned()
            }

            /// The inverse of [`Self::hex`]. Capitals are refused, so that an id has one spelling.
            pub fn from_hex(text: &str) -> Option<Self> {
                parse(text).map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str($prefix)?;
                f.write_str(&self.hex())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let id = text.strip_prefix($prefix).and_then(Self::from_hex);
                id.ok_or_else(|| format!("expected {}64 hexadecimal digits", $prefix))
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_str(Parsed(std::marker::PhantomData))
            }
        }
    };
}

identity!(
    /// The name of a stored file or tree: what `b3sum` prints for its bytes.
    Digest,
    "blake3:"
);
identity!(
    /// The hash of everything that determines a task's outputs.
    Key,
    ""
);
identity!(
    /// The hash of a receipt's bytes.
    ReceiptId,
    ""
);
identity!(
    /// The hash of a seal's bytes.
    SealId,
    ""
);

identity!(
    /// The hash of the first line of a run's record.
    RunId,
    ""
);

impl Key {
    pub fn bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

macro_rules! hash_of_bytes {
    ($($name:ident),*) => {$(
        impl $name {
            pub fn of(bytes: &[u8]) -> Self {
                Self(*blake3::hash(bytes).as_bytes())
            }
        }
    )*};
}
hash_of_bytes!(Digest, ReceiptId, RunId, SealId);

/// Quicker to make than BLAKE3's own `to_hex`, which shows in a run that has nothing to do.
struct Hex([u8; 64]);

impl Hex {
    fn of(bytes: &[u8; 32]) -> Self {
        // With no table and no branch, this compiles to a few vector instructions.
        let digit = |nibble: u8| nibble + if nibble < 10 { b'0' } else { b'a' - 10 };
        let mut digits = [0; 64];
        for (pair, byte) in digits.as_chunks_mut().0.iter_mut().zip(bytes) {
            *pair = [digit(byte >> 4), digit(byte & 15)];
        }
        Self(digits)
    }
}

impl std::ops::Deref for Hex {
    type Target = str;

    fn deref(&self) -> &str {
        str::from_utf8(&self.0).expect("digits are ASCII")
    }
}

impl fmt::Display for Hex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

fn parse(text: &str) -> Option<[u8; 32]> {
    let digits: &[u8; 64] = text.as_bytes().try_into().ok()?;
    // Branch-free, since a run that has nothing to do is mostly this.
    let valid = digits.iter().fold(true, |all, d| all & (d.is_ascii_digit() | (b'a'..=b'f').contains(d)));
    let nibble = |digit: u8| (digit & 15) + 9 * (digit >> 6);
    valid.then(|| std::array::from_fn(|i| nibble(digits[2 * i]) << 4 | nibble(digits[2 * i + 1])))
}

/// Reads a value from its text without copying the text.
pub(crate) struct Parsed<T>(pub(crate) std::marker::PhantomData<T>);

impl<T: FromStr<Err = String>> de::Visitor<'_> for Parsed<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a hash")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_has_the_digits_that_blake3_gives_it() {
        for first in (0..=u8::MAX).step_by(32) {
            let bytes = std::array::from_fn(|place| first + place as u8);
            assert_eq!(&*Hex::of(&bytes), blake3::Hash::from(bytes).to_hex().as_str());
        }
    }
}
