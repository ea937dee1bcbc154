//! The slope of a replay, chained from the slopes of its ops. It uses their values and no rule.

use std::collections::HashMap;

use tapegrad_kernels::Float;
use tapegrad_kernels::math::Binary;

use super::{Replay, hold, share};
use crate::graph::{Graph, Id, Op, Reduction};
use crate::tape::{Bindings, Values};
use crate::tensor::Tensor;

/// The most partial derivatives that are taken of an op whose structure is not known.
const PARTIALS: usize = 4096;

/// The slope of a function of one number at a point, and the error of that slope.
type Differentiate<'a> = &'a dyn Fn(&mut dyn FnMut(f64) -> f64, f64) -> [f64; 2];

/// How fast each element of a node changes, and the error of that.
type Slopes = [Tensor<f64>; 2];

impl Replay {
    /// The slopes of each output and their errors, as the first leaf's entries from `start` on move
    /// along `direction`. Each op is differentiated alone at the values that it met, so no op's
    /// rounding can hide another's slope. There is none if an opaque op is too large for that.
    pub fn slopes_by_ops(
        &self,
        start: usize,
        direction: &[f64],
        differentiate: Differentiate<'_>,
    ) -> Option<Vec<Slopes>> {
        let (mut graph, mut bindings) = (self.graph.clone(), share(&self.bindings));
        let still = |id: Id| [(); 2].map(|()| Tensor::zeros(self.graph.shape(id)));
        let (leaf, mut moved) = (self.leaves[0].0, still(self.leaves[0].0));
        moved[0].values_mut()[start..][..direction.len()].copy_from_slice(direction);
        let mut slopes = HashMap::from([(leaf, moved)]);
        for &id in self.live.iter().filter(|&&id| id != leaf) {
            let (op, mut sum) = (Alone { graph: &graph, bindings: &bindings, id }, still(id));
            let mut sources = graph.sources(id).to_vec();
            sources.sort_unstable();
            sources.dedup();
            for source in sources {
                let Some(incoming) = slopes.get(&source) else { continue };
                let term = op.carry(source, incoming, differentiate)?;
                sum = [0, 1].map(|i| sum[i].zip_map(&term[i], |a, b| a + b));
            }
            sum[1] = sum[1].zip_map(&sum[0], |error, slope| error + f64::EPSILON * slope.abs());
            slopes.insert(id, sum);
            let value = op.run(&|_, value| value);
            hold(&mut graph, &mut bindings, id, &value);
        }
        let of_output = |&id: &Id| slopes.get(&id).cloned().unwrap_or_else(|| still(id));
        Some(self.outputs.iter().map(of_output).collect())
    }
}

/// A node whose sources are all held at their values.
struct Alone<'a> {
    graph: &'a Graph,
    bindings: &'a Bindings<f64>,
    id: Id,
}

impl Alone<'_> {
    fn value_of(&self, source: Id) -> Tensor<f64> {
        let mut values = Values::default();
        values.evaluate(self.graph, self.bindings, &[source]);
        values.get(self.graph, source)
    }

    /// Its value after a `change` to that of each source.
    fn run(&self, change: &dyn Fn(Id, Tensor<f64>) -> Tensor<f64>) -> Tensor<f64> {
        let (mut values, sources) = (Values::default(), self.graph.sources(self.id));
        values.evaluate(self.graph, self.bindings, sources);
        for &source in sources {
            values.replace(self.graph, source, change(source, self.value_of(source)));
        }
        values.evaluate(self.graph, self.bindings, &[self.id]);
        values.get(self.graph, self.id)
    }

    /// What the slopes of one source add to the node's.
    fn carry(
        &self,
        source: Id,
        [slopes, errors]: &Slopes,
        differentiate: Differentiate<'_>,
    ) -> Option<Slopes> {
        // An op that is linear in the source is its own derivative.
        let linear = |others: [fn(f64) -> f64; 2]| {
            let of = |own: &Tensor<f64>, other: fn(f64) -> f64| {
                self.run(&|id, value| if id == source { own.clone() } else { value.map(other) })
            };
            Some([of(slopes, others[0]), of(errors, others[1]).map(f64::abs)])
        };
        let (op, sources) = (self.graph.op(self.id), self.graph.sources(self.id));
        if is_additive(op) {
            return linear([|_| 0.0; 2]);
        }
        let is_factor = match op {
            Op::Binary(Binary::Mul | Binary::MulOrZero) | Op::Contract(_) => true,
            Op::Gather(_) | Op::Scatter(_) => source == sources[0],
            _ => false,
        };
        if is_factor && sources[0] != sources[1] {
            return linear([|other| other, f64::abs]);
        }

        let (point, slopes, errors) = (self.value_of(source), slopes.values(), errors.values());
        let moving: Vec<usize> =
            (0..slopes.len()).filter(|&from| slopes[from] != 0.0 || errors[from] != 0.0).collect();
        let mut sum = [(); 2].map(|()| Tensor::zeros(self.graph.shape(self.id)));
        let (len, entries) = (sum[0].len(), point.values());
        let mut add = |from: usize, to: usize, function: &mut dyn FnMut(f64) -> f64| {
            let [partial, error] = differentiate(function, entries[from]);
            sum[0].values_mut()[to] += partial * slopes[from];
            sum[1].values_mut()[to] +=
                (partial.abs() + error) * errors[from] + error * slopes[from].abs();
        };
        for &from in &moving {
            if let Op::Unary(function) = op {
                add(from, from, &mut |x| f64::backend().unary(function, x));
                continue;
            } else if moving.len() * len > PARTIALS {
                return None;
            }
            let moved_to = |x: f64| {
                let moved =
                    Tensor::from_fn(point.shape(), |i| if i == from { x } else { entries[i] });
                self.run(&|id, value| if id == source { moved.clone() } else { value }).to_vec()
            };
            let mut runs = HashMap::new();
            for to in 0..len {
                add(from, to, &mut |x| runs.entry(x.to_bits()).or_insert_with(|| moved_to(x))[to]);
            }
        }
        Some(sum)
    }
}

/// Whether an op only moves, adds or subtracts the elements of its sources.
fn is_additive(op: Op) -> bool {
    matches!(
        op,
        Op::Identity
            | Op::Detach
            | Op::Surrogate(_)
            | Op::Checkpoint(_)
            | Op::Barrier
            | Op::Recomputed
            | Op::Reshape
            | Op::View(_)
            | Op::Assemble(_)
            | Op::Binary(Binary::Add | Binary::Sub)
            | Op::Reduce { by: Reduction::Sum, .. }
    )
}
