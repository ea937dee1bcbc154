//! Ops that users define. Their rules are written in ops, so they have every order and run in plans.

use std::panic::Location;
use std::sync::Arc;

use tapegrad_kernels::Float;
use tapegrad_kernels::math::Math;

use crate::graph::{Ancestry, Id, Op, Site};
use crate::tape::{External, Operand, Var};
use crate::tensor::{Shape, Tensor};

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
    /// Whether the slope is on purpose not the derivative. See [`surrogate_gradient`].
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
///     fn backward<'t>(&self, inputs: [Var<'t, f64>; 2], y: Var<'t, f64>, upstream: Var<'t, f64>) -> [Var<'t, f64>; 2] {
///         inputs.map(|side| upstream * side / y)
///     }
/// }
///
/// let tape = Tape::new();
/// let (a, b) = (tape.scalar(3.0), tape.scalar(4.0));
/// assert_eq!(Hypot.apply([a, b]).grad(b).item(), 0.8);
/// ```
pub trait CustomOp<T: Float, const N: usize>: Sized + Send + Sync + 'static {
    /// Whether the gradients are on purpose not the derivative. See [`surrogate_gradient`].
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

/// Records `forward`, with `backward` in place of its automatic gradient: a steadier or cheaper
/// way to the true derivative. `backward` takes the inputs, the output and the upstream gradient.
///
/// ```
/// use tapegrad_autodiff::{Tape, custom_gradient};
///
/// let tape = Tape::<f32>::new();
/// let x = tape.scalar(100.0);
/// let y = custom_gradient([x], |[x]| x.exp().ln_1p(), |[x], _, upstream| [upstream * x.sigmoid()]);
/// assert_eq!(y.grad(x).item(), 1.0);
/// ```
///
/// # Panics
/// If `forward` uses a parameter that is not among the inputs, since its gradient would be lost.
#[track_caller]
pub fn custom_gradient<'t, T: Float, const N: usize>(
    inputs: [Var<'t, T>; N],
    forward: impl for<'a> FnOnce([Var<'a, T>; N]) -> Var<'a, T>,
    backward: impl for<'a> Fn([Var<'a, T>; N], Var<'a, T>, Var<'a, T>) -> [Var<'a, T>; N]
    + Send
    + Sync
    + 'static,
) -> Var<'t, T> {
    let name = "custom_gradient";
    with_rule(name, false, of_only(name, inputs, forward(inputs)), inputs, backward)
}

/// Like [`custom_gradient`], for a gradient that is on purpose not the derivative. The gradient
/// checker reports it as such, and does not call it wrong.
///
/// ```
/// use tapegrad_autodiff::{Tape, surrogate_gradient};
///
/// let tape = Tape::<f32>::new();
/// let x = tape.scalar(1.3);
/// let straight_through = surrogate_gradient([x], |[x]| x.round(), |_, _, upstream| [upstream]);
/// assert_eq!((straight_through.item(), straight_through.grad(x).item()), (1.0, 1.0));
/// ```
#[track_caller]
pub fn surrogate_gradient<'t, T: Float, const N: usize>(
    inputs: [Var<'t, T>; N],
    forward: impl for<'a> FnOnce([Var<'a, T>; N]) -> Var<'a, T>,
    backward: impl for<'a> Fn([Var<'a, T>; N], Var<'a, T>, Var<'a, T>) -> [Var<'a, T>; N]
    + Send
    + Sync
    + 'static,
) -> Var<'t, T> {
    let name = "surrogate_gradient";
    with_rule(name, true, of_only(name, inputs, forward(inputs)), inputs, backward)
}

impl<T: Float> Var<'_, T> {
    /// The name and line of each op with a surrogate gradient that this value's gradient passes.
    pub fn surrogates(self) -> Vec<(String, &'static Location<'static>)> {
        let externals = &self.tape.bindings.borrow().externals;
        self.tape.with_graph(|graph| {
            let passed = Ancestry::of([self.id], |id, next| next.extend(graph.upstream_of(id)));
            let surrogate = |id: Id| {
                let (Op::Call(slot) | Op::Surrogate(slot)) = graph.op(id) else { return None };
                let external = &externals[slot as usize].0;
                external.is_surrogate().then(|| (external.name().to_owned(), graph.site(id)))
            };
            passed.ids.into_iter().filter_map(surrogate).collect()
        })
    }
}

/// `value`, unless a gradient could flow from it to a parameter past the inputs.
#[track_caller]
fn of_only<'t, T: Float, const N: usize>(
    name: &str,
    inputs: [Var<'t, T>; N],
    value: Var<'t, T>,
) -> Var<'t, T> {
    let inside = |id: &Id| inputs.iter().all(|input| input.id != *id);
    let stray = value.tape.with_graph(|graph| {
        let body = Ancestry::of([value.id].into_iter().filter(inside), |id, next| {
            next.extend(graph.upstream_of(id).filter(inside))
        });
        body.ids.into_iter().find(|&id| matches!(graph.op(id), Op::Param(_)))
    });
    if let Some(param) = stray {
        panic!(
            "{name}: a parameter of shape {:?} would get no gradient; make it an input or detach it",
            value.tape.var(param).shape()
        );
    }
    value
}

#[track_caller]
fn with_rule<'t, T: Float, const N: usize>(
    name: &'static str,
    surrogate: bool,
    value: Var<'t, T>,
    inputs: [Var<'t, T>; N],
    backward: impl for<'a> Fn([Var<'a, T>; N], Var<'a, T>, Var<'a, T>) -> [Var<'a, T>; N]
    + Send
    + Sync
    + 'static,
) -> Var<'t, T> {
    let rule = Arc::new(Rule::<_, N> { name, surrogate, backward });
    value.tape.external(Op::Surrogate, rule, &[&[value], &inputs[..]].concat(), &value.shape())
}

/// A type's name without its path and parameters.
fn short_name<Type>() -> &'static str {
    let path = std::any::type_name::<Type>().split('<').next().unwrap_or_default();
    path.rsplit("::").next().unwrap_or(path)
}

struct Rule<Backward, const N: usize> {
    name: &'static str,
    surrogate: bool,
    backward: Backward,
}

impl<T: Float, Backward, const N: usize> External<T> for Rule<Backward, N>
where
    Backward: for<'a> Fn([Var<'a, T>; N], Var<'a, T>, Var<'a, T>) -> [Var<'a, T>; N] + Send + Sync,
{
    fn name(&self) -> &'static str {
        self.name
    }

    fn is_surrogate(&self) -> bool {
        self.surrogate
    }

    fn compute(&self, _: &[&[T]], _: &[Shape], _: &mut [T]) {
        unreachable!("the value is on the tape")
    }

    fn rule<'t>(
        &self,
        inputs: &[Var<'t, T>],
        output: Var<'t, T>,
        upstream: Var<'t, T>,
    ) -> Vec<Option<Var<'t, T>>> {
        (self.backward)(std::array::from_fn(|i| inputs[i]), output, upstream).map(Some).into()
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

    fn rule<'t>(
        &self,
        inputs: &[Var<'t, T>],
        output: Var<'t, T>,
        upstream: Var<'t, T>,
    ) -> Vec<Option<Var<'t, T>>> {
        self.op.backward(std::array::from_fn(|i| inputs[i]), output, upstream).map(Some).into()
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
