//! What the text of one cell means. Cells arrive here without surrounding spaces.

use std::hint::select_unpredictable;

use unicode_normalization::UnicodeNormalization;

/// The character between a number's whole part and its fraction. The other one groups thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

/// A cell as a numeric column sees it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cell {
    Number(f64),
    Missing,
    Word,
}

impl Cell {
    #[inline]
    pub fn read(text: &str, mark: DecimalMark) -> Self {
        // Among words these are real labels: a sign, or "none" beside "some".
        const NO_NUMBER: [&str; 7] = ["none", "missing", "-", "--", "–", "—", "."];
        match number(text, mark) {
            Some(value) => Self::Number(value),
            None if is_missing(text) || is_one_of(text, &NO_NUMBER) => Self::Missing,
            None => Self::Word,
        }
    }
}

/// Whether the cell says "no value" in a column of any kind.
pub(super) fn is_missing(text: &str) -> bool {
    is_one_of(text, &["", "na", "n/a", "nan", "null", "?", "#n/a", "<na>", "\\n"])
}

pub(super) fn is_one_of(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// The finite number that the cell spells, if any.
#[inline]
pub(super) fn number(text: &str, mark: DecimalMark) -> Option<f64> {
    short_decimal(text, mark).or_else(|| any_number(text, mark))
}

/// A sign, a mark and up to 15 digits: most cells of most files. The digits and the power of ten
/// are both exact, so one division rounds correctly. Unlike a general parser, this does not branch
/// on the sign or on the mark's place, which a processor cannot predict.
#[inline]
fn short_decimal(text: &str, mark: DecimalMark) -> Option<f64> {
    const POWERS: [f64; 16] =
        [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
    let mark = if mark == DecimalMark::Point { b'.' } else { b',' };
    let negative = *text.as_bytes().first()? == b'-';
    let bytes = &text.as_bytes()[usize::from(negative)..];
    if bytes.len() >= POWERS.len() {
        return None;
    }
    let (mut whole, mut digits, mut marks, mut decimals) = (0_i64, 0, 0, 0);
    for &byte in bytes {
        let is_digit = byte.is_ascii_digit();
        whole = select_unpredictable(is_digit, whole * 10 + i64::from(byte & 15), whole);
        digits += usize::from(is_digit);
        decimals += marks;
        marks += usize::from(byte == mark);
    }
    (digits > 0 && marks <= 1 && digits + marks == bytes.len()).then(|| {
        f64::from_bits((whole as f64 / POWERS[decimals]).to_bits() | u64::from(negative) << 63)
    })
}

fn any_number(text: &str, mark: DecimalMark) -> Option<f64> {
    let plain = match mark {
        DecimalMark::Point => fast_float2::parse(text).ok(),
        DecimalMark::Comma => with_decimal_comma(text),
    };
    plain.or_else(|| formatted_number(text, mark)).filter(|value: &f64| value.is_finite())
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
    let text = tidy(text).replace(['−', '–'], "-");
    let bare = |text| str::trim_matches(text, ['$', '€', '£', '¥', '₹', ' ']);
    let text = bare(&text);
    let negated = (text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')))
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
    match (number(text, DecimalMark::Point), number(text, DecimalMark::Comma)) {
        (Some(_), None) => Some(Clue::Shows(DecimalMark::Point)),
        (None, Some(_)) => Some(Clue::Shows(DecimalMark::Comma)),
        (Some(_), Some(_)) => Some(Clue::Ambiguous),
        (None, None) => None,
    }
}

/// The text without the differences that a reader cannot see: of Unicode form, of spacing, and of
/// invisible characters.
fn tidy(text: &str) -> String {
    let visible =
        |c: &char| c.is_whitespace() || !(c.is_control() || matches!(c, '\u{200b}' | '\u{feff}'));
    let text: String = text.nfkc().filter(visible).collect();
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The form in which two names or labels count as the same.
pub(super) fn folded(text: &str) -> String {
    let text = tidy(text);
    let unquoted = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
    let mut text = unquoted.unwrap_or(&text).to_lowercase();
    if text.len() > 1 && text.ends_with('.') {
        text.pop();
    }
    text
}

/// Like [`folded`], with an underscore as a space: `Body Mass` is the column `body_mass`.
pub(super) fn name_key(name: &str) -> String {
    folded(&name.replace('_', " "))
}

/// The unit of a cell such as `35.9 mm`.
pub(super) fn unit(text: &str, mark: DecimalMark) -> Option<&str> {
    let (amount, unit) = text.split_at(text.find(|c: char| c.is_alphabetic() || c == '°')?);
    let is_unit = unit.chars().count() <= 6 && !unit.contains(|c: char| c.is_ascii_digit());
    number(amount.trim_end(), mark).filter(|_| is_unit).map(|_| unit)
}

/// Like [`folded`], and the same for all spellings of a number.
pub(super) fn label_key(text: &str, mark: DecimalMark) -> String {
    // Adding zero turns -0 into 0.
    number(text, mark).map_or_else(|| folded(text), |value| (value + 0.0).to_string())
}

/// Whether the cell is a date, a month or quarter of some year, or a time of day.
pub(super) fn is_date(text: &str) -> bool {
    const MONTHS: &str = "january february march april may june july august september october \
                          november december";
    let text = text.to_ascii_lowercase();
    // Digits become 9, and runs of one or two become a single 9: `2024-1-31` is `9999-9-9`.
    let mut pattern = String::new();
    for run in text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()) {
        match run {
            [b'0'..=b'9'] | [_, _] => pattern.push('9'),
            [b'/' | b'.'] => pattern.push('-'),
            [other] => pattern.push(char::from(*other)),
            _ => pattern.push_str(&"9".repeat(run.len())),
        }
    }
    let day = pattern.split([' ', 't']).next().unwrap_or_default();
    let is_month = |word: &str| word.len() >= 3 && MONTHS.split(' ').any(|m| m.starts_with(word));
    let words = || text.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    ["9999-9-9", "9-9-9999", "9-9-9", "9999-9", "9-9999", "9999q9", "9999-q9"].contains(&day)
        || ["9:9", "9:9:9"].contains(&day)
        || (pattern.contains('9') && words().any(is_month) && words().count() <= 3)
}
