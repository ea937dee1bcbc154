//! The reverse sweep. It prunes, accumulates and undoes broadcasts, so that rules need not.

use std::collections::HashMap;

use smallvec::SmallVec;
use tapegrad_kernels::Float;

use super::checkpoint::Stretches;
use crate::graph::{Ancestry, Id, Op, Reindex};
use crate::ops::{self, Gradient};
use crate::tape::{Context, External, Gradients, Tape, Var};
use crate::tensor::shape::same;

/// Records the gradient by each node of `by`, given the upstream gradients of some outputs.
/// A node that no gradient reaches has none.
pub(crate) fn sweep<'t, T: Float>(
    seeds: &[(Var<'t, T>, Var<'t, T>)],
    by: &[Id],
) -> Vec<Option<Var<'t, T>>> {
    let (Some(&(first, _)), Some(&earliest)) = (seeds.first(), by.iter().min()) else {
        return vec![None; by.len()];
    };
    let mut sweep = Sweep::new(first.tape, seeds.iter().map(|seed| seed.0.id), by, earliest);
    for &(output, upstream) in seeds {
        sweep.add(output, upstream);
    }
    let outer_origin = first.tape.recorder.borrow().origin;
    for position in (0..sweep.nodes.ids.len()).rev() {
        let id = sweep.nodes.ids[position];
        first.tape.recorder.borrow_mut().origin = outer_origin.or(Some(id));
        let upstream = sweep.total(position);
        sweep.stretches.leave(first.tape, Some(id));
        if let Some(upstream) = upstream {
            sweep.pass_back(first.tape.var(id), upstream);
        }
    }
    sweep.stretches.leave(first.tape, None);
    first.tape.recorder.borrow_mut().origin = outer_origin;
    by.iter().map(|&id| Some(first.tape.var(sweep.sums[sweep.nodes.position(id)?]?))).collect()
}

struct Sweep<'t, T> {
    tape: &'t Tape<T>,
    /// The nodes that the outputs depend on, and by position among them:
    nodes: Ancestry,
    /// whether each depends on a node whose gradient is wanted,
    active: Vec<bool>,
    /// its gradient so far,
    sums: Vec<Option<Id>>,
    /// and the gradients of its views, which would each cost its whole size if added one by one.
    parts: HashMap<usize, (Vec<Var<'t, T>>, Vec<Reindex>)>,
    stretches: Stretches,
}

impl<'t, T: Float> Sweep<'t, T> {
    fn new(tape: &'t Tape<T>, outputs: impl Iterator<Item = Id>, by: &[Id], earliest: Id) -> Self {
        tape.with_graph(|graph| {
            let upstream_of = |id: Id| graph.upstream_of(id).filter(|&parent| parent >= earliest);
            let nodes = Ancestry::of(outputs, |id, parents| {
                upstream_of(id).for_each(|id| parents.push(id))
            })
            .indexed();
            let mut active = vec![false; nodes.ids.len()];
            by.iter()
                .filter_map(|&id| nodes.position(id))
                .for_each(|position| active[position] = true);
            for (position, &id) in nodes.ids.iter().enumerate() {
                active[position] = active[position]
                    || upstream_of(id)
                        .any(|parent| nodes.position(parent).is_some_and(|parent| active[parent]));
            }
            Self {
                tape,
                sums: vec![None; active.len()],
                nodes,
                active,
                parts: HashMap::new(),
                stretches: Stretches::default(),
            }
        })
    }

    fn active_position(&self, var: Var<'t, T>) -> Option<usize> {
        self.nodes.position(var.id).filter(|&position| self.active[position])
    }

    #[inline]
    fn add(&mut self, to: Var<'t, T>, gradient: Var<'t, T>) {
        if let Some(position) = self.active_position(to) {
            let sum = &mut self.sums[position];
            *sum = Some(sum.map_or(gradient, |sum| self.tape.var(sum) + gradient).id);
        }
    }

    /// A node's whole gradient, once everything after it has been passed back.
    fn total(&mut self, position: usize) -> Option<Var<'t, T>> {
        if !self.parts.is_empty()
            && let Some((parts, views)) = self.parts.remove(&position)
        {
            let node = self.tape.var(self.nodes.ids[position]);
            self.add(node, self.tape.assemble("view", &parts, &views, &node.shape()));
        }
        self.sums[position].map(|sum| self.tape.var(sum))
    }

    fn pass_back(&mut self, output: Var<'t, T>, upstream: Var<'t, T>) {
        let (op, inputs) = output.parts();
        let mut context = Context { inputs: &inputs, output, upstream };
        let recomputed: SmallVec<_, 4>;
        // The rules of views read the node itself, and no value.
        if !self.stretches.is_empty() && !matches!(op, Op::View(_) | Op::Assemble(_)) {
            recomputed = inputs.iter().map(|&input| self.stretches.value_of(input)).collect();
            (context.inputs, context.output) = (&recomputed, self.stretches.value_of(output));
        }
        match op {
            Op::Call(_) => return self.pass_back_external(output, &inputs, context),
            Op::Surrogate(_) => {
                context.inputs = &context.inputs[1..];
                return self.pass_back_external(output, &inputs[1..], context);
            }
            Op::Checkpoint(start) if self.active_position(inputs[0]).is_some() => {
                self.stretches.enter(start, inputs[0]);
            }
            _ => {}
        }
        for (number, &input) in inputs.iter().enumerate() {
            let Some(position) = self.active_position(input).filter(|_| op.passes_gradient(number))
            else {
                continue;
            };
            match ops::rule(op, number, &context) {
                Gradient::None => {}
                Gradient::Whole(gradient) if same_shape(gradient, input) => {
                    self.add(input, gradient)
                }
                Gradient::Whole(gradient) => {
                    assert!(
                        matches!(op, Op::Binary(_)),
                        "{}",
                        wrong_shape(output, number, gradient, input)
                    );
                    self.add(input, gradient.sum_to(&input.shape()));
                }
                Gradient::Part(gradient, view) => {
                    let (parts, views) = self.parts.entry(position).or_default();
                    parts.push(gradient);
                    views.push(*view);
                }
                Gradient::Through { value, by, upstream } => {
                    let seed = (value.broadcast_to(upstream.shape()), upstream);
                    sweep(&[seed], &[by.id])
                        .into_iter()
                        .flatten()
                        .for_each(|gradient| self.add(input, gradient));
                }
            }
        }
    }

    fn pass_back_external(
        &mut self,
        node: Var<'t, T>,
        inputs: &[Var<'t, T>],
        it: Context<'_, 't, T>,
    ) {
        if inputs.iter().all(|&input| self.active_position(input).is_none()) {
            return;
        }
        self.tape.ran_external_rule.set(true);
        let external = self.tape.external_of(node.id).expect("the node is external");
        for (&input, gradient) in inputs.iter().zip(checked_rule(&*external, node, it)) {
            gradient.into_iter().for_each(|gradient| self.add(input, gradient));
        }
    }
}

/// What the rule of an external function gives, if that fits its inputs. A refusal names `node`.
pub(super) fn checked_rule<'t, T: Float>(
    external: &dyn External<T>,
    node: Var<'t, T>,
    it: Context<'_, 't, T>,
) -> Gradients<'t, T> {
    let (inputs, gradients) = (it.inputs, external.rule(it));
    let (given, wanted) = (gradients.len(), inputs.len());
    assert!(given == wanted, "{} gave {given} gradients for {wanted} inputs", describe(node));
    for (number, (&input, gradient)) in inputs.iter().zip(&gradients).enumerate() {
        if let Some(gradient) = *gradient {
            let here = std::ptr::eq(gradient.tape, node.tape);
            assert!(here, "{} gave a gradient on another tape", describe(node));
            assert!(same_shape(gradient, input), "{}", wrong_shape(node, number, gradient, input));
        }
    }
    gradients
}

fn same_shape<T: Float>(a: Var<'_, T>, b: Var<'_, T>) -> bool {
    a.tape.with_graph(|graph| {
        (graph.is_scalar(a.id) && graph.is_scalar(b.id))
            || same(graph.shape(a.id), graph.shape(b.id))
    })
}

fn describe<T: Float>(node: Var<'_, T>) -> String {
    format!(
        "the rule of {} at {}",
        node.tape.op_name(node.id),
        node.tape.with_graph(|graph| graph.site(node.id))
    )
}

fn wrong_shape<T: Float>(
    node: Var<'_, T>,
    number: usize,
    gradient: Var<'_, T>,
    input: Var<'_, T>,
) -> String {
    format!(
        "{} gave a gradient of shape {:?} for input {number}, of shape {:?}",
        describe(node),
        gradient.shape(),
        input.shape()
    )
}
