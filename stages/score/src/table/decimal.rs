//! Reading decimals of up to 15 digits, as most scores are, faster than the general routine.
//!
//! The 16 bytes of a number are one `u128`, first byte lowest, so nothing branches on the number of digits.

/// 1 in each byte.
const EACH: u128 = u128::MAX / 0xff;
/// For each place, the bytes from there on. To look them up is quicker than to shift so wide a number.
const FROM: [u128; 16] = {
    let (mut masks, mut place) = ([0; 16], 0);
    while place < 16 {
        masks[place] = u128::MAX << (8 * place);
        place += 1;
    }
    masks
};

/// The last `length` bytes of `tail` as a number, if they are digits around one point, after at most a minus.
///
/// Fifteen digits and their power of ten are both exact as floats, so the quotient is correctly rounded.
#[inline]
pub fn parse(tail: &[u8; 16], length: usize) -> Option<f64> {
    const POWERS: [f64; 16] =
        [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
    if !(2..=16).contains(&length) {
        return None;
    }
    let is_negative = tail[16 - length] == b'-';
    let first = 16 - length + usize::from(is_negative);
    // Each digit becomes its value, and the bytes before the first become leading zeros.
    let values = (u128::from_le_bytes(*tail) ^ (EACH * 0x30)) & FROM[first];
    let over_nine = (values.wrapping_add(EACH * 0x76) | values) & (EACH * 0x80);
    let point = over_nine.trailing_zeros() as usize / 8;
    if point >= 15 || tail[point] != b'.' || over_nine & FROM[point + 1] != 0 {
        return None;
    }
    let digits = (values & !FROM[point]) << 8 | values & FROM[point + 1];
    let whole = eight_digits(digits as u64) * 100_000_000 + eight_digits((digits >> 64) as u64);
    let size = whole as i64 as f64 / POWERS[15 - point];
    Some(f64::from_bits(size.to_bits() | u64::from(is_negative) << 63))
}

/// The number whose digits are these bytes, with the lowest byte first.
fn eight_digits(digits: u64) -> u64 {
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    (fours & 0xffff) * 10_000 + (fours >> 32)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    fn parsed(text: &[u8]) -> Option<u64> {
        parse([b"99.9999999999-9,", text].concat().last_chunk().unwrap(), text.len()).map(f64::to_bits)
    }

    #[test]
    fn numbers_are_read_as_the_general_routine_does() {
        let mut random = ChaCha8Rng::seed_from_u64(3);
        for round in 0..100_000 {
            let mut digits = |most| -> String {
                let digit =
                    |random: &mut ChaCha8Rng| b"00009991234567890"[random.random_range(0..17)] as char;
                (0..random.random_range(1..=most)).map(|_| digit(&mut random)).collect()
            };
            let text = format!("{}{}.{}", ["", "-"][round % 2], digits(8), digits(11));
            let value: f64 = text.parse().unwrap();
            assert_eq!(parsed(text.as_bytes()), (text.len() <= 16).then_some(value.to_bits()), "{text}");
        }
    }

    #[test]
    fn no_other_byte_passes_for_a_digit_or_a_point() {
        for (at, byte) in (0..7).flat_map(|at| (0..=u8::MAX).map(move |byte| (at, byte))) {
            let mut text = *b"-19.095";
            text[at] = byte;
            let general = str::from_utf8(&text).ok().and_then(|text| text.parse().ok()).map(f64::to_bits);
            assert!(parsed(&text).is_none_or(|bits| Some(bits) == general), "{}", text.escape_ascii());
        }
    }
}
