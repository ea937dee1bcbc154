//! Keeps the best epoch's weights. They lie in the trainer, so that checkpoints carry them.

use tapegrad_autodiff::Float;

use super::Trainer;
use super::progress::Best;
use crate::{Module, ParamPath};

impl<T: Float> Trainer<T> {
    /// Drops a best epoch that was another model's.
    pub(super) fn watch<M: Module<T> + ?Sized>(&mut self, model: &M) {
        model.visit(&ParamPath::ROOT, &mut |path, param| {
            if self.slots.get(path, param.id()).state.best.len() != param.value().len() {
                self.progress.best = None;
            }
        });
    }

    /// Keeps the model's values if `loss` is the lowest so far.
    pub(super) fn keep_if_best<M: Module<T> + ?Sized>(&mut self, model: &M, loss: f64) {
        if loss < self.progress.best.map_or(f64::INFINITY, |best| best.loss) {
            self.progress.best = Some(Best { epoch: self.progress.epochs, loss });
            model.visit(&ParamPath::ROOT, &mut |path, param| {
                let best = &mut self.slots.get(path, param.id()).state.best;
                best.clear();
                best.extend_from_slice(&param.value().values());
            });
        }
    }

    pub(super) fn has_stalled(&self, patience: usize) -> bool {
        let since = |best: Best| self.progress.epochs.saturating_sub(best.epoch);
        self.progress.best.is_some_and(|best| since(best) >= patience)
    }

    /// Moves the kept values back into the model, and returns their epoch.
    pub(super) fn restore_best<M: Module<T> + ?Sized>(&mut self, model: &mut M) -> Option<usize> {
        let best = self.progress.best.take()?;
        model.visit_mut(&ParamPath::ROOT, &mut |path, param| {
            let values = std::mem::take(&mut self.slots.get(path, param.id()).state.best);
            param.values_mut().copy_from_slice(&values);
        });
        Some(best.epoch)
    }
}
