//! Activations that take a setting or are made of other ops. The rest are elementwise ops.

use tapegrad_kernels::Float;
use tapegrad_kernels::math::Binary;

use crate::tape::{Operand, Var};

impl<'t, T: Float> Var<'t, T> {
    /// `x` above zero and `slope · x` elsewhere. With a parameter for `slope` it is PReLU.
    #[track_caller]
    pub fn leaky_relu(self, slope: impl Operand<'t, T>) -> Self {
        self.binary(Binary::Leaky, slope.on(self.tape))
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
