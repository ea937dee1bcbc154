//! The first pass: takes the nodes that the outputs need, merges equal ones, folds constants and
//! leaves broadcasting to the ops that do it anyway.

use rustc_hash::FxHashMap;

use smallvec::SmallVec;
use tapegrad_kernels::math::{Binary, Unary};
use tapegrad_kernels::{Dims, Fold, Formula};

use super::flow::{Flow, Value};
use super::lower::{Source, Work};
use crate::graph::{Ancestry, Graph, Id, Op, Reindex};
use crate::tensor::shape::{broadcast, count};

/// A node's value, and the form of it that is cheapest to read elementwise, which broadcasts to it.
#[derive(Clone, Copy)]
struct Forms {
    full: Option<usize>,
    compact: usize,
}

#[derive(Default)]
struct Simplifier<'g> {
    flow: Flow<'g>,
    known: FxHashMap<(Work<'g>, SmallVec<usize, 4>, Dims), usize>,
}

pub(super) fn simplify<'g>(graph: &'g Graph, outputs: &[Id]) -> Flow<'g> {
    let needed =
        Ancestry::of(outputs.iter().copied(), |id, parents| parents.extend(graph.sources(id)))
            .indexed();
    let position = |id: Id| needed.position(id).expect("inputs are ancestors");
    let (mut simplifier, mut forms) =
        (Simplifier::default(), Vec::<Forms>::with_capacity(needed.ids.len()));
    for &id in &needed.ids {
        let (work, shape, sources) = (Work::of(graph, id), graph.shape(id), graph.sources(id));
        let compact = |input: &Id| forms[position(*input)].compact;
        let mut full = |input: &Id| simplifier.full(forms[position(*input)], graph, *input);
        let is_input = |input: Id| matches!(graph.op(input), Op::Input(_));
        let is_of_input = |input: Id| match graph.op(input) {
            Op::View(_) => is_input(graph.sources(input)[0]),
            _ => is_input(input) && graph.shape(input).len() > 1,
        };
        let made = match work {
            // The edges of a checkpoint are the only aliases that stay, and equal nothing else.
            Work::Alias if matches!(graph.op(id), Op::Barrier | Op::Checkpoint(_)) => {
                let (value, number) = (
                    Value::new(work, [full(&sources[0])], shape, id),
                    simplifier.flow.values.len(),
                );
                simplifier.flow.values.push(value);
                Forms { full: Some(number), compact: number }
            }
            Work::Alias => forms[position(sources[0])],
            Work::View(view) if undoes(graph, sources[0], view, shape) => {
                forms[position(graph.sources(sources[0])[0])]
            }
            Work::View(view) if view.is_broadcast(graph.shape(sources[0]), shape) => {
                let (input, compact) = (full(&sources[0]), compact(&sources[0]));
                Forms { full: Some(simplifier.add(Value::new(work, [input], shape, id))), compact }
            }
            // Sliding windows repay a copy of an input in whichever layout suits them.
            Work::View(view) if view.has_windows() && is_of_input(sources[0]) => {
                let (input, own) = (full(&sources[0]), graph.shape(sources[0]));
                let copy = simplifier.add(Value::new(Work::Map(Formula::Copy), [input], own, id));
                let windows = simplifier.add(Value::new(work, [copy], shape, id));
                Forms { full: Some(windows), compact: windows }
            }
            // An input that is seen across its grain is turned once, not by each op that reads it.
            Work::View(view)
                if is_input(sources[0]) && view.is_across(graph.shape(sources[0]).len()) =>
            {
                let input = full(&sources[0]);
                let seen = simplifier.add(Value::new(work, [input], shape, id));
                let copy = simplifier.add(Value::new(Work::Map(Formula::Copy), [seen], shape, id));
                Forms { full: Some(seen), compact: copy }
            }
            // Such a copy also serves folds, products of images, and gathers that take most of it.
            Work::Reduce { .. } | Work::Contract { .. } | Work::Gather(_) => {
                let takes_copy = |own: &[usize]| match work {
                    Work::Contract { .. } => own.len() > 3,
                    Work::Gather(_) => count(own) <= 2 * count(shape),
                    _ => true,
                };
                let inputs = sources.iter().map(|input| {
                    let (full, compact) =
                        (simplifier.full(forms[position(*input)], graph, *input), compact(input));
                    let [own, other] = [full, compact].map(|it| &simplifier.flow.values[it].shape);
                    if own == other && takes_copy(own) { compact } else { full }
                });
                let value = Value::new(work, inputs, shape, id);
                let result = simplifier.add_fold(value);
                Forms { full: Some(result), compact: result }
            }
            Work::Map(formula) => Forms {
                full: None,
                compact: simplifier.map(formula, sources.iter().map(compact).collect(), id),
            },
            _ => {
                let value = Value::new(work, sources.iter().map(full), shape, id);
                let full = simplifier.add(value);
                // A constant stays one under any view, and is then no work for a map to read.
                let inner = sources
                    .first()
                    .map(compact)
                    .filter(|_| matches!(work, Work::Reshape | Work::View(_)));
                let constant =
                    inner.filter(|&inner| simplifier.flow.values[inner].constant().is_some());
                Forms { full: Some(full), compact: constant.unwrap_or(full) }
            }
        };
        forms.push(made);
    }
    for (number, &id) in outputs.iter().enumerate() {
        let value = simplifier.full(forms[position(id)], graph, id);
        simplifier.claim(value, number as u32);
    }
    simplifier.flow.prune();
    simplifier.flow
}

/// Whether `view`, of the given shape, turns the view `inner` back into what that looks at.
fn undoes(graph: &Graph, inner: Id, view: &Reindex, shape: &[usize]) -> bool {
    matches!(graph.op(inner), Op::View(_))
        && graph.shape(graph.sources(inner)[0]) == shape
        && graph.views(inner)[0].inverse(shape, graph.shape(inner)).as_ref() == Some(view)
}

impl<'g> Simplifier<'g> {
    fn add(&mut self, value: Value<'g>) -> usize {
        let values = &mut self.flow.values;
        *self.known.entry((value.work, value.inputs.clone(), value.shape.clone())).or_insert_with(
            || {
                values.push(value);
                values.len() - 1
            },
        )
    }

    /// The same, but a sum of negated numbers becomes a negated sum, which is less to negate.
    fn add_fold(&mut self, mut value: Value<'g>) -> usize {
        let (input, negate) =
            (&self.flow.values[value.inputs[0]], Work::Map(Formula::Unary(Unary::Negate)));
        if input.work != negate || !matches!(value.work, Work::Reduce { fold: Fold::Sum, .. }) {
            return self.add(value);
        }
        value.inputs[0] = input.inputs[0];
        let sum = self.add(value.clone());
        self.add(Value::new(negate, [sum], &value.shape, value.node))
    }

    /// The value of node `id` at its own shape.
    fn full(&mut self, forms: Forms, graph: &Graph, id: Id) -> usize {
        match forms.full {
            Some(full) => full,
            None if *self.flow.values[forms.compact].shape == *graph.shape(id) => forms.compact,
            None => {
                self.add(Value::new(Work::Map(Formula::Copy), [forms.compact], graph.shape(id), id))
            }
        }
    }

    fn constant(&mut self, value: f64, node: Id) -> usize {
        self.add(Value::new(Work::Source(Source::Constant(value.to_bits())), [], &[], node))
    }

    /// A square's slope as `(scale · a) · b`, which can join a sum. That pays if `a` is small, or
    /// if the scale takes the place of a negation, as in the higher derivatives of `tanh`.
    fn as_scaled_product(&self, formula: Formula, inputs: &[usize]) -> Option<(f64, [usize; 2])> {
        use Formula::{Chain, Unary as Function};
        let first = &self.flow.values[*inputs.first()?];
        match (formula, first.work) {
            (Chain(Unary::Square), Work::Map(Function(Unary::Negate))) => {
                Some((-2.0, [inputs[1], first.inputs[0]]))
            }
            (Function(Unary::Negate), Work::Map(Chain(Unary::Square))) => {
                Some((-2.0, [first.inputs[1], first.inputs[0]]))
            }
            (Chain(Unary::Square), _)
                if first.constant().is_some()
                    || first.len() < self.flow.values[inputs[1]].len() =>
            {
                Some((2.0, [inputs[0], inputs[1]]))
            }
            _ => None,
        }
    }

    /// An elementwise value, at the least shape that its inputs broadcast to.
    fn map(&mut self, mut formula: Formula, mut inputs: SmallVec<usize, 4>, node: Id) -> usize {
        if let Some((scale, [scaled, other])) = self.as_scaled_product(formula, &inputs) {
            let scale = self.constant(scale, node);
            let scaled = self.map(Formula::Binary(Binary::Mul), [scale, scaled][..].into(), node);
            return self.map(Formula::Binary(Binary::MulOrZero), [scaled, other][..].into(), node);
        }
        let constants: SmallVec<_, 3> =
            inputs.iter().map(|&input| self.flow.values[input].constant()).collect();
        let mut constant = |value: f64| self.constant(value, node);
        let ordinary = |value: f64| (value as f32).is_normal();
        match (formula, &constants[..]) {
            (Formula::Unary(Unary::Negate), &[Some(a)]) => return constant(-a),
            (Formula::Binary(Binary::Mul | Binary::MulOrZero), &[a, b]) => match (a, b) {
                (Some(a), Some(b)) if [a, b, a * b].into_iter().all(ordinary) => {
                    return constant(a * b);
                }
                (Some(1.0), _) => return inputs[1],
                (_, Some(1.0)) => return inputs[0],
                _ if a.or(b).is_some_and(ordinary) => formula = Formula::Binary(Binary::Mul),
                _ => {}
            },
            _ => {}
        }
        if matches!(formula, Formula::Binary(Binary::Add | Binary::Mul | Binary::MulOrZero)) {
            inputs.sort_unstable();
        }
        let stretch = |shape: Dims, &input: &usize| {
            broadcast(&shape, &self.flow.values[input].shape).expect("checked when recorded")
        };
        let shape = inputs.iter().fold(Dims::new(), stretch);
        self.add(Value::new(Work::Map(formula), inputs, &shape, node))
    }

    /// Has a value computed straight into an output where it can be, and copied there otherwise.
    fn claim(&mut self, number: usize, output: u32) {
        let values = &mut self.flow.values;
        let mut root = number;
        while values[root].work == Work::Reshape {
            root = values[root].inputs[0];
        }
        if values[root].is_free() || values[root].output.is_some() {
            values.push(Value::new(
                Work::Map(Formula::Copy),
                [root],
                &values[root].shape,
                values[number].node,
            ));
            root = values.len() - 1;
        }
        values[root].output = Some(output);
    }
}
