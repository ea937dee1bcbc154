//! What a check found.

mod input;
#[cfg(feature = "json")]
mod json;
mod text;
mod verdict;

pub use input::{Entry, InputReport};
use tapegrad_autodiff::Float;
use tapegrad_autodiff::inspect::OpSite;
pub use verdict::{Tally, Verdict};

/// What a check found. It prints as a table, with an explanation of whatever did not agree.
#[derive(Clone, Debug)]
pub struct Report {
    /// `"f32"` or `"f64"`.
    pub precision: &'static str,
    /// One for each input, order and mode.
    pub inputs: Vec<InputReport>,
    /// The ops whose rules are wrong when checked alone.
    pub culprits: Vec<Culprit>,
}

/// How autodiff takes a derivative.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// From the outputs back to the inputs.
    Reverse,
    /// From the inputs on to the outputs.
    Forward,
}

/// A source of gradients.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opinion {
    /// The tape.
    Autodiff,
    /// A formula derived by hand.
    ByHand,
    /// Finite differences of the function's value.
    Differences,
}

/// A way in which a gradient is wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pattern {
    /// It is zero everywhere.
    Zero,
    /// It is the negative of the right one.
    Sign,
    /// It is the right one times this.
    Factor(f64),
    /// It is the right one with the last two axes swapped.
    Transposed,
    /// It takes one row of the upstream gradient where it should sum over all.
    MissingSum {
        /// The axis of the output.
        axis: usize,
        /// The position along it that is used.
        row: usize,
    },
    /// It does not depend on the upstream gradient.
    IgnoresUpstream,
    /// One entry alone is wrong.
    OneEntry,
}

/// An op whose rule is wrong.
#[derive(Clone, Debug)]
pub struct Culprit {
    /// Its name and the line that used it.
    pub site: OpSite,
    /// The check of the op alone, for each of its inputs whose gradient is wrong.
    pub inputs: Vec<InputReport>,
}

impl Report {
    pub(crate) fn new<T: Float>(inputs: Vec<InputReport>, culprits: Vec<Culprit>) -> Self {
        Self { precision: T::NAME, inputs, culprits }
    }

    /// Whether nothing is wrong, not finite or disconnected, and every input has entries that agree.
    pub fn passed(&self) -> bool {
        self.inputs.iter().all(InputReport::passed)
    }

    /// Panics with the report unless it has [passed](Self::passed).
    #[track_caller]
    pub fn assert(&self) {
        assert!(self.passed(), "\n{self}");
    }

    /// The worst verdict among the inputs.
    pub fn verdict(&self) -> Verdict {
        self.inputs.iter().map(|input| input.verdict).max().unwrap_or(Verdict::Agrees)
    }

    /// How many entries got this verdict, over all inputs, orders and modes.
    pub fn count(&self, verdict: Verdict) -> usize {
        self.inputs.iter().map(|input| input.tally.count(verdict)).sum()
    }

    /// How far the whole gradient is from finite differences, relative to its norm. Entries at a
    /// kink are left out.
    pub fn gap_from_differences(&self) -> f64 {
        self.whole_gap(|input| Some(input.gap_from_differences)).unwrap_or(0.0)
    }

    /// How far the whole gradient is from the one by hand, relative to its norm.
    pub fn gap_from_hand(&self) -> Option<f64> {
        self.whole_gap(|input| input.gap_from_hand)
    }

    fn whole_gap(&self, gap: impl Fn(&InputReport) -> Option<f64>) -> Option<f64> {
        let gradient = || self.inputs.iter().filter(|it| it.order == 1 && it.mode == Mode::Reverse);
        let norm = gradient().map(|input| input.norm).fold(0.0, f64::hypot);
        Some(relative(gradient().filter_map(gap).reduce(f64::hypot)?, norm))
    }
}

/// A gap as a share of a norm. No gap is none, even from a gradient of zero.
fn relative(gap: f64, norm: f64) -> f64 {
    if gap == 0.0 { 0.0 } else { gap / norm }
}
