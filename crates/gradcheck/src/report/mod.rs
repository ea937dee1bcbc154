//! What a check found.

#[cfg(feature = "json")]
mod json;
mod text;

use tapegrad_autodiff::inspect::OpSite;
use tapegrad_autodiff::{Fault, Float};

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

/// What a check found for one input, at one order and in one mode.
#[derive(Clone, Debug)]
pub struct InputReport {
    /// The name of the input or parameter.
    pub name: String,
    /// Its shape.
    pub shape: Vec<usize>,
    /// 1 for the gradient, 2 for the gradient of that, and so on.
    pub order: usize,
    /// How autodiff took the derivative.
    pub mode: Mode,
    /// The worst verdict among its entries.
    pub verdict: Verdict,
    /// How many entries got each verdict.
    pub tally: Tally,
    /// The Euclidean norm of the gradient.
    pub norm: f64,
    /// The norm of its difference from finite differences, leaving out entries at a kink. The quick
    /// mode estimates it.
    pub gap_from_differences: f64,
    /// The norm of its difference from the gradient by hand.
    pub gap_from_hand: Option<f64>,
    /// The entries that were checked one by one, in order. In the full mode that is all of them.
    pub entries: Vec<Entry>,
    /// If it is wrong: the opinion that differs. There is none if all three do.
    pub odd_one_out: Option<Opinion>,
    /// If it is wrong: in what way.
    pub pattern: Option<Pattern>,
    /// An op with a kink at the point.
    pub kink: Option<OpSite>,
    /// Where NaN or infinity began.
    pub fault: Option<Fault>,
    /// The ops on the way that declare a surrogate gradient.
    pub surrogates: Vec<OpSite>,
}

/// The outcome for an entry or an input, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// The opinions agree, and finite differences were sharp enough to have shown otherwise.
    Agrees,
    /// The gradient passes a declared surrogate. That is taken as declared, and the rest agrees.
    Surrogate,
    /// Undecided: the function has a corner or a jump here.
    AtKink,
    /// Undecided: there is too little precision to tell.
    Imprecise,
    /// No gradient reaches the input.
    Disconnected,
    /// The value or the gradient is NaN or infinite.
    NotFinite,
    /// The opinions differ by far more than their errors.
    Wrong,
}

impl Verdict {
    /// Whether it fails a check by itself.
    pub fn is_failure(self) -> bool {
        self >= Self::Disconnected
    }
}

/// How many entries got each verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally([usize; Self::VERDICTS.len()]);

impl Tally {
    const VERDICTS: [Verdict; 7] = {
        use Verdict::*;
        [Agrees, Surrogate, AtKink, Imprecise, Disconnected, NotFinite, Wrong]
    };

    /// How many entries got this verdict.
    pub fn count(&self, verdict: Verdict) -> usize {
        self.0[verdict as usize]
    }

    /// How many entries there are.
    pub fn total(&self) -> usize {
        self.0.iter().sum()
    }

    pub(crate) fn add(&mut self, verdict: Verdict, entries: usize) {
        self.0[verdict as usize] += entries;
    }

    /// Each verdict that some entry got, with their number.
    fn counts(&self) -> impl DoubleEndedIterator<Item = (Verdict, usize)> {
        Self::VERDICTS.into_iter().zip(self.0).filter(|&(_, count)| count > 0)
    }

    pub(crate) fn verdict(&self) -> Verdict {
        self.counts().next_back().map_or(Verdict::Agrees, |(worst, _)| worst)
    }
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

/// The opinions on one entry of a gradient.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    /// Its position in the input, row by row.
    pub index: usize,
    /// By autodiff, unless the function is a plain one.
    pub autodiff: Option<f64>,
    /// By hand.
    pub by_hand: Option<f64>,
    /// By finite differences.
    pub numeric: f64,
    /// How far apart truncation and rounding alone may put the opinions.
    pub error: f64,
    /// Whether rounding hid the slope of the whole function, so that `numeric` is chained from
    /// differences of each op alone.
    pub by_ops: bool,
    /// The outcome.
    pub verdict: Verdict,
}

impl Entry {
    pub(crate) fn opinion(&self, opinion: Opinion) -> Option<f64> {
        match opinion {
            Opinion::Autodiff => self.autodiff,
            Opinion::ByHand => self.by_hand,
            Opinion::Differences => Some(self.numeric),
        }
    }

    fn gap(&self) -> f64 {
        let gaps =
            [self.autodiff, self.by_hand].into_iter().flatten().map(|it| (it - self.numeric).abs());
        gaps.fold(0.0, f64::max)
    }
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

impl InputReport {
    pub(crate) fn new(name: &str, shape: &[usize], order: usize, mode: Mode) -> Self {
        Self {
            name: name.to_owned(),
            shape: shape.to_vec(),
            order,
            mode,
            verdict: Verdict::Agrees,
            tally: Tally::default(),
            norm: f64::NAN,
            gap_from_differences: f64::NAN,
            gap_from_hand: None,
            entries: Vec::new(),
            odd_one_out: None,
            pattern: None,
            kink: None,
            fault: None,
            surrogates: Vec::new(),
        }
    }

    /// Gives the input and all its entries one verdict.
    pub(crate) fn condemn(&mut self, verdict: Verdict) {
        (self.verdict, self.tally) = (verdict, Tally::default());
        self.tally.add(verdict, self.shape.iter().product());
        self.entries.clear();
    }

    fn agreeing_by_ops(&self) -> usize {
        self.entries.iter().filter(|entry| entry.by_ops).count()
    }

    fn passed(&self) -> bool {
        !self.verdict.is_failure()
            && (self.tally.count(Verdict::Agrees) > 0 || self.tally.total() == 0)
    }

    /// The entries that got the input's verdict, those furthest from finite differences first.
    pub fn worst_entries(&self) -> Vec<&Entry> {
        let mut worst: Vec<_> =
            self.entries.iter().filter(|it| it.verdict == self.verdict).collect();
        worst.sort_by(|a, b| b.gap().total_cmp(&a.gap()));
        worst
    }

    /// The position of an entry along each axis.
    pub fn position(&self, entry: &Entry) -> Vec<usize> {
        let along = |axis: usize| {
            entry.index / self.shape[axis + 1..].iter().product::<usize>() % self.shape[axis]
        };
        (0..self.shape.len()).map(along).collect()
    }
}
