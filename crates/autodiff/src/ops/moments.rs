//! Variances, norms, and the normalisations that divide by them.

use tapegrad_kernels::Float;

use super::Axes;
use crate::graph::{AxisSet, Reduction};
use crate::tape::Var;

macro_rules! spreads {
    ($($all:ident $over:ident $keep:ident $what:literal $(.$then:ident())?;)*) => {$(
        #[doc = concat!("The sample ", $what, " of all elements, with `n - 1` as the divisor.")]
        #[track_caller]
        pub fn $all(self) -> Self {
            self.$over(.., 1.0)
        }

        #[doc = concat!("The ", $what, " over some axes, which are dropped.")]
        /// The divisor is `n - correction`: give 1 for a sample and 0 for a population.
        #[track_caller]
        pub fn $over(self, axes: impl Axes, correction: f64) -> Self {
            self.variance(self.axis_set(stringify!($over), axes), false, correction)$(.$then())?
        }

        #[doc = concat!("As [`", stringify!($over), "`](Self::", stringify!($over), "), but the axes stay with length one.")]
        #[track_caller]
        pub fn $keep(self, axes: impl Axes, correction: f64) -> Self {
            self.variance(self.axis_set(stringify!($keep), axes), true, correction)$(.$then())?
        }
    )*};
}

impl<T: Float> Var<'_, T> {
    spreads! {
        var var_over var_keep "variance";
        std std_over std_keep "standard deviation" .sqrt();
    }

    /// The Euclidean norm of all elements. Its gradient at zero is zero.
    #[track_caller]
    pub fn norm(self) -> Self {
        self.norm_over(.., 2.0)
    }

    /// The `p`-norm over some axes, which are dropped. `p` is positive, and may be infinite.
    #[track_caller]
    pub fn norm_over(self, axes: impl Axes, p: f64) -> Self {
        self.p_norm(self.axis_set("norm_over", axes), false, p)
    }

    /// As [`norm_over`](Self::norm_over), but the axes stay with length one.
    #[track_caller]
    pub fn norm_keep(self, axes: impl Axes, p: f64) -> Self {
        self.p_norm(self.axis_set("norm_keep", axes), true, p)
    }

    /// Scales to a Euclidean norm of one over `axes`. A norm below `eps` counts as `eps`.
    #[track_caller]
    pub fn normalize(self, axes: impl Axes, eps: f64) -> Self {
        self / self.p_norm(self.axis_set("normalize", axes), true, 2.0).clamp_min(eps)
    }

    /// `(x - mean) / √(variance + eps)` over `axes`. For a learned scale and shift, write
    /// `x.layer_norm(-1, 1e-5) * &scale + &shift`.
    #[track_caller]
    pub fn layer_norm(self, axes: impl Axes, eps: f64) -> Self {
        let axes = self.axis_set("layer_norm", axes);
        self.centred(axes).over_rms(axes, eps)
    }

    /// `x / √(mean(x²) + eps)` over `axes`.
    #[track_caller]
    pub fn rms_norm(self, axes: impl Axes, eps: f64) -> Self {
        self.over_rms(self.axis_set("rms_norm", axes), eps)
    }

    #[track_caller]
    fn centred(self, axes: AxisSet) -> Self {
        // Adding the negated mean negates a small gradient, where subtracting would a large one.
        self + self.reduce(Reduction::Sum, axes, true) * self.tape.constant(-1.0 / self.terms(axes))
    }

    #[track_caller]
    fn over_rms(self, axes: AxisSet, eps: f64) -> Self {
        self * (self.square().average(axes, true) + eps).rsqrt()
    }

    #[track_caller]
    fn variance(self, axes: AxisSet, keep: bool, correction: f64) -> Self {
        let squares = self.centred(axes).square().reduce(Reduction::Sum, axes, keep);
        squares / (self.terms(axes) - correction).max(0.0)
    }

    #[track_caller]
    fn p_norm(self, axes: AxisSet, keep: bool, p: f64) -> Self {
        assert!(p > 0.0, "norm: the order {p} is not positive");
        match p {
            1.0 => self.abs().reduce(Reduction::Sum, axes, keep),
            2.0 => self.square().reduce(Reduction::Sum, axes, keep).sqrt(),
            f64::INFINITY => self.abs().reduce(Reduction::Max, axes, keep),
            _ => self.abs().pow(p).reduce(Reduction::Sum, axes, keep).pow(p.recip()),
        }
    }
}
