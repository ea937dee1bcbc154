//! Numbers as files spell them.

use super::cell;

/// The character between a number's whole part and its fraction. The other one groups thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

/// The finite number that the cell spells, if any.
pub(super) fn parse(text: &str, mark: DecimalMark) -> Option<f64> {
    let plain = match mark {
        DecimalMark::Point => fast_float2::parse(text).ok(),
        DecimalMark::Comma => with_decimal_comma(text),
    };
    plain.or_else(|| formatted_number(text, mark)).filter(|value: &f64| value.is_finite())
}

/// A faster [`parse`] for most cells of most files: a sign, and up to 15 digits and marks. The cell
/// is the first `len` of `bytes`, which should go on for 16 more.
///
/// It treats all digits at once, as the bytes of one integer. So it does not branch on the sign,
/// the length or the mark's place, none of which a processor can predict.
#[inline(always)]
pub(super) fn short_decimal(bytes: &[u8], len: usize, mark: DecimalMark) -> Option<f64> {
    const POWERS: [f64; 16] =
        [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
    let each = |byte: u8| u128::from_le_bytes([byte; 16]);
    let sign = usize::from(*bytes.first()? == b'-');
    let len = len.checked_sub(sign).filter(|len| (1..16).contains(len))?;
    // Digits become their values, and the last one lands in the highest byte.
    let text = (u128::from_le_bytes(*bytes[sign..].first_chunk()?) ^ each(b'0')) << (128 - 8 * len);

    // A one in each byte above 9. There may be one such byte, which must be the mark.
    let others = ((text.wrapping_add(each(0x80 - 10)) | text) & each(0x80)) >> 7;
    let (before, at_mark) = (others.saturating_sub(1), (others << 8).wrapping_sub(others));
    let marks = if mark == DecimalMark::Point { each(b'.' ^ b'0') } else { each(b',' ^ b'0') };
    if (others & before) | ((text ^ marks) & at_mark) != 0 || len == usize::from(others != 0) {
        return None;
    }
    let digits = (text & before) << 8 | text & !(before | at_mark);
    let whole = eight_digits(digits as u64) * 100_000_000 + eight_digits((digits >> 64) as u64);
    // The digits and the power of ten are both exact, so one division rounds correctly.
    let size = whole as f64 / POWERS[others.leading_zeros() as usize / 8 % 16];
    Some(f64::from_bits(size.to_bits() | (sign as u64) << 63))
}

/// The number whose digits are these bytes, lowest byte first. Neighbours merge three times.
#[inline]
fn eight_digits(bytes: u64) -> i64 {
    let twos = (bytes * 10 + (bytes >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (twos * 100 + (twos >> 16)) & 0x0000_ffff_0000_ffff;
    ((fours * 10_000 + (fours >> 32)) & 0xffff_ffff) as i64
}

/// Swaps commas and points on the stack, which is as far as most numbers need to go.
fn with_decimal_comma(text: &str) -> Option<f64> {
    let mut buffer = [0; 64];
    let swapped = buffer.get_mut(..text.len())?;
    for (place, byte) in swapped.iter_mut().zip(text.bytes()) {
        *place = match byte {
            b',' => b'.',
            b'.' => b',',
            other => other,
        };
    }
    fast_float2::parse(swapped).ok()
}

/// Numbers as spreadsheets display them: `1,234.5`, `$12`, `7.5%`, `−3`, `(3)` and `3-`.
#[cold]
fn formatted_number(text: &str, mark: DecimalMark) -> Option<f64> {
    if !text.chars().any(char::is_numeric) {
        return None;
    }
    let text = cell::tidy(text).replace(['−', '–'], "-");
    let bare = |text| str::trim_matches(text, ['$', '€', '£', '¥', '₹', ' ']);
    let text = bare(&text);
    let negated = text
        .strip_circumfix('(', ')')
        .or_else(|| text.strip_prefix('-'))
        .or_else(|| text.strip_suffix('-'));
    let text = bare(negated.unwrap_or(text));
    let percentage = text.strip_suffix('%').map(str::trim_end);
    let text = percentage.unwrap_or(text);

    let (decimal, thousands) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    let (whole, fraction) = text.split_once(decimal).unwrap_or((text, ""));
    let groups: Vec<&str> = whole.split([thousands, ' ', '\'', '’']).collect();
    let well_grouped = match groups[..] {
        // Indian numbers have inner groups of two.
        [first, ref inner @ .., last] => {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && inner.iter().all(|group| (2..=3).contains(&group.len()))
                && last.len() == 3
        }
        _ => true,
    };
    let sign = if negated.is_some() { "-" } else { "+" };
    let exponent = if percentage.is_some() { "e-2" } else { "" };
    format!("{sign}{}.{fraction}{exponent}", groups.concat()).parse().ok().filter(|_| well_grouped)
}

/// What a cell reveals about the file's decimal mark.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Clue {
    Shows(DecimalMark),
    /// `1.234` or `1,234`, which is a different number under each mark.
    Ambiguous,
}

pub(super) fn decimal_clue(text: &str) -> Option<Clue> {
    if !text.bytes().any(|byte| byte == b'.' || byte == b',') {
        return None;
    }
    match (parse(text, DecimalMark::Point), parse(text, DecimalMark::Comma)) {
        (Some(_), None) => Some(Clue::Shows(DecimalMark::Point)),
        (None, Some(_)) => Some(Clue::Shows(DecimalMark::Comma)),
        (Some(_), Some(_)) => Some(Clue::Ambiguous),
        (None, None) => None,
    }
}
