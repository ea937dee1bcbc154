//! A user's function of one number.

use tapegrad_kernels::Float;
use tapegrad_kernels::math::Math;

use super::gradient::with_rule;
use super::short_name;
use crate::tape::{Operand, Var};

/// A function of one number beside its slope, applied to each element.
///
/// Both are recorded as ordinary ops. What they pass to [`Math::constant`] is an input of the
/// plan, so a field may change on every step.
///
/// ```
/// use tapegrad_autodiff::{Elementwise, Math, Tape, tensor};
///
/// struct Huber { delta: f64 }
///
/// impl Elementwise for Huber {
///     fn value<M: Math>(&self, x: M) -> M {
///         let (delta, half) = (x.constant(self.delta), x.constant(0.5));
///         x.abs().less(delta).choose(half * x * x, delta * (x.abs() - half * delta))
///     }
///     fn slope<M: Math>(&self, x: M, _y: M) -> M {
///         let delta = x.constant(self.delta);
///         x.abs().less(delta).choose(x, delta * x.sign())
///     }
/// }
///
/// let tape = Tape::<f64>::new();
/// let x = tape.input(&tensor![-2.5, 0.5]);
/// assert_eq!(Huber { delta: 1.0 }.apply([x]).sum().grad(x).to_vec(), [-1.0, 0.5]);
/// ```
pub trait Elementwise: Sized + Send + Sync + 'static {
    /// Whether the slope is on purpose not the derivative. See
    /// [`surrogate_gradient`](crate::surrogate_gradient).
    const SURROGATE: bool = false;

    /// The function.
    fn value<M: Math>(&self, x: M) -> M;

    /// Its derivative at `x`, where its value is `y`.
    fn slope<M: Math>(&self, x: M, y: M) -> M;

    /// Records it.
    #[track_caller]
    fn apply<'t, T: Float>(self, [x]: [Var<'t, T>; 1]) -> Var<'t, T> {
        let value = self.value(Live(x)).0.broadcast_to(x.shape());
        with_rule(short_name::<Self>(), Self::SURROGATE, value, [x], move |[x], y, upstream| {
            [upstream.mul_or_zero(self.slope(Live(x), Live(y)).0)]
        })
    }
}

/// A variable whose constants are inputs of the graph, and no part of its identity.
#[derive(Clone, Copy)]
struct Live<'t, T>(Var<'t, T>);

macro_rules! live_operators {
    ($($Operator:ident $method:ident)*) => {$(
        impl<T: Float> std::ops::$Operator for Live<'_, T> {
            type Output = Self;

            #[track_caller]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }
    )*};
}

live_operators!(Add add Sub sub Mul mul Div div);

impl<T: Float> std::ops::Neg for Live<'_, T> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        Self(-self.0)
    }
}

macro_rules! live_functions {
    ($($group:ident { $($Function:ident $method:ident $doc:literal,)* })*) => {$($(
        #[track_caller]
        fn $method(self) -> Self {
            Self(self.0.$method())
        }
    )*)*};
}

impl<T: Float> Math for Live<'_, T> {
    #[track_caller]
    fn constant(self, value: f64) -> Self {
        Self(value.on(self.0.tape))
    }

    #[track_caller]
    fn less(self, other: Self) -> Self {
        Self(self.0.lt(other.0))
    }

    #[track_caller]
    fn choose(self, then: Self, otherwise: Self) -> Self {
        Self(self.0.select(then.0, otherwise.0))
    }

    tapegrad_kernels::with_unary_functions!(live_functions);
}
