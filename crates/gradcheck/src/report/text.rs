//! A report as people read it: the conclusion, a table, and then the evidence.

use std::fmt::{self, Display, Formatter};

use super::{Culprit, InputReport, Mode, Opinion, Pattern, Report, Tally, Verdict, relative};

/// How many of an input's worst entries are shown.
const SHOWN_ENTRIES: usize = 3;
/// How many inputs with the same verdict are explained. The table has them all.
const EXPLAINED_INPUTS: usize = 3;

impl Display for Verdict {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Agrees => "agrees",
            Self::Surrogate => "surrogate",
            Self::AtKink => "at a kink",
            Self::Imprecise => "too little precision",
            Self::Disconnected => "DISCONNECTED",
            Self::NotFinite => "NOT FINITE",
            Self::Wrong => "WRONG",
        })
    }
}

impl Display for Pattern {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Zero => write!(f, "It is zero everywhere, though the value does change."),
            Self::Sign => write!(f, "The sign is flipped."),
            Self::Factor(factor) if (factor - 1.0).abs() < 0.05 => {
                let side = if factor > 1.0 { "large" } else { "small" };
                let percent = significant(100.0 * (factor - 1.0).abs(), 2);
                write!(f, "Every entry is {percent}% too {side}. Is a constant inexact?")
            }
            Self::Factor(factor) => {
                let inverse = significant(factor.abs().recip(), 4);
                match inverse > 1.0 && inverse.fract() == 0.0 {
                    true => write!(f, "Every entry is {}/{inverse}", factor.signum())?,
                    false => write!(f, "Every entry is {} times", significant(factor, 4))?,
                }
                write!(f, " what it should be. Look for a dropped or extra factor.")
            }
            Self::Transposed => write!(f, "It is the transpose of the right gradient."),
            Self::MissingSum { axis, row } => write!(
                f,
                "A sum is missing: it uses only position {row} along axis {axis} of the upstream gradient."
            ),
            Self::IgnoresUpstream => write!(f, "It ignores the upstream gradient. Multiply by it."),
            Self::OneEntry => write!(f, "Only one entry is wrong. Look at indices and bounds."),
        }
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "Gradient check in {}: {}\n", self.precision, self.conclusion())?;
        self.write_table(f)?;
        let by_ops: usize = self.inputs.iter().map(InputReport::agreeing_by_ops).sum();
        if by_ops > 0 {
            writeln!(
                f,
                "\nRounding hid the whole function's slope in {by_ops} of the entries that agree."
            )?;
            writeln!(f, "  There, each op was differenced alone and the slopes were chained.")?;
        }
        for culprit in &self.culprits {
            write!(f, "\n{culprit}")?;
        }
        // A culprit explains the wrong inputs better than their own entries do.
        let is_explained = |input: &InputReport| {
            input.verdict == Verdict::Wrong
                && !self.culprits.is_empty()
                && input.odd_one_out == Some(Opinion::Autodiff)
        };
        let mut told = Tally::default();
        for input in
            self.inputs.iter().filter(|it| it.verdict != Verdict::Agrees && !is_explained(it))
        {
            told.add(input.verdict, 1);
            if told.count(input.verdict) <= EXPLAINED_INPUTS {
                writeln!(f)?;
                input.explain(f, self.precision)?;
            }
        }
        Ok(())
    }
}

impl Report {
    fn conclusion(&self) -> String {
        let [agree, kinks, imprecise] =
            [Verdict::Agrees, Verdict::AtKink, Verdict::Imprecise].map(|it| self.count(it));
        let failed: Vec<_> = self.inputs.iter().filter(|input| !input.passed()).collect();
        if let [culprit, others @ ..] = &self.culprits[..] {
            let others = if others.is_empty() {
                String::new()
            } else {
                format!(", and {} more", others.len())
            };
            format!("FAILED. The rule of {} is wrong{others}.", culprit.site)
        } else if let Some(worst) = failed.iter().rev().max_by_key(|input| input.verdict) {
            let (outcome, what) = match worst.verdict {
                Verdict::Wrong if worst.odd_one_out == Some(Opinion::ByHand) => {
                    ("FAILED", "has a wrong gradient by hand")
                }
                Verdict::Wrong => ("FAILED", "has a wrong gradient"),
                Verdict::NotFinite => ("FAILED", "meets NaN or infinity"),
                Verdict::Disconnected => ("FAILED", "gets no gradient"),
                _ => ("COULD NOT TELL", "has no entry that could be decided"),
            };
            let others = if failed.len() > 1 {
                format!(", and {} more did not pass", failed.len() - 1)
            } else {
                String::new()
            };
            format!("{outcome}. {} {what}{others}.", worst.label())
        } else if kinks + imprecise > 0 {
            format!(
                "nothing is wrong. {agree} of {} entries agree, and the rest could not be decided.",
                agree + kinks + imprecise
            )
        } else if self.verdict() == Verdict::Surrogate {
            "passed, taking the declared surrogate gradients as they are.".to_owned()
        } else if agree == 1 {
            "passed. The one entry agrees.".to_owned()
        } else {
            format!("passed. All {agree} entries agree.")
        }
    }

    fn write_table(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let has_hand = self.gap_from_hand().is_some();
        let small =
            |value: f64| if value.is_finite() { format!("{value:.1e}") } else { "-".to_owned() };
        let mut rows = vec![
            ["input", "shape", "norm", "vs by hand", "vs differences", "verdict"]
                .map(str::to_owned),
        ];
        for input in &self.inputs {
            let (count, total) = (input.tally.count(input.verdict), input.tally.total());
            let share = if count == 0 || count == total {
                String::new()
            } else {
                format!(" ({count} of {total})")
            };
            rows.push([
                input.label(),
                format!("{:?}", input.shape),
                small(input.norm),
                small(input.gap_from_hand.map_or(f64::NAN, |gap| relative(gap, input.norm))),
                small(relative(input.gap_from_differences, input.norm)),
                format!("{}{share}", input.verdict),
            ]);
        }
        let shown = |row: [String; 6]| {
            row.into_iter()
                .enumerate()
                .filter(|(column, _)| has_hand || *column != 3)
                .map(|(_, cell)| cell)
                .collect()
        };
        write_columns(f, &rows.into_iter().map(shown).collect::<Vec<_>>(), "  ")
    }
}

impl Display for Culprit {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}, checked alone on the values that it met:", self.site)?;
        for input in &self.inputs {
            writeln!(
                f,
                "  Its {} for {} is wrong {}.",
                input.derivative(),
                input.name,
                input.extent()
            )?;
            if input.order > 1 || input.mode == Mode::Forward {
                writeln!(
                    f,
                    "  Its rule gives the right numbers but cannot be differentiated correctly."
                )?;
                writeln!(
                    f,
                    "  Does it detach or read a value, or use an op whose own rule is wrong?"
                )?;
            } else if let Some(pattern) = input.pattern {
                writeln!(f, "  {pattern}")?;
            }
            input.write_entries(f)?;
        }
        Ok(())
    }
}

impl InputReport {
    fn label(&self) -> String {
        let order = if self.order > 1 { format!(", order {}", self.order) } else { String::new() };
        format!("{}{order}{}", self.name, if self.mode == Mode::Forward { ", forward" } else { "" })
    }

    fn derivative(&self) -> String {
        match (self.order, self.mode) {
            (1, Mode::Reverse) => "gradient".to_owned(),
            (1, Mode::Forward) => "forward-mode derivative".to_owned(),
            (order, _) => format!("derivative of order {order}"),
        }
    }

    /// How many entries got the input's verdict.
    fn extent(&self) -> String {
        let (count, total) = (self.tally.count(self.verdict), self.tally.total());
        let is_open = self.verdict == Verdict::Wrong
            && self.entries.len() < total
            && self.tally.count(Verdict::Imprecise) > 0;
        match count == total {
            true => "in every entry".to_owned(),
            false => {
                format!("in {}{count} of {total} entries", if is_open { "at least " } else { "" })
            }
        }
    }

    fn explain(&self, f: &mut Formatter<'_>, precision: &str) -> fmt::Result {
        let (label, extent) = (self.label(), self.extent());
        let mut lines = Vec::new();
        match self.verdict {
            Verdict::Agrees => {}
            Verdict::Surrogate => {
                writeln!(
                    f,
                    "{label} passes through a gradient that is on purpose not the derivative:"
                )?;
                lines.extend(self.surrogates.iter().map(ToString::to_string));
                lines.push("That is taken as declared. Everything around it agrees.".to_owned());
                lines.dedup();
            }
            Verdict::AtKink => {
                let of = self.kink.as_ref().map(|site| format!(" of {site}")).unwrap_or_default();
                writeln!(f, "{label} is at a kink{of} {extent}.")?;
                lines.push("There is no one slope there, so this is no mistake. Move the point to check them.".to_owned());
            }
            Verdict::Imprecise => {
                writeln!(f, "{label} could not be decided {extent}: rounding hides the slope.")?;
                let advice = if precision == "f32" { "Check in f64, or" } else { "Try" };
                lines.push(format!(
                    "{advice} at a point where the values are of more similar sizes, away from any minimum."
                ));
            }
            Verdict::Disconnected => {
                writeln!(f, "{label} gets no gradient.")?;
                lines.push("It is unused, or used only through `detach`, a comparison or a value read off the tape.".to_owned());
            }
            Verdict::NotFinite => {
                writeln!(f, "{label} meets NaN or infinity {extent}.")?;
                lines.extend(self.fault.iter().map(|fault| format!("{fault}.")));
            }
            Verdict::Wrong => {
                writeln!(f, "{label} has a wrong {} {extent}.", self.derivative())?;
                let has_all_three = self.gap_from_hand.is_some();
                let odd_one_out = match self.odd_one_out {
                    Some(Opinion::Autodiff) => {
                        "Autodiff is the odd one out: the hand formula and finite differences agree."
                    }
                    Some(Opinion::ByHand) => {
                        "The hand formula is the odd one out: autodiff and finite differences agree."
                    }
                    Some(Opinion::Differences) => {
                        "Autodiff and the hand formula agree with each other but not with the function.\n  \
                         They share a mistake, or the forward pass does not compute what was meant."
                    }
                    None => "All three opinions differ.",
                };
                lines.extend(has_all_three.then(|| odd_one_out.to_owned()));
                lines.extend(self.pattern.map(|pattern| pattern.to_string()));
            }
        }
        lines.iter().try_for_each(|line| writeln!(f, "  {line}"))?;
        self.write_entries(f)
    }

    fn write_entries(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let worst = self.worst_entries();
        let Some(first) = worst.first() else { return Ok(()) };
        let mut heading = vec!["entry"];
        heading.extend(first.autodiff.map(|_| "autodiff"));
        heading.extend(first.by_hand.map(|_| "by hand"));
        heading.push("finite differences");
        let mut rows = vec![heading.into_iter().map(str::to_owned).collect()];
        for entry in worst.into_iter().take(SHOWN_ENTRIES) {
            let mut row = vec![format!("{:?}", self.position(entry))];
            row.extend([entry.autodiff, entry.by_hand].into_iter().flatten().map(number));
            row.push(format!("{} ± {:.0e}", number(entry.numeric), entry.error));
            rows.push(row);
        }
        write_columns(f, &rows, "    ")
    }
}

/// Seven digits or so, with room for a sign.
fn number(value: f64) -> String {
    let room = if value < 0.0 { "" } else { " " };
    match value.abs() {
        0.0 => " 0".to_owned(),
        0.01..1000.0 => format!("{room}{value:.7}"),
        _ => format!("{room}{value:.6e}"),
    }
}

fn significant(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}

fn write_columns(f: &mut Formatter<'_>, rows: &[Vec<String>], indent: &str) -> fmt::Result {
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows[0].len()).map(width).collect();
    rows.iter().try_for_each(|row| {
        let cells: Vec<String> =
            row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        writeln!(f, "{indent}{}", cells.join("   ").trim_end())
    })
}
