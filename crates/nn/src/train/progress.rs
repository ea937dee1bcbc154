//! The counters that a checkpoint needs to go on exactly.

use super::schedule::Plateau;

/// How far training has come. Random numbers and shuffles derive from the seed and these counts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Progress {
    pub seed: u64,
    pub steps: u64,
    pub updates: u64,
    /// How many steps' gradients wait for an update.
    pub pending: u64,
    /// What [`Trainer::set_rate`](crate::Trainer::set_rate) was last given.
    pub rate: Option<f64>,
    pub plateau: Plateau,
    pub epochs: usize,
    pub epoch: Epoch,
    /// The best epoch so far, while early stopping watches.
    pub best: Option<Best>,
}

/// The epoch under way.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Epoch {
    pub rows: usize,
    pub rows_done: usize,
    /// The sum of each batch's loss times its rows.
    pub loss_sum: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Best {
    /// Counted from one.
    pub epoch: usize,
    pub loss: f64,
}
