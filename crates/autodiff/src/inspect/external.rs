//! Stand-ins for custom ops, which make them fit for finite differences.

use std::sync::Arc;

use tapegrad_kernels::Float;

use crate::diff::sweep;
use crate::graph::Op;
use crate::tape::{Context, External, Gradients, Tape, Var};
use crate::tensor::{Shape, Tensor};

/// A function that is only ever computed.
struct Computed<F>(F);

impl<T: Float, F: Fn(Vec<Tensor<T>>, &mut [T]) + Send + Sync> External<T> for Computed<F> {
    fn name(&self) -> &'static str {
        "custom"
    }

    fn compute(&self, inputs: &[&[T]], shapes: &[Shape], output: &mut [T]) {
        let tensor = |(values, shape): (&&[T], &Shape)| Tensor::from_slice(values, shape);
        self.0(inputs.iter().zip(shapes).map(tensor).collect(), output);
    }

    fn rule<'t>(&self, _: Context<'_, 't, T>) -> Gradients<'t, T> {
        unreachable!("no gradient is taken through a stand-in")
    }
}

/// `op` between `f64`s. It still computes in its own type.
pub(super) fn widened<T: Float>(op: Arc<dyn External<T>>) -> Arc<dyn External<f64>> {
    Arc::new(Computed(move |inputs: Vec<Tensor<f64>>, output: &mut [f64]| {
        let shapes: Vec<Shape> = inputs.iter().map(|input| input.shape().into()).collect();
        let inputs: Vec<Vec<T>> = inputs.iter().map(|input| input.cast().into_vec()).collect();
        let mut narrow = vec![T::zero(); output.len()];
        op.compute(&inputs.iter().map(Vec::as_slice).collect::<Vec<_>>(), &shapes, &mut narrow);
        output.iter_mut().zip(narrow).for_each(|(wide, narrow)| *wide = narrow.as_f64());
    }))
}

/// The affine function that has `value` at `inputs`, and whose derivative is what the rule of `op`
/// says there. In place of a surrogate, it lets everything around it be checked.
pub(super) fn linearised<T: Float>(
    op: Arc<dyn External<T>>,
    inputs: Vec<Tensor<T>>,
    value: Tensor<T>,
) -> Arc<dyn External<f64>> {
    Arc::new(Computed(move |moved: Vec<Tensor<f64>>, output: &mut [f64]| {
        let tape = Tape::new();
        let vars: Vec<_> = inputs.iter().map(|input| tape.input(input)).collect();
        let upstream = tape.input(&Tensor::zeros(value.shape()));
        let moves =
            moved.iter().zip(&inputs).map(|(to, from)| to.zip_map(&from.cast(), |a, b| a - b));
        let it = Context { inputs: &vars, output: tape.input(&value), upstream };
        let gradients = op.rule(it).into_iter().zip(moves);
        let seeds: Vec<_> =
            gradients.filter_map(|(slope, by)| Some((slope?, tape.input(&by.cast())))).collect();
        let change = sweep(&seeds, &[upstream.id])[0].unwrap_or(upstream).value();
        output.copy_from_slice(&value.cast().zip_map(&change.cast(), |a: f64, b| a + b).values());
    }))
}

/// Makes a [`Replay`](super::Replay) of gradients run the custom rules on this tape afresh.
///
/// A rule that detaches or reads a value is right at first order and wrong at second. A replay of
/// what it recorded would hold that value fixed, and so repeat the mistake.
pub fn rerun_rules<T: Float>(tape: &Tape<T>) {
    rerun_from(tape, 0);
}

fn rerun_from<T: Float>(tape: &Tape<T>, first: usize) {
    for (op, _) in &mut tape.bindings.borrow_mut().externals[first..] {
        *op = Arc::new(Rerun(op.clone()));
    }
}

/// An op whose gradients take their values from a new run of its rule, and their own gradients
/// from the run that is on the tape.
struct Rerun<T>(Arc<dyn External<T>>);

impl<T: Float> External<T> for Rerun<T> {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn is_surrogate(&self) -> bool {
        self.0.is_surrogate()
    }

    fn compute(&self, inputs: &[&[T]], shapes: &[Shape], output: &mut [T]) {
        self.0.compute(inputs, shapes, output);
    }

    fn rule<'t>(&self, it: Context<'_, 't, T>) -> Gradients<'t, T> {
        let Context { inputs, output, upstream } = it;
        let (tape, known) = (output.tape, output.tape.bindings.borrow().externals.len());
        let recorded = self.0.rule(it);
        rerun_from(tape, known);
        let arguments = [&[output, upstream], inputs].concat();
        let rerun = |(number, recorded): (usize, Option<Var<'t, T>>)| {
            let (op, shape) = (self.0.clone(), recorded?.shape());
            let afresh = Computed(move |arguments: Vec<Tensor<T>>, gradient: &mut [T]| {
                let tape = Tape::new();
                let vars: Vec<_> = arguments.iter().map(|value| tape.input(value)).collect();
                let it = Context { inputs: &vars[2..], output: vars[0], upstream: vars[1] };
                match op.rule(it)[number] {
                    Some(value) => gradient.copy_from_slice(&value.value().values()),
                    None => gradient.fill(T::zero()),
                }
            });
            let value = tape.external(Op::Call, Arc::new(afresh), &arguments, &shape);
            Some(tape.external(Op::Surrogate, Arc::new(PassOn), &[value, recorded?], &shape))
        };
        recorded.into_iter().enumerate().map(rerun).collect()
    }
}

/// The rule of the identity.
struct PassOn;

impl<T> External<T> for PassOn {
    fn name(&self) -> &'static str {
        "identity"
    }

    fn compute(&self, _: &[&[T]], _: &[Shape], _: &mut [T]) {
        unreachable!("the value is on the tape")
    }

    fn rule<'t>(&self, it: Context<'_, 't, T>) -> Gradients<'t, T> {
        vec![Some(it.upstream)]
    }
}
