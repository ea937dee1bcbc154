//! A user's op whose value comes from plain Rust.

use std::panic::Location;
use std::sync::Arc;

use tapegrad_kernels::Float;

use super::short_name;
use crate::graph::{Op, Site};
use crate::tape::{Context, External, Gradients, Var};
use crate::tensor::{Shape, Tensor};

/// An op of `N` inputs that computes its value in plain Rust and its gradients in ops.
///
/// ```
/// use tapegrad_autodiff::{CustomOp, Tape, Tensor, Var, tensor};
///
/// struct Hypot;
///
/// impl CustomOp<f64, 2> for Hypot {
///     fn forward(&self, [a, b]: [Tensor<f64>; 2]) -> Tensor<f64> {
///         a.zip_map(&b, f64::hypot)
///     }
///     fn backward<'t>(
///         &self,
///         inputs: [Var<'t, f64>; 2],
///         y: Var<'t, f64>,
///         upstream: Var<'t, f64>,
///     ) -> [Var<'t, f64>; 2] {
///         inputs.map(|side| upstream * side / y)
///     }
/// }
///
/// let tape = Tape::new();
/// let (a, b) = (tape.scalar(3.0), tape.scalar(4.0));
/// assert_eq!(Hypot.apply([a, b]).grad(b).item(), 0.8);
/// ```
pub trait CustomOp<T: Float, const N: usize>: Sized + Send + Sync + 'static {
    /// Whether the gradients are on purpose not the derivative. See
    /// [`surrogate_gradient`](crate::surrogate_gradient).
    const SURROGATE: bool = false;

    /// The shape of the value, which is needed before it is computed. It is the first input's
    /// unless this says otherwise. This is also the place to refuse shapes.
    fn shape(&self, inputs: [&[usize]; N]) -> Vec<usize> {
        inputs[0].to_vec()
    }

    /// The value.
    fn forward(&self, inputs: [Tensor<T>; N]) -> Tensor<T>;

    /// The gradient of each input, at that input's shape, given that of the output.
    fn backward<'t>(
        &self,
        inputs: [Var<'t, T>; N],
        output: Var<'t, T>,
        upstream: Var<'t, T>,
    ) -> [Var<'t, T>; N];

    /// Records it.
    #[track_caller]
    fn apply<'t>(self, inputs: [Var<'t, T>; N]) -> Var<'t, T> {
        const { assert!(N > 0, "a custom op needs an input") };
        let shapes = inputs.map(Var::shape);
        let shape = self.shape(shapes.each_ref().map(|shape| &**shape));
        let call = Call::<Self, N> { op: self, shape: shape[..].into(), site: Location::caller() };
        inputs[0].tape.external(Op::Call, Arc::new(call), &inputs, &shape)
    }
}

struct Call<Custom, const N: usize> {
    op: Custom,
    shape: Shape,
    site: Site,
}

impl<T: Float, Custom: CustomOp<T, N>, const N: usize> External<T> for Call<Custom, N> {
    fn name(&self) -> &'static str {
        short_name::<Custom>()
    }

    fn is_surrogate(&self) -> bool {
        Custom::SURROGATE
    }

    fn compute(&self, inputs: &[&[T]], shapes: &[Shape], output: &mut [T]) {
        let inputs = std::array::from_fn(|i| Tensor::from_slice(inputs[i], &shapes[i]));
        let value = self.op.forward(inputs);
        assert!(
            *value.shape() == *self.shape,
            "{} at {}: `forward` gave the shape {:?}, but `shape` says {:?}",
            self.name(),
            self.site,
            value.shape(),
            self.shape
        );
        output.copy_from_slice(&value.values());
    }

    fn rule<'t>(&self, it: Context<'_, 't, T>) -> Gradients<'t, T> {
        self.op
            .backward(std::array::from_fn(|i| it.inputs[i]), it.output, it.upstream)
            .map(Some)
            .into()
    }
}
