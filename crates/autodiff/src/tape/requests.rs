//! What a closure asks of a runner, besides the value that it returns.

use tapegrad_kernels::Float;

use super::{Operand, Param, Tape, Var};

impl<T: Float> Tape<T> {
    /// Asks a [`Runner`](crate::Runner) for this value too, in [`Results::outputs`](crate::Results::outputs).
    #[track_caller]
    pub fn output(&self, value: Var<'_, T>) {
        self.bindings.borrow_mut().outputs.push(value.on(self).id);
    }

    /// Proposes the next value of a buffer, such as a running mean. A [`Runner`](crate::Runner)
    /// returns it in [`Results::assigned`](crate::Results::assigned), for the owner to commit.
    ///
    /// # Panics
    /// If `buffer` is trainable, or `value` has another shape.
    #[track_caller]
    pub fn assign(&self, buffer: &Param<T>, value: Var<'_, T>) {
        assert!(!buffer.is_trainable(), "assign: this parameter is trained; use `Param::buffer`");
        let (own, other) = (buffer.shape(), value.on(self).shape());
        assert!(
            own == &*other,
            "assign: a buffer of shape {own:?} cannot take the shape {other:?}"
        );
        let assigned = &mut self.bindings.borrow_mut().assigned;
        match assigned.position(buffer.id()) {
            Some(position) => assigned.entries[position].1 = value.id,
            None => assigned.push(buffer.id(), value.id),
        }
    }

    /// The value last proposed for a buffer on this tape, or else its own.
    #[track_caller]
    pub fn latest(&self, buffer: &Param<T>) -> Var<'_, T> {
        let proposed = self.bindings.borrow().assigned.get(buffer.id()).copied();
        match proposed {
            Some(id) => self.var(id),
            None => self.param(buffer),
        }
    }
}

/// Has a runner treat the parameters used so far as frozen, except those that `list` names to its
/// argument.
#[inline]
pub fn train_only<T: Float>(tape: &Tape<T>, list: impl FnOnce(&mut dyn FnMut(&Param<T>))) {
    let params = &mut tape.bindings.borrow_mut().params;
    params.entries.iter_mut().for_each(|entry| entry.1.trainable = false);
    list(&mut |param| {
        if let Some(position) = params.position(param.id()) {
            params.entries[position].1.trainable = param.is_trainable();
        }
    });
}
