//! Keeps work from being scheduled ahead of a checkpoint. Values otherwise run as early as they
//! can, and all that a checkpoint computes again would be alive at once.

use super::flow::{Role, Value};
use super::lower::Work;

#[derive(Default)]
pub(super) struct Fence {
    /// The earliest stage still open, which is even.
    floor: usize,
    latest: usize,
    /// Whether something as large as the batch has been made whole since the last checkpoint.
    made_whole: bool,
}

impl Fence {
    /// The stage of the next value, which could run in `stage`.
    pub fn delay(&mut self, value: &Value<'_>, role: Role, stage: usize, rows: usize) -> usize {
        // The only aliases in a flow are the edges of checkpoints. Blocks that keep everything
        // to themselves need little memory as it is, so they may run on across one.
        if value.work == Work::Alias {
            self.floor = (self.latest + usize::from(std::mem::take(&mut self.made_whole))) & !1;
        }
        self.made_whole |= role == Role::Whole && !value.is_free() && value.len() >= rows;
        let stage = if role == Role::Total { stage } else { stage.max(self.floor + stage % 2) };
        self.latest = self.latest.max(stage);
        stage
    }
}
