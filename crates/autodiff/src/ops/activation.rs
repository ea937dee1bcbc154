//! Activations that are made of other ops. Those with a kernel of their own are elementwise ops.

use tapegrad_kernels::Float;

use crate::tape::{Operand, Var};

impl<'t, T: Float> Var<'t, T> {
    /// `x` above zero and `slope · x` elsewhere. With a parameter for `slope` it is PReLU.
    #[track_caller]
    pub fn leaky_relu(self, slope: impl Operand<'t, T>) -> Self {
        let positive = self.gt(self.tape.constant(0.0));
        self * (positive.logical_not() * slope + positive)
    }

    /// `x` above zero and `alpha · (eˣ - 1)` elsewhere.
    #[track_caller]
    pub fn elu(self, alpha: impl Operand<'t, T>) -> Self {
        let negative_part = self.le(self.tape.constant(0.0)).mul_or_zero(self);
        negative_part.exp_m1() * alpha + self.relu()
    }

    /// `ln(sigmoid(x))`, finite wherever `x` is.
    #[track_caller]
    pub fn log_sigmoid(self) -> Self {
        -(-self).softplus()
    }
}
