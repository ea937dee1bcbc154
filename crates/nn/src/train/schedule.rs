//! Learning rates that change.

use std::f64::consts::PI;

use super::optimizer::{fraction, not_negative};

/// A factor on every learning rate. It counts updates, not epochs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Schedule {
    warm_up: u64,
    decay: Decay,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Decay {
    #[default]
    None,
    Step {
        every: u64,
        factor: f64,
    },
    Cosine {
        updates: u64,
        floor: f64,
    },
    Plateau {
        patience: u64,
        factor: f64,
    },
}

/// What a plateau schedule has seen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Plateau {
    pub best: f64,
    pub stalled: u64,
    pub factor: f64,
}

impl Default for Plateau {
    fn default() -> Self {
        Self { best: f64::INFINITY, stalled: 0, factor: 1.0 }
    }
}

impl Schedule {
    /// Leaves the rate as it is.
    pub fn constant() -> Self {
        Self::default()
    }

    /// Multiplies the rate by `factor` after each `every` updates.
    #[track_caller]
    pub fn step(every: u64, factor: f64) -> Self {
        assert!(every > 0, "Schedule::step: the period must be at least one update");
        Self {
            warm_up: 0,
            decay: Decay::Step { every, factor: not_negative("the factor", factor) },
        }
    }

    /// Falls along half a cosine over `updates`, to `floor` times the rate, and stays there.
    #[track_caller]
    pub fn cosine(updates: u64, floor: f64) -> Self {
        assert!(updates > 0, "Schedule::cosine: the length must be at least one update");
        Self { warm_up: 0, decay: Decay::Cosine { updates, floor: fraction("the floor", floor) } }
    }

    /// Multiplies the rate by `factor` whenever more than `patience` losses in a row, given to
    /// [`Trainer::report_loss`](crate::Trainer::report_loss), fail to beat the best by 0.01%.
    #[track_caller]
    pub fn plateau(patience: u64, factor: f64) -> Self {
        let factor = fraction("the factor", factor);
        Self { warm_up: 0, decay: Decay::Plateau { patience, factor } }
    }

    /// First rises in a line to the full rate over `updates`. The rest starts after that.
    pub fn warm_up(self, updates: u64) -> Self {
        Self { warm_up: updates, ..self }
    }

    /// The factor for the update that follows `done` others.
    #[inline]
    pub(super) fn factor(&self, done: u64, plateau: &Plateau) -> f64 {
        let Some(done) = done.checked_sub(self.warm_up) else {
            return (done + 1) as f64 / self.warm_up as f64;
        };
        match self.decay {
            Decay::None => 1.0,
            Decay::Step { every, factor } => factor.powf((done / every) as f64),
            Decay::Cosine { updates, floor } => {
                let angle = PI * done.min(updates) as f64 / updates as f64;
                floor + (1.0 - floor) * (1.0 + angle.cos()) / 2.0
            }
            Decay::Plateau { .. } => plateau.factor,
        }
    }

    pub(super) fn observe(&self, loss: f64, plateau: &mut Plateau) {
        let Decay::Plateau { patience, factor } = self.decay else { return };
        if loss < plateau.best * (1.0 - 1e-4_f64.copysign(plateau.best)) {
            (plateau.best, plateau.stalled) = (loss, 0);
        } else if plateau.stalled < patience {
            plateau.stalled += 1;
        } else {
            (plateau.factor, plateau.stalled) = (plateau.factor * factor, 0);
        }
    }
}
