//! What a check found for one input.

use tapegrad_autodiff::Fault;
use tapegrad_autodiff::inspect::OpSite;

use super::{Mode, Opinion, Pattern, Tally, Verdict};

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

    pub(super) fn agreeing_by_ops(&self) -> usize {
        self.entries.iter().filter(|entry| entry.by_ops).count()
    }

    pub(super) fn passed(&self) -> bool {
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
