//! Saying in words how a file was read and encoded.

use std::fmt;

use tapegrad_autodiff::Float;

use super::encoding::Outcome;
use super::feature::Rule;
use super::{ColumnKind, DecimalMark, Table, TableEncoding};
use crate::error::{counted, listed, quoted};

pub(super) fn decimal_mark(mark: DecimalMark) -> &'static str {
    match mark {
        DecimalMark::Point => "decimal point",
        DecimalMark::Comma => "decimal comma",
    }
}

pub(super) fn why_left_out(kind: ColumnKind) -> &'static str {
    match kind {
        ColumnKind::Number | ColumnKind::Category => "the same in every training row",
        ColumnKind::Identifier => "an identifier or free text",
        ColumnKind::Date => "a date or time",
        ColumnKind::Empty => "empty",
        ColumnKind::Ignored => "ignored on request",
    }
}

impl<T: Float> fmt::Display for Table<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = match self.source.delimiter {
            b',' => "commas".to_owned(),
            b';' => "semicolons".to_owned(),
            b'\t' => "tabs".to_owned(),
            other => format!("{:?}", char::from(other)),
        };
        let (rows, columns) = (counted(self.len(), "row"), counted(self.kinds.len(), "column"));
        let mark = decimal_mark(self.source.mark);
        write!(f, "Read {rows} of {columns}, separated by {separator}, with a {mark}.")?;
        self.notes.iter().try_for_each(|note| write!(f, "\n{note}"))
    }
}

impl<T: Float> fmt::Debug for Table<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns: Vec<_> = self.columns().collect();
        f.debug_struct("Table").field("rows", &self.len()).field("columns", &columns).finish()
    }
}

impl fmt::Display for TableEncoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Target {}: ", quoted(&self.target))?;
        match &self.outcome {
            Outcome::Classes(_) => write!(f, "classification into {}.", listed(self.classes()))?,
            Outcome::Value(_) => write!(f, "regression on its numbers.")?,
        }
        let numbers = self.features.iter().filter(|f| matches!(f.rule, Rule::Number(_)));
        let numbers = listed(numbers.map(|feature| &*feature.column));
        if !numbers.is_empty() {
            write!(f, "\nNumbers, scaled to mean 0 and variance 1: {numbers}.")?;
        }
        for feature in &self.features {
            let name = quoted(&feature.column);
            if let Rule::Category { levels, dropped } = &feature.rule {
                let labels = listed(levels.iter().map(|level| &*level.label));
                write!(f, "\nCategories of {name}: {labels}.")?;
                if *dropped > 0 {
                    write!(f, " Another {dropped} are too rare for an input of their own.")?;
                }
            }
            if feature.missing > 0 {
                let rows = counted(feature.missing, "training row");
                write!(f, "\nMissing in {rows}: {name}. An extra input marks such rows.")?;
            }
        }
        for (name, reason) in &self.left_out {
            write!(f, "\nLeft out {}: it is {reason}.", quoted(name))?;
        }
        self.notes.iter().try_for_each(|note| write!(f, "\n{note}"))
    }
}
