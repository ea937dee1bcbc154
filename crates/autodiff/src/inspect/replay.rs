//! A recorded tape as a function of some of its leaves.

use std::collections::HashSet;

use rand::RngExt;
use tapegrad_kernels::Float;
use tapegrad_kernels::math::{Binary, Unary};

use super::external::{linearised, widened};
use super::{OpSite, hold, share};
use crate::graph::{Ancestry, Graph, Id, Op, Reduction};
use crate::tape::{Bindings, Values, Var};
use crate::tensor::{Tensor, seeded};

/// How often [`Replay::rounding`] runs the function.
const SHAKES: usize = 4;
/// By how many roundings it shakes each value: enough not to be rounded away itself.
const SHAKE: f64 = 8.0;

/// What a tape recorded, as a function of some leaves that can be run again at other points.
///
/// All else keeps the value that it had, detached values and random masks included. An op that
/// declares a surrogate gradient becomes the affine function with that gradient. A replay computes
/// in `f64` whatever the tape's type, except inside a [`CustomOp`](crate::CustomOp).
pub struct Replay {
    pub(super) graph: Graph,
    pub(super) bindings: Bindings<f64>,
    /// Each with the number that it is bound under.
    pub(super) leaves: Vec<(Id, usize)>,
    pub(super) outputs: Vec<Id>,
    /// The leaves and the nodes that change with them, in order.
    pub(super) live: Vec<Id>,
    /// Those that are not smooth.
    switches: Vec<(Id, OpSite)>,
    surrogates: Vec<OpSite>,
    epsilon: f64,
}

impl Replay {
    /// `outputs` as a function of `leaves`.
    ///
    /// # Panics
    /// If there is no leaf.
    pub fn new<'t, T: Float>(leaves: &[Var<'t, T>], outputs: &[Var<'t, T>]) -> Self {
        let (tape, outputs) =
            (leaves[0].tape, outputs.iter().map(|var| var.id).collect::<Vec<_>>());
        let mut graph = tape.with_graph(Clone::clone);
        let mut bindings = Bindings::default();
        let leaf_ids: Vec<Id> = leaves.iter().map(|leaf| leaf.id).collect();
        let live = live_nodes(&graph, &leaf_ids, &outputs);
        let bind = |&id: &Id| (id, hold(&mut graph, &mut bindings, id, &tape.evaluate(id).cast()));
        let leaves: Vec<_> = leaf_ids.iter().map(bind).collect();

        let (mut surrogates, mut epsilon) = (Vec::new(), f64::EPSILON);
        for &id in &live {
            // A leaf has been cut off from its op.
            let Some(op) = graph.op(id).external_slot().and(tape.external_of(id)) else { continue };
            let inputs: Vec<Id> = graph.upstream_of(id).collect();
            let function = if op.is_surrogate() {
                surrogates.push(OpSite::of(tape, id));
                linearised(
                    op,
                    inputs.iter().map(|&id| tape.evaluate(id)).collect(),
                    tape.evaluate(id),
                )
            } else if matches!(graph.op(id), Op::Call(_)) {
                epsilon = T::epsilon().as_f64();
                widened(op)
            } else {
                continue;
            };
            graph.make_call(id, bindings.externals.len() as u32);
            let shapes = inputs.iter().map(|&input| graph.shape(input).into()).collect();
            bindings.externals.push((function, shapes));
        }

        let is_live = |id: &Id| live.binary_search(id).is_ok();
        let used = Ancestry::of(outputs.iter().copied(), |id, next| {
            next.extend(graph.sources(id).iter().filter(|_| is_live(&id)));
        });
        let (live, fixed): (Vec<Id>, Vec<Id>) = used.ids.into_iter().partition(is_live);
        for id in fixed {
            hold(&mut graph, &mut bindings, id, &tape.evaluate(id).cast());
        }
        let switches = live.iter().filter(|&&id| is_switch(graph.op(id)));
        let switches = switches.map(|&id| (id, OpSite::of(tape, id))).collect();
        Self { graph, bindings, leaves, outputs, live, switches, surrogates, epsilon }
    }

    /// The relative precision of the coarsest arithmetic in it.
    pub fn epsilon(&self) -> f64 {
        self.epsilon
    }

    /// The ops in it that declare a surrogate gradient.
    pub fn surrogates(&self) -> &[OpSite] {
        &self.surrogates
    }

    /// The outputs at the recorded point.
    pub fn values(&self) -> Vec<Tensor<f64>> {
        self.outputs_in(&self.evaluate(&self.bindings))
    }

    /// How far rounding to a relative precision of `epsilon` can move each element of each output.
    /// It is measured, by shaking every intermediate value by that much and watching the outputs.
    pub fn rounding(&self, epsilon: f64) -> Vec<Tensor<f64>> {
        let (graph, exact, mut rng) = (&self.graph, self.evaluate(&self.bindings), seeded(0));
        let centres = self.outputs_in(&exact);
        let mut spreads: Vec<_> =
            centres.iter().map(|centre| Tensor::zeros(centre.shape())).collect();
        for _ in 0..SHAKES {
            let mut values = Values::default();
            for &id in &self.live {
                values.evaluate(graph, &self.bindings, &[id]);
                let value = values.get(graph, id);
                let size = match graph.op(id) {
                    Op::Identity | Op::Reshape | Op::View(_) | Op::Surrogate(_) => continue,
                    // Flipping a mask would be a kink, and no rounding.
                    op if is_stepwise(op) => {
                        values.replace(graph, id, exact.get(graph, id));
                        continue;
                    }
                    // Its tail is a difference of numbers near one, times its input.
                    Op::Unary(Unary::Gelu) => values.get(graph, graph.sources(id)[0]),
                    _ => value.clone(),
                };
                let shake = |value: f64, size: f64| {
                    let shaken = value + size * SHAKE * epsilon * rng.random_range(-1.0..1.0);
                    if value.is_finite() { shaken } else { value }
                };
                values.replace(graph, id, value.zip_map(&size, shake));
            }
            values.evaluate(graph, &self.bindings, &self.outputs);
            let shaken = self.outputs_in(&values);
            for ((spread, centre), shaken) in spreads.iter_mut().zip(&centres).zip(shaken) {
                let moved = shaken.zip_map(centre, |a, b| (a - b).abs() / SHAKE);
                *spread = moved.zip_map(spread, f64::max);
            }
        }
        spreads
    }

    /// The first op that takes another branch, as ReLU does on the other side of zero, when the
    /// first leaf's entries from `start` on move by `step · direction`.
    pub fn kink(&self, start: usize, direction: &[f64], step: f64) -> Option<&OpSite> {
        if self.switches.is_empty() {
            return None;
        }
        let (mut bindings, slot) = (share(&self.bindings), self.leaves[0].1);
        let entries = &mut bindings.tensors[slot].values_mut()[start..];
        entries.iter_mut().zip(direction).for_each(|(entry, along)| *entry += step * along);
        let (here, there) = (self.evaluate(&self.bindings), self.evaluate(&bindings));
        let switched = |id: Id| branch(&self.graph, &here, id) != branch(&self.graph, &there, id);
        self.switches.iter().find(|(id, _)| switched(*id)).map(|(_, site)| site)
    }

    pub(super) fn evaluate(&self, bindings: &Bindings<f64>) -> Values<f64> {
        let mut values = Values::default();
        values.evaluate(&self.graph, bindings, &self.outputs);
        values
    }

    fn outputs_in(&self, values: &Values<f64>) -> Vec<Tensor<f64>> {
        self.outputs.iter().map(|&id| values.get(&self.graph, id)).collect()
    }
}

/// The nodes between the leaves and the outputs, in order, leaving out what is detached.
fn live_nodes(graph: &Graph, leaves: &[Id], outputs: &[Id]) -> Vec<Id> {
    let mut used =
        Ancestry::of(outputs.iter().copied(), |id, next| next.extend(graph.inputs(id))).ids;
    // The value of an op with its own rule may detach freely, since no gradient goes that way.
    let mut bodies = HashSet::new();
    for &id in used.iter().filter(|&&id| matches!(graph.op(id), Op::Surrogate(_))) {
        let last_input = graph.upstream_of(id).max().unwrap_or(id);
        let inside = |id: &&Id| **id > last_input;
        let value = graph.sources(id).iter().filter(inside).copied();
        bodies.extend(
            Ancestry::of(value, |id, next| next.extend(graph.sources(id).iter().filter(inside)))
                .ids,
        );
    }
    let mut live: HashSet<Id> = leaves.iter().copied().collect();
    used.retain(|id| {
        let follows = graph.op(*id) != Op::Detach || bodies.contains(id);
        if follows && graph.inputs(*id).iter().any(|input| live.contains(input)) {
            live.insert(*id);
        }
        live.contains(id)
    });
    used
}

/// Whether an op is constant between its jumps.
fn is_stepwise(op: Op) -> bool {
    matches!(
        op,
        Op::Unary(Unary::Floor | Unary::Ceil | Unary::Round | Unary::Sign)
            | Op::Binary(Binary::Less | Binary::LessEqual | Binary::Equal)
    )
}

/// Whether an op has jumps or corners.
fn is_switch(op: Op) -> bool {
    is_stepwise(op)
        || matches!(
            op,
            Op::Unary(Unary::Relu | Unary::Abs)
                | Op::Binary(Binary::Maximum | Binary::Minimum | Binary::Clip | Binary::Huber)
                | Op::Binary(Binary::Leaky | Binary::LeakySlope)
                | Op::Reduce { by: Reduction::Max | Reduction::FirstMax | Reduction::Min, .. }
        )
}

/// Numbers that stay the same for as long as a switch stays on one smooth piece.
fn branch(graph: &Graph, values: &Values<f64>, id: Id) -> Tensor<f64> {
    let (value, input) =
        (values.get(graph, id), |i: usize| values.get(graph, graph.sources(id)[i]));
    let order = |a: f64, b: f64| f64::from(i8::from(a > b) - i8::from(a < b));
    match graph.op(id) {
        op if is_stepwise(op) => value,
        Op::Binary(Binary::Leaky | Binary::LeakySlope) => {
            input(0).broadcast_to(value.shape()).map(|x| order(x, 0.0))
        }
        Op::Binary(function) => {
            let [a, b] = [0, 1].map(|i| input(i).broadcast_to(value.shape()));
            let is_even = matches!(function, Binary::Clip | Binary::Huber);
            a.zip_map(&b, |a, b| order(a, b) + if is_even { order(a, -b) } else { 0.0 })
        }
        Op::Reduce { axes, .. } => {
            let all = input(0);
            let kept = |(axis, &len): (usize, &usize)| if axes.contains(axis) { 1 } else { len };
            let kept: Vec<usize> = all.shape().iter().enumerate().map(kept).collect();
            all.zip_map(&value.reshape(kept).broadcast_to(all.shape()), order)
        }
        _ => input(0).map(|x| order(x, 0.0)),
    }
}
