//! What a trainer remembers about each parameter.

use std::collections::HashMap;

use tapegrad_autodiff::{Float, Param, ParamId, Tensor};
use tapegrad_kernels::{Gradient, Rule, Update};

use super::Optimizer;
use crate::{Module, ParamPath};

/// Parameters with an optimizer of their own.
pub(super) struct Group {
    pub includes: Box<dyn Fn(&str) -> bool + Send>,
    pub optimizer: Optimizer,
}

/// The state of one parameter's optimizer.
#[derive(Clone)]
pub(crate) struct State<T> {
    /// Empty until the first update. They are tensors because those start on a cache line.
    pub moments: Vec<Tensor<T>>,
    /// Adam's betas to the power of this parameter's number of updates.
    pub beta_powers: [f64; 2],
    /// The sum of the gradients that wait for an update, if there are any.
    pub pending: Vec<T>,
    /// While early stopping watches: the parameter at the best epoch.
    pub best: Vec<T>,
}

impl<T> Default for State<T> {
    fn default() -> Self {
        Self { moments: Vec::new(), beta_powers: [1.0; 2], pending: Vec::new(), best: Vec::new() }
    }
}

pub(crate) struct Slot<T> {
    id: ParamId,
    /// The optimizer of its group, if it is in one.
    pub own: Option<Optimizer>,
    pub state: State<T>,
}

/// Slots lie in the order of a model's walk, so a step finds each right after the last.
#[derive(Default)]
pub(crate) struct Slots<T> {
    pub(super) groups: Vec<Group>,
    slots: Vec<Slot<T>>,
    positions: HashMap<ParamId, usize>,
    next: usize,
}

impl<T: Float> Slots<T> {
    #[inline]
    pub fn get(&mut self, path: &ParamPath<'_>, id: ParamId) -> &mut Slot<T> {
        let expected = if self.next == self.slots.len() { 0 } else { self.next };
        let position = match self.slots.get(expected) {
            Some(slot) if slot.id == id => expected,
            _ => self.find_or_add(path, id),
        };
        self.next = position + 1;
        &mut self.slots[position]
    }

    #[cold]
    fn find_or_add(&mut self, path: &ParamPath<'_>, id: ParamId) -> usize {
        if let Some(&position) = self.positions.get(&id) {
            return position;
        }
        let own = self.group_of(&path.to_string());
        self.positions.insert(id, self.slots.len());
        self.slots.push(Slot { id, own, state: State::default() });
        self.slots.len() - 1
    }

    /// The state of a parameter that has been trained.
    #[cfg(feature = "files")]
    pub fn state(&self, id: ParamId) -> Option<&State<T>> {
        self.positions.get(&id).map(|&position| &self.slots[position].state)
    }

    /// The optimizer of the group that a parameter belongs to, if any.
    pub fn group_of(&self, name: &str) -> Option<Optimizer> {
        self.groups.iter().find(|group| (group.includes)(name)).map(|group| group.optimizer)
    }

    /// An update visits one model, so any other's accumulated gradients would never be applied.
    #[track_caller]
    #[inline(never)]
    pub fn check_none_waits_outside<M: Module<T> + ?Sized>(&mut self, model: &M) {
        let waits = |slot: &Slot<T>| !slot.state.pending.is_empty();
        let mut own_waits = false;
        model.visit(&ParamPath::ROOT, &mut |path, param| {
            own_waits |= waits(self.get(path, param.id()));
        });
        assert!(
            own_waits || !self.slots.iter().any(waits),
            "step: another model's gradients are waiting for an update; to accumulate, give each \
             model a trainer of its own"
        );
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }
}

impl<T: Float> State<T> {
    pub fn accumulate(&mut self, gradient: &[T]) {
        if self.pending.is_empty() {
            self.pending.extend_from_slice(gradient);
        } else {
            self.pending.iter_mut().zip(gradient).for_each(|(sum, &part)| *sum += part);
        }
    }

    #[cold]
    fn start_moments(&mut self, count: usize, len: usize) {
        self.moments = (0..count).map(|_| Tensor::zeros([len])).collect();
    }

    /// Moves `param` against a `fresh` gradient, or else against the pending sum, which it uses up.
    #[inline(always)]
    pub fn update(
        &mut self,
        update: &mut Update,
        param: &mut Param<T>,
        fresh: Option<Gradient<'_, T>>,
    ) {
        let weights = param.values_mut();
        if let Rule::Adam { betas, beta_powers, .. } = &mut update.rule {
            // A power that no longer counts would otherwise end up subnormal, which is slow.
            let next = |i: usize| Some(self.beta_powers[i] * betas[i]).filter(|&p| p > 1e-30);
            self.beta_powers = [next(0).unwrap_or(0.0), next(1).unwrap_or(0.0)];
            *beta_powers = self.beta_powers;
        }
        if self.moments.len() != update.rule.moments() {
            self.start_moments(update.rule.moments(), weights.len());
        }
        let moments: &mut [_] = match &mut self.moments[..] {
            [first, second] => &mut [first.values_mut(), second.values_mut()],
            [only] => &mut [only.values_mut()],
            _ => &mut [],
        };
        T::backend().update(
            update,
            weights,
            fresh.unwrap_or(Gradient::Whole(&self.pending)),
            moments,
        );
        self.pending.clear();
    }
}
