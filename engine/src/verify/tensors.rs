//! Comparing npy and safetensors files number by number.

use super::compare::Tally;
use crate::language::Value;
use half::{bf16, f16};
use safetensors::{Dtype, SafeTensors};

#[derive(Clone, Copy)]
enum Kind {
    Signed,
    Unsigned,
    Float,
    BrainFloat,
}

/// How a tensor's numbers are stored.
#[derive(Clone, Copy)]
struct Element {
    kind: Kind,
    bytes: usize,
    big_endian: bool,
}

impl Element {
    /// From NumPy's description, such as `<f4`.
    fn of_numpy(description: &str) -> Option<Self> {
        let bytes = description.get(2..)?.parse().ok()?;
        let kind = match (description.get(1..2)?, bytes) {
            ("f", 2 | 4 | 8) => Kind::Float,
            ("i", 1 | 2 | 4 | 8) => Kind::Signed,
            ("u", 1 | 2 | 4 | 8) => Kind::Unsigned,
            _ => return None,
        };
        Some(Self { kind, bytes, big_endian: description.starts_with('>') })
    }

    fn of_safetensors(dtype: Dtype) -> Option<Self> {
        let kind = match dtype {
            Dtype::BF16 => Kind::BrainFloat,
            Dtype::F16 | Dtype::F32 | Dtype::F64 => Kind::Float,
            Dtype::I8 | Dtype::I16 | Dtype::I32 | Dtype::I64 => Kind::Signed,
            Dtype::U8 | Dtype::U16 | Dtype::U32 | Dtype::U64 => Kind::Unsigned,
            _ => return None,
        };
        Some(Self { kind, bytes: dtype.bitsize() / 8, big_endian: false })
    }

    fn read(self, bytes: &[u8]) -> Value {
        let shift = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        let bits =
            if self.big_endian { bytes.iter().fold(0, shift) } else { bytes.iter().rev().fold(0, shift) };
        let unused = 64 - 8 * self.bytes;
        match (self.kind, self.bytes) {
            (Kind::Unsigned, _) => Value::Int(bits.into()),
            // Shifting back spreads the sign.
            (Kind::Signed, _) => Value::Int(((bits << unused) as i64 >> unused).into()),
            (Kind::BrainFloat, _) => Value::Float(bf16::from_bits(bits as u16).to_f64()),
            (Kind::Float, 2) => Value::Float(f16::from_bits(bits as u16).to_f64()),
            (Kind::Float, 4) => Value::Float(f32::from_bits(bits as u32).into()),
            (Kind::Float, _) => Value::Float(f64::from_bits(bits)),
        }
    }
}

/// With no `element`, the bytes must be the same.
fn elements(tally: &mut Tally, name: &str, element: Option<Element>, sealed: &[u8], now: &[u8]) {
    let Some(element) = element.filter(|_| sealed.len() == now.len()) else {
        if sealed != now {
            tally.unlike(|| format!("{name}: the bytes differ"));
        }
        return;
    };
    for (index, (a, b)) in sealed.chunks(element.bytes).zip(now.chunks(element.bytes)).enumerate() {
        if a != b {
            tally.scalars(&element.read(a), &element.read(b), || format!("{name}[{index}]"));
        }
    }
}

#[derive(PartialEq)]
struct Layout {
    description: String,
    shape: Vec<u64>,
    order: npyz::Order,
}

impl Layout {
    /// Takes an npy file's header off `bytes`.
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let header = npyz::NpyHeader::from_reader(bytes).ok()?;
        let description = header.dtype().descr().replace('\'', "");
        Some(Self { description, shape: header.shape().to_vec(), order: header.order() })
    }
}

pub(super) fn npy(tally: &mut Tally, mut sealed: &[u8], mut now: &[u8]) -> Option<()> {
    let (a, b) = (Layout::take(&mut sealed)?, Layout::take(&mut now)?);
    if a == b {
        elements(tally, "", Element::of_numpy(&a.description), sealed, now);
    } else {
        tally.unlike(|| format!("{} {:?} → {} {:?}", a.description, a.shape, b.description, b.shape));
    }
    Some(())
}

pub(super) fn safetensors(tally: &mut Tally, sealed: &[u8], now: &[u8]) -> Option<()> {
    let metadata = |bytes| {
        let pairs = SafeTensors::read_metadata(bytes).ok()?.1.metadata().clone().unwrap_or_default();
        Some(
            pairs
                .into_iter()
                .filter(|(key, _)| !tally.ignores(key))
                .collect::<std::collections::BTreeMap<_, _>>(),
        )
    };
    if metadata(sealed)? != metadata(now)? {
        tally.unlike(|| "the metadata differs".to_owned());
    }
    let (sealed, now) = (SafeTensors::deserialize(sealed).ok()?, SafeTensors::deserialize(now).ok()?);
    for name in sealed.names().into_iter().chain(now.names()).collect::<std::collections::BTreeSet<_>>() {
        match (sealed.tensor(name), now.tensor(name)) {
            _ if tally.ignores(name) => {}
            (Ok(a), Ok(b)) if (a.dtype(), a.shape()) == (b.dtype(), b.shape()) => {
                elements(tally, name, Element::of_safetensors(a.dtype()), a.data(), b.data());
            }
            _ => tally.unlike(|| format!("{name} is in only one, or has another type or shape")),
        }
    }
    Some(())
}
