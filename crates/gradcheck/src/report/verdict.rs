//! Verdicts, and counts of them.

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
    pub(super) fn counts(&self) -> impl DoubleEndedIterator<Item = (Verdict, usize)> {
        Self::VERDICTS.into_iter().zip(self.0).filter(|&(_, count)| count > 0)
    }

    pub(crate) fn verdict(&self) -> Verdict {
        self.counts().next_back().map_or(Verdict::Agrees, |(worst, _)| worst)
    }
}
