//! Runs a replay as a plan, at points near the recorded one.

use super::{Replay, hold, share};
use crate::diff::Lender;
use crate::graph::{AxisSet, Graph, Id, Op};
use crate::plan::Plan;
use crate::tape::Bindings;
use crate::tensor::Tensor;

/// A compiled [`Replay`]. Each thread needs its own.
pub struct Probe<'r> {
    replay: &'r Replay,
    /// For any move of the first leaf, and for the move of one entry. Each is compiled on first use.
    plans: [Option<Compiled>; 2],
}

struct Compiled {
    plan: Plan<f64>,
    bindings: Bindings<f64>,
    products: Vec<Product>,
    arena: Vec<f64>,
    outputs: Vec<Tensor<f64>>,
    /// The numbers that a move overwrote: where each is bound, its position and its value.
    undo: Vec<(usize, usize, f64)>,
}

impl Replay {
    /// A way to run it quickly, many times.
    pub fn probe(&self) -> Probe<'_> {
        Probe { replay: self, plans: [None, None] }
    }
}

impl Probe<'_> {
    /// The outputs when the first leaf's entries from `start` on move by `step · direction`.
    pub fn at(&mut self, start: usize, direction: &[f64], step: f64) -> &[Tensor<f64>] {
        let (replay, one_entry) = (self.replay, direction.len() == 1);
        let Compiled { plan, bindings, products, arena, outputs, undo } = self.plans
            [usize::from(one_entry)]
        .get_or_insert_with(|| Compiled::new(replay, one_entry));
        let (leaf, range) = (replay.leaves[0].1, start..start + direction.len());
        let recorded = &replay.bindings.tensors[leaf].values()[range.clone()];
        let entries = &mut bindings.tensors[leaf].values_mut()[range.clone()];
        for ((entry, recorded), along) in entries.iter_mut().zip(recorded).zip(direction) {
            *entry = recorded + step * along;
        }
        for product in products.iter() {
            let values = bindings.tensors[product.slot].values_mut();
            for (position, factor) in product.reach(start) {
                undo.push((product.slot, position, values[position]));
                values[position] += step * direction[0] * factor;
            }
        }
        plan.executable.run(
            &mut Lender { borrowed: &[], constants: &plan.constants, bindings, outputs },
            arena,
            &[],
        );
        bindings.tensors[leaf].values_mut()[range].copy_from_slice(recorded);
        for changed in undo.chunk_by(|a, b| a.0 == b.0) {
            let values = bindings.tensors[changed[0].0].values_mut();
            changed.iter().for_each(|&(_, position, value)| values[position] = value);
        }
        undo.clear();
        outputs
    }
}

impl Compiled {
    fn new(replay: &Replay, one_entry: bool) -> Self {
        let (mut graph, mut bindings) = (replay.graph.clone(), share(&replay.bindings));
        let mut products = Vec::new();
        if one_entry {
            let (values, leaf) = (replay.evaluate(&replay.bindings), replay.leaves[0].0);
            let is_fixed = |id: Id| replay.live.binary_search(&id).is_err();
            for &id in &replay.live {
                let (Op::Contract(pattern), &[a, b]) = (graph.op(id), graph.inputs(id)) else {
                    continue;
                };
                let sides = [(a, b, [pattern.a, pattern.b]), (b, a, [pattern.b, pattern.a])];
                let side = sides.into_iter().find(|side| side.0 == leaf && is_fixed(side.1));
                if let Some((_, other, [own, others])) = side {
                    let slot = hold(&mut graph, &mut bindings, id, &values.get(&replay.graph, id));
                    let factors = values.get(&replay.graph, other).to_vec();
                    let operands = [(leaf, own), (other, others), (id, pattern.out)];
                    products.push(Product::new(&graph, operands, slot, factors));
                }
            }
        }
        let outputs = replay.outputs.iter().map(|&id| Tensor::zeros(graph.shape(id))).collect();
        let plan = Plan::new(&graph, &replay.outputs);
        Self { plan, bindings, products, arena: Vec::new(), outputs, undo: Vec::new() }
    }
}

/// A matrix product of the leaf with something fixed. One entry of the leaf reaches only one line
/// of it, so the product is computed once and that line is updated.
struct Product {
    slot: usize,
    /// The other operand.
    factors: Vec<f64>,
    /// For each axis of the leaf, the last first: its length, and its strides in the other
    /// operand and in the product.
    axes: Vec<(usize, [usize; 2])>,
    /// The offsets of the line in the same two.
    line: Vec<[usize; 2]>,
}

impl Product {
    /// `operands` are the leaf, the other operand and the product, each with its labels.
    fn new(graph: &Graph, operands: [(Id, AxisSet); 3], slot: usize, factors: Vec<f64>) -> Self {
        let [leaf, other, product] = operands;
        let strides = |label: usize| {
            [other, product].map(|(id, labels)| {
                labels
                    .position(label)
                    .map_or(0, |axis| graph.shape(id)[axis + 1..].iter().product())
            })
        };
        let axes_of = |(id, labels): (Id, AxisSet)| labels.iter().zip(graph.shape(id).to_vec());
        let mut axes: Vec<_> = axes_of(leaf).map(|(label, len)| (len, strides(label))).collect();
        axes.reverse();
        let mut line = vec![[0, 0]];
        for (label, len) in axes_of(other).filter(|(label, _)| !leaf.1.contains(*label)) {
            let by: [usize; 2] = strides(label);
            let along =
                |&[a, b]: &[usize; 2]| (0..len).map(move |i| [a + i * by[0], b + i * by[1]]);
            line = line.iter().flat_map(along).collect();
        }
        Self { slot, factors, axes, line }
    }

    /// The positions in the product that an entry of the leaf reaches, each with its factor.
    fn reach(&self, mut entry: usize) -> impl Iterator<Item = (usize, f64)> {
        let (mut factor, mut position) = (0, 0);
        for &(len, strides) in &self.axes {
            factor += entry % len * strides[0];
            position += entry % len * strides[1];
            entry /= len;
        }
        self.line
            .iter()
            .map(move |offsets| (position + offsets[1], self.factors[factor + offsets[0]]))
    }
}
