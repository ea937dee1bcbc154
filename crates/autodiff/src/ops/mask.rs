//! Masks, which are one where something holds and zero elsewhere, and what they select.

use tapegrad_kernels::Float;

use crate::tape::{Operand, Var};

impl<'t, T: Float> Var<'t, T> {
    /// A mask of where this value is greater than `other`.
    #[track_caller]
    pub fn gt(self, other: impl Operand<'t, T>) -> Self {
        other.on(self.tape).lt(self)
    }

    /// A mask of where this value is at least `other`.
    #[track_caller]
    pub fn ge(self, other: impl Operand<'t, T>) -> Self {
        other.on(self.tape).le(self)
    }

    /// A mask of where this value differs from `other`. NaN differs from everything.
    #[track_caller]
    pub fn ne(self, other: impl Operand<'t, T>) -> Self {
        self.eq(other).logical_not()
    }

    /// A mask of where this value is NaN.
    #[track_caller]
    pub fn is_nan(self) -> Self {
        self.ne(self)
    }

    /// A mask of where this value is neither infinite nor NaN.
    #[track_caller]
    pub fn is_finite(self) -> Self {
        self.abs().lt(self.tape.constant(f64::INFINITY))
    }

    /// A mask of where this value is zero.
    #[track_caller]
    pub fn logical_not(self) -> Self {
        self.eq(self.tape.constant(0.0))
    }

    /// A mask of where neither value is zero.
    #[track_caller]
    pub fn logical_and(self, other: impl Operand<'t, T>) -> Self {
        (self.logical_not() + other.on(self.tape).logical_not()).logical_not()
    }

    /// A mask of where either value is not zero.
    #[track_caller]
    pub fn logical_or(self, other: impl Operand<'t, T>) -> Self {
        (self.logical_not() * other.on(self.tape).logical_not()).logical_not()
    }

    /// Takes `then` where this mask is not zero and `otherwise` where it is. What is not taken
    /// affects neither the value nor the gradient, even if it is NaN.
    #[track_caller]
    pub fn select(self, then: impl Operand<'t, T>, otherwise: impl Operand<'t, T>) -> Self {
        let clear = self.logical_not();
        clear.logical_not().mul_or_zero(then) + clear.mul_or_zero(otherwise)
    }

    /// This value, with `value` where `mask` is not zero.
    #[track_caller]
    pub fn masked_fill(self, mask: impl Operand<'t, T>, value: impl Operand<'t, T>) -> Self {
        mask.on(self.tape).select(value, self)
    }

    /// Raises what is below `low` to it. An element at the bound keeps its gradient.
    #[track_caller]
    pub fn clamp_min(self, low: impl Operand<'t, T>) -> Self {
        let low = low.on(self.tape);
        self.replaced(self.lt(low), low)
    }

    /// Lowers what is above `high` to it. An element at the bound keeps its gradient.
    #[track_caller]
    pub fn clamp_max(self, high: impl Operand<'t, T>) -> Self {
        let high = high.on(self.tape);
        self.replaced(self.gt(high), high)
    }

    /// Moves each element into `low..=high`. An element at a bound keeps its gradient.
    #[track_caller]
    pub fn clamp(self, low: impl Operand<'t, T>, high: impl Operand<'t, T>) -> Self {
        self.clamp_min(low).clamp_max(high)
    }

    #[track_caller]
    fn replaced(self, mask: Self, value: Self) -> Self {
        mask.logical_not().mul_or_zero(self) + mask.mul_or_zero(value)
    }

    /// Zeroes the last two axes above a diagonal: the main one for 0, and a higher one for more.
    #[track_caller]
    pub fn tril(self, diagonal: isize) -> Self {
        let (rows, columns) = self.grid("tril", diagonal);
        self.mul_or_zero(columns.le(rows))
    }

    /// Zeroes the last two axes below a diagonal: the main one for 0, and a higher one for more.
    #[track_caller]
    pub fn triu(self, diagonal: isize) -> Self {
        let (rows, columns) = self.grid("triu", diagonal);
        self.mul_or_zero(rows.le(columns))
    }

    /// The row numbers plus `shift` and the column numbers of the last two axes, ready to broadcast.
    #[track_caller]
    fn grid(self, op: &str, shift: isize) -> (Self, Self) {
        let shape = self.shape();
        let [.., rows, columns] = *shape else {
            panic!("{op}: the shape {shape:?} has fewer than 2 axes");
        };
        (self.tape.arange(rows).unsqueeze(1) + shift as f64, self.tape.arange(columns))
    }
}
