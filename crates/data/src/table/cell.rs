//! What the text of one cell means. Cells arrive here without surrounding spaces.

use unicode_normalization::UnicodeNormalization;

use super::number::{self, DecimalMark};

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
        match number::parse(text, mark) {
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

/// The text without the differences that a reader cannot see: of Unicode form, of spacing, and of
/// invisible characters.
pub(super) fn tidy(text: &str) -> String {
    let visible =
        |c: &char| c.is_whitespace() || !(c.is_control() || matches!(c, '\u{200b}' | '\u{feff}'));
    let text: String = text.nfkc().filter(visible).collect();
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The form in which two names or labels count as the same.
pub(super) fn folded(text: &str) -> String {
    let text = tidy(text);
    let unquoted = text.strip_circumfix('\'', '\'');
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
    number::parse(amount.trim_end(), mark).filter(|_| is_unit).map(|_| unit)
}

/// Like [`folded`], and the same for all spellings of a number.
pub(super) fn label_key(text: &str, mark: DecimalMark) -> String {
    // Adding zero turns -0 into 0.
    number::parse(text, mark).map_or_else(|| folded(text), |value| (value + 0.0).to_string())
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
