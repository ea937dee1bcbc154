//! The batching transform: what was recorded for one row is recorded again with a leading axis.

use std::sync::Arc;

use smallvec::SmallVec;
use tapegrad_kernels::{Dims, Float};

use super::batched_external::Batched;
use crate::graph::{Ancestry, AxisSet, Graph, Id, Op, Pattern, Reindex, Step};
use crate::tape::{Operand, Var};
use crate::tensor::shape::MAX_RANK;

/// What `f` gives for each row of the `batches`, stacked. `name` heads a refusal.
#[track_caller]
pub(super) fn map_rows<'t, T: Float>(
    name: &str,
    batches: &[Var<'t, T>],
    f: impl Fn(&[Var<'t, T>]) -> Vec<Var<'t, T>>,
) -> Vec<Var<'t, T>> {
    let (tape, rows) = (batches[0].tape, common_rows(name, batches));
    let row = |number: usize| -> (_, Vec<_>) {
        let index = tape.constant(number as f64).fresh();
        (index, batches.iter().map(|&batch| row_of(batch, index)).collect())
    };
    let (start, (index, first)) = (tape.len() as Id, row(0));
    let outputs = f(&first);
    for output in &outputs {
        output.on(tape);
    }
    let escapes = tape.bindings.borrow().requested().any(|id| id >= start);
    assert!(!escapes, "{name}: `Tape::output` and `Tape::assign` would see only one of the rows");

    // What was done with a value that left the tape is not in the graph, so it holds for one row.
    let is_read_draw = |id: Id| {
        tape.var(id).has_been_read() && tape.with_graph(|graph| graph.op(id) == Op::Random)
    };
    let was_read =
        first.iter().any(|row| row.has_been_read()) || (start..tape.len() as Id).any(is_read_draw);
    if rows > 0 && was_read {
        let all: Vec<_> = [outputs].into_iter().chain((1..rows).map(|n| f(&row(n).1))).collect();
        let stack = |output: usize| {
            let parts: Vec<_> = all.iter().map(|row| with_lead(row[output], 1)).collect();
            Var::concat(&parts, 0)
        };
        return (0..all[0].len()).map(stack).collect();
    }

    let given = |id: Id| first.iter().position(|row| row.id == id).map(|input| batches[input]);
    let nodes = tape.with_graph(|graph| {
        Ancestry::of(outputs.iter().map(|output| output.id), |id, next| {
            if given(id).is_none() {
                next.extend(graph.inputs(id).iter().filter(|&&input| input >= start));
            }
        })
    });
    let mut batch = Batch { rows, start, nodes: nodes.indexed(), done: Vec::new() };
    let outer_model = tape.recorder.borrow().model;
    while let Some(&id) = batch.nodes.ids.get(batch.done.len()) {
        tape.recorder.borrow_mut().model = Some(id);
        let next_id = tape.len() as Id;
        let batched = match id == index.id {
            true => Some(tape.arange(rows)),
            false => given(id).or_else(|| batch.record(tape.var(id))),
        };
        batch.done.push((next_id, batched));
    }
    tape.recorder.borrow_mut().model = outer_model;
    outputs.iter().map(|&output| batch.stretched(output)).collect()
}

#[track_caller]
fn common_rows<T: Float>(name: &str, batches: &[Var<'_, T>]) -> usize {
    let first = batches[0].shape();
    assert!(!first.is_empty(), "{name}: a scalar has no rows");
    for batch in batches {
        let other = batch.on(batches[0].tape).shape();
        assert!(
            other.first() == first.first(),
            "{name}: the shapes {first:?} and {other:?} differ in their number of rows"
        );
    }
    first[0]
}

/// A row as a node of its own. It is picked by a variable, so that a gradient that flows on into
/// the batch lands in the right row. An empty batch gives zeros, which only lend their shape.
fn row_of<'t, T: Float>(batch: Var<'t, T>, index: Var<'t, T>) -> Var<'t, T> {
    let shape = batch.shape();
    match shape[0] {
        0 => batch.tape.zeros(&shape[1..]).fresh(),
        _ => batch.gather_node(0, index.reshape(vec![1; shape.len()])).reshape(&shape[1..]),
    }
}

fn led_by(rows: usize, shape: &[usize]) -> Dims {
    [rows].iter().chain(shape).copied().collect()
}

fn with_lead<T: Float>(var: Var<'_, T>, rows: usize) -> Var<'_, T> {
    var.broadcast_to(led_by(rows, &var.shape()))
}

/// The same axes behind a new leading one, which is a member if `lead`.
fn shifted(axes: AxisSet, lead: bool) -> AxisSet {
    assert!(!axes.contains(MAX_RANK - 1), "vmap: an op would have more than {MAX_RANK} axes");
    AxisSet(axes.0 << 1 | u16::from(lead))
}

fn shifted_view(view: &Reindex) -> Reindex {
    let steps = view.steps.iter().map(|&step| Step { source: shifted(step.source, false), ..step });
    Reindex {
        start: led_by(0, &view.start),
        steps: [Step::along(0)].into_iter().chain(steps).collect(),
    }
}

/// The node that holds the key of a random one, however often it has been recomputed.
fn key_of(graph: &Graph, random: Id) -> Id {
    let chain = std::iter::successors(Some(random), |&id| graph.sources(id).first().copied());
    chain.last().unwrap_or(random)
}

struct Batch<'t, T> {
    rows: usize,
    /// Where the recording for one row began.
    start: Id,
    nodes: Ancestry,
    /// For each of the nodes so far: the length of the tape when its turn came, and its value for
    /// all rows, unless they share one.
    done: Vec<(Id, Option<Var<'t, T>>)>,
}

impl<'t, T: Float> Batch<'t, T> {
    fn batched(&self, var: Var<'t, T>) -> Option<Var<'t, T>> {
        self.done[self.nodes.position(var.id)?].1
    }

    /// A value for all rows, even if they share it.
    fn stretched(&self, var: Var<'t, T>) -> Var<'t, T> {
        self.batched(var).unwrap_or_else(|| with_lead(var, self.rows))
    }

    /// A value for all rows, or with a leading axis of one.
    fn stretchable(&self, var: Var<'t, T>) -> Var<'t, T> {
        self.batched(var).unwrap_or_else(|| with_lead(var, 1))
    }

    /// Records a node for all rows, unless it is the same for each.
    fn record(&self, node: Var<'t, T>) -> Option<Var<'t, T>> {
        let (tape, (op, inputs)) = (node.tape, node.parts());
        let varies = |input: &Var<'t, T>| self.batched(*input).is_some();
        let draws = op == Op::Random && tape.with_graph(|it| key_of(it, node.id)) >= self.start;
        if !draws && !inputs.iter().any(varies) {
            return None;
        }
        let shape = led_by(self.rows, &node.shape());
        let all = |number: usize| self.stretched(inputs[number]);
        let as_it_is = |input: Var<'t, T>| self.batched(input).unwrap_or(input);
        let views = || -> SmallVec<_, 2> {
            tape.with_graph(|graph| graph.views(node.id).iter().map(shifted_view).collect())
        };
        Some(match op {
            Op::Random => tape.declare("rand", op, &[inputs[0].id], &[], &shape),
            Op::Identity | Op::Detach | Op::Barrier | Op::Unary(_) => all(0).same_shape(op),
            Op::Recomputed => all(0).standing_for(all(1)),
            Op::Checkpoint(start) => {
                let first = self.nodes.ids.partition_point(|&id| id < start);
                all(0).checkpoint_from(self.done.get(first).map_or(tape.len() as Id, |it| it.0))
            }
            Op::Chain(_) => tape.declare("slope", op, &[0, 1, 2].map(|n| all(n).id), &[], &shape),
            Op::Binary(function) => {
                let [a, b] = [inputs[0], inputs[1]].map(|input| {
                    let Some(batched) = self.batched(input) else { return input };
                    let mut lined_up = batched.shape().0;
                    lined_up.splice(1..1, (lined_up.len()..shape.len()).map(|_| 1));
                    batched.reshape(lined_up)
                });
                a.binary(function, b)
            }
            Op::Reduce { by, axes, keep } => all(0).reduce(by, shifted(axes, false), keep),
            Op::Contract(Pattern { a, b, out }) => {
                let (a, b) = (shifted(a, varies(&inputs[0])), shifted(b, varies(&inputs[1])));
                let pattern = Pattern { a, b, out: shifted(out, true) };
                as_it_is(inputs[0]).contract("matmul", as_it_is(inputs[1]), pattern)
            }
            Op::Reshape => all(0).reshape(&shape),
            Op::View(_) => all(0).view("view", views().remove(0), &shape),
            Op::Assemble(_) => {
                let parts: Vec<_> = (0..inputs.len()).map(all).collect();
                tape.assemble("assemble", &parts, &views(), &shape)
            }
            Op::Gather(axis) => self
                .stretchable(inputs[0])
                .gather_node(usize::from(axis) + 1, self.stretchable(inputs[1])),
            Op::Scatter(axis) => {
                all(0).scatter_node(usize::from(axis) + 1, self.stretchable(inputs[1]), &shape)
            }
            Op::Call(_) => {
                let function = Batched::of(node, self.rows, inputs.iter().map(varies));
                let inputs: Vec<_> = inputs.iter().copied().map(as_it_is).collect();
                tape.external(Op::Call, Arc::new(function), &inputs, &shape)
            }
            Op::Surrogate(_) => {
                let rule = Batched::of(node, self.rows, inputs[1..].iter().map(varies));
                let others = inputs[1..].iter().copied().map(as_it_is);
                let inputs: Vec<_> = [all(0)].into_iter().chain(others).collect();
                tape.external(Op::Surrogate, Arc::new(rule), &inputs, &shape)
            }
            Op::Input(_)
            | Op::Param(_)
            | Op::Pooled(_)
            | Op::PooledParam(_)
            | Op::Constant
            | Op::Iota => {
                unreachable!("a leaf has no input that varies")
            }
        })
    }
}
