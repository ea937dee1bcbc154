//! The builder that sets up a check.

use tapegrad_autodiff::{Float, Tape, Tensor, Var};
use tapegrad_nn::Module;

use crate::blame::culprits;
use crate::pass::ByHand;
use crate::plain::PlainCheck;
use crate::report::Report;
use crate::search::Effort;
use crate::taped::{Options, Recording};

/// Records the function at a point, and returns the variables to check it by and its outputs.
type Record<'a, T> =
    dyn for<'t> Fn(&'t Tape<T>, &[Tensor<T>]) -> (Vec<Var<'t, T>>, Vec<Var<'t, T>>) + 'a;

/// The gradient of each input, or none, given the point and the upstream gradients.
type Formula<'a, T> = dyn Fn(&[Tensor<T>], &[Tensor<T>]) -> Vec<Option<Tensor<T>>> + 'a;

/// Checks derivatives against finite differences. `N` is the number of inputs of a function.
///
/// The function is recorded once, in training mode, and that recording is replayed. So dropout
/// masks and detached values stay fixed, and a model is left as it was.
///
/// ```
/// use tapegrad_autodiff::{custom_gradient, tensor};
/// use tapegrad_gradcheck::{GradCheck, Pattern};
///
/// let report = GradCheck::of(|[x]| {
///     let cosine = custom_gradient([x], |[x]| x.cos(), |[x], _, upstream| [upstream * x.sin()]);
///     cosine.exp()
/// })
/// .at([tensor![0.3, 1.1, 2.0]])
/// .run();
/// assert!(!report.passed());
/// assert_eq!(report.culprits[0].inputs[0].pattern, Some(Pattern::Sign));
/// ```
#[must_use = "a check does nothing until `run` or `assert`"]
pub struct GradCheck<'a, T = f64, const N: usize = 0> {
    record: Box<Record<'a, T>>,
    names: Vec<String>,
    point: Vec<Tensor<T>>,
    by_hand: Option<Box<Formula<'a, T>>>,
    options: Options,
}

impl<'a> GradCheck<'a> {
    /// A check of a function of `N` tensors in `f64`, the type that shows the smallest mistakes.
    /// For `f32` there is [`GradCheck::new`].
    pub fn of<const N: usize>(
        function: impl for<'t> Fn([Var<'t, f64>; N]) -> Var<'t, f64> + 'a,
    ) -> GradCheck<'a, f64, N> {
        Self::new(function)
    }

    /// A check of a plain function against its plain `gradient` at `point`. No tape is involved.
    pub fn plain<T: Float>(
        value: impl Fn(&[T]) -> T + Sync + 'a,
        gradient: impl Fn(&[T]) -> Vec<T> + Sync + 'a,
        point: &[T],
    ) -> PlainCheck<'a, T> {
        let (value, gradient) = (Box::new(value), Box::new(gradient));
        PlainCheck { value, gradient, point: point.to_vec(), effort: Effort::default() }
    }
}

impl<'a, T: Float> GradCheck<'a, T> {
    /// A check of a function of `N` tensors in either type: `GradCheck::<f32>::new(..)`.
    pub fn new<const N: usize>(
        function: impl for<'t> Fn([Var<'t, T>; N]) -> Var<'t, T> + 'a,
    ) -> GradCheck<'a, T, N> {
        Self::many(move |inputs| [function(inputs)])
    }

    /// A check of a function with `M` outputs.
    pub fn many<const N: usize, const M: usize>(
        function: impl for<'t> Fn([Var<'t, T>; N]) -> [Var<'t, T>; M] + 'a,
    ) -> GradCheck<'a, T, N> {
        const { assert!(M > 0, "a function to check needs an output") };
        let names = (0..N).map(|position| format!("input {position}")).collect();
        GradCheck::recording(names, move |tape, point| {
            let inputs: [_; N] = std::array::from_fn(|i| tape.input(&point[i]));
            (inputs.to_vec(), function(inputs).to_vec())
        })
    }

    /// A check of what `record` returns, usually a loss, by each trainable parameter of `model`.
    pub fn module<M: Module<T>>(
        model: &'a M,
        record: impl for<'t> Fn(&M, &'t Tape<T>) -> Var<'t, T> + 'a,
    ) -> Self {
        let trainable = model.named_params().into_iter().filter(|(_, param)| param.is_trainable());
        let (names, params): (Vec<_>, Vec<_>) = trainable.unzip();
        Self::recording(names, move |tape, _| {
            let output = record(model, tape);
            (params.iter().map(|param| tape.param(param)).collect(), vec![output])
        })
    }

    /// Adds a third opinion on a module's scalar loss: gradients by parameter name.
    ///
    /// # Panics
    /// If a name is not that of a trainable parameter.
    #[track_caller]
    pub fn by_hand_named(
        mut self,
        gradients: impl IntoIterator<Item = (impl AsRef<str>, Tensor<T>)>,
    ) -> Self {
        let mut by_position = vec![None; self.names.len()];
        for (name, gradient) in gradients {
            let (name, names) = (name.as_ref(), &self.names);
            let Some(position) = names.iter().position(|known| known == name) else {
                panic!("GradCheck: {name:?} is not among the trainable parameters {names:?}");
            };
            by_position[position] = Some(gradient);
        }
        self.by_hand = Some(Box::new(move |_, upstreams| {
            let [upstream] = *upstreams[0].values() else {
                panic!(
                    "GradCheck: gradients by name need a scalar loss, not the shape {:?}",
                    upstreams[0].shape()
                );
            };
            by_position.iter().map(|it| Some(it.as_ref()?.map(|entry| entry * upstream))).collect()
        }));
        self
    }
}

impl<'a, T: Float, const N: usize> GradCheck<'a, T, N> {
    fn recording(
        names: Vec<String>,
        record: impl for<'t> Fn(&'t Tape<T>, &[Tensor<T>]) -> (Vec<Var<'t, T>>, Vec<Var<'t, T>>) + 'a,
    ) -> Self {
        let options = Options { order: 1, forward_mode: false, effort: Effort::default() };
        Self { record: Box::new(record), names, point: Vec::new(), by_hand: None, options }
    }

    /// The point at which to check.
    pub fn at(mut self, point: [Tensor<T>; N]) -> Self {
        self.point = point.iter().map(Tensor::contiguous).collect();
        self
    }

    /// What the report calls the inputs.
    pub fn named(mut self, names: [&str; N]) -> Self {
        self.names.splice(..N, names.map(str::to_owned));
        self
    }

    /// Adds a third opinion: the gradient of each input, given the inputs and the upstream gradient.
    pub fn by_hand(
        self,
        gradients: impl Fn([&Tensor<T>; N], &Tensor<T>) -> [Tensor<T>; N] + 'a,
    ) -> Self {
        self.by_hand_many(move |inputs, [upstream]| gradients(inputs, upstream))
    }

    /// The same for a function with `M` outputs, each with its upstream gradient.
    pub fn by_hand_many<const M: usize>(
        mut self,
        gradients: impl Fn([&Tensor<T>; N], [&Tensor<T>; M]) -> [Tensor<T>; N] + 'a,
    ) -> Self {
        const { assert!(N > 0, "a module takes its gradients through `by_hand_named`") };
        self.by_hand = Some(Box::new(move |point, upstreams| {
            let outputs = upstreams.len();
            assert!(
                outputs == M,
                "GradCheck: the function has {outputs} outputs but the gradient by hand takes {M}"
            );
            let inputs = std::array::from_fn(|i| &point[i]);
            gradients(inputs, std::array::from_fn(|i| &upstreams[i])).map(Some).into()
        }));
        self
    }

    /// Checks every order of derivative up to this one. It stops at the first that fails.
    ///
    /// # Panics
    /// If `order` is zero.
    #[track_caller]
    pub fn order(mut self, order: usize) -> Self {
        assert!(order > 0, "GradCheck: the lowest order is 1");
        self.options.order = order;
        self
    }

    /// Checks forward mode ([`Var::jvp`]) as well as reverse mode.
    pub fn forward_mode(mut self) -> Self {
        self.options.forward_mode = true;
        self
    }

    /// For large models: checks each input along random directions, and bisects down to the entry
    /// only where they do not agree.
    pub fn quick(mut self) -> Self {
        self.options.effort.quick = true;
        self
    }

    /// The seed of the upstream gradients, the directions and any dropout masks. It starts as 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.options.effort.seed = seed;
        self
    }

    /// Runs the check.
    ///
    /// # Panics
    /// If there is no point or nothing to check, or a gradient by hand has the wrong shape.
    #[track_caller]
    pub fn run(&self) -> Report {
        let (tape, seed) = (Tape::new(), self.options.effort.seed);
        let recording = self.record_on(&tape);
        let by_hand = self
            .by_hand
            .as_ref()
            .map(|formula| |upstreams: &[Tensor<T>]| formula(&self.point, upstreams));
        let reports =
            recording.check(self.options, by_hand.as_ref().map(|it| it as &ByHand<'_, T>));
        let culprits = culprits(&recording, &reports, seed);
        Report::new::<T>(reports, culprits)
    }

    /// Runs the check, and panics with the report unless it [passes](Report::passed).
    #[track_caller]
    pub fn assert(&self) {
        self.run().assert();
    }

    /// An SVG plot of how far finite differences are from autodiff as their step shrinks, for one
    /// entry (counted row by row) of the named input. A right gradient draws a V, and a wrong one a floor.
    ///
    /// # Panics
    /// If there is no such input or entry.
    #[track_caller]
    pub fn step_plot(&self, input: &str, entry: usize) -> String {
        self.record_on(&Tape::new()).plot(input, entry, self.options.effort)
    }

    #[track_caller]
    fn record_on<'t>(&self, tape: &'t Tape<T>) -> Recording<'t, T> {
        assert!(self.point.len() == N, "GradCheck: give the point to check with `.at([..])`");
        assert!(
            !self.names.is_empty(),
            "GradCheck: there is no input or trainable parameter to check"
        );
        tape.set_training(true);
        tape.reseed(self.options.effort.seed);
        let (leaves, outputs) = (self.record)(tape, &self.point);
        let inputs = self.names.iter().cloned().zip(leaves).collect();
        Recording { inputs, outputs, upstream_varies: false }
    }
}
