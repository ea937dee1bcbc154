//! The derivative rules that a gradient passes through, each to be tried alone.

use std::collections::HashSet;

use tapegrad_kernels::Float;

use super::{OpSite, hold, share};
use crate::diff::sweep;
use crate::graph::{Ancestry, Id, Recorder};
use crate::tape::{Tape, Var};

/// The gradient by each of `by`, given outputs beside their upstream gradients. Unlike
/// [`Var::vjp`], it has none for a variable that no gradient reaches.
pub fn gradients<'t, T: Float>(
    seeds: &[(Var<'t, T>, Var<'t, T>)],
    by: &[Var<'t, T>],
) -> Vec<Option<Var<'t, T>>> {
    sweep(seeds, &by.iter().map(|var| var.id).collect::<Vec<_>>())
}

/// One use of an op's derivative rule.
pub struct Rule<'t, T> {
    /// The op.
    pub site: OpSite,
    /// Whether a user wrote the rule.
    pub custom: bool,
    output: Var<'t, T>,
    /// The inputs whose gradients matter, each after its position among the op's inputs.
    inputs: Vec<(usize, Id)>,
}

/// The rules on the way from `outputs` back to `leaves`, in the order of the tape.
pub fn rules<'t, T: Float>(leaves: &[Var<'t, T>], outputs: &[Var<'t, T>]) -> Vec<Rule<'t, T>> {
    let Some(tape) = outputs.first().map(|output| output.tape) else { return Vec::new() };
    let mut active: HashSet<Id> = leaves.iter().map(|leaf| leaf.id).collect();
    tape.with_graph(|graph| {
        let roots = outputs.iter().map(|output| output.id);
        let passed = Ancestry::of(roots, |id, next| next.extend(graph.upstream_of(id)));
        let rule = |id: Id| {
            let mut inputs: Vec<_> = graph.upstream_of(id).enumerate().collect();
            let mut seen = HashSet::new();
            inputs.retain(|(_, input)| active.contains(input) && seen.insert(*input));
            (!inputs.is_empty()).then(|| {
                active.insert(id);
                let custom = graph.op(id).external_slot().is_some();
                Rule { site: OpSite::of(tape, id), custom, output: tape.var(id), inputs }
            })
        };
        passed.ids.into_iter().filter_map(rule).collect()
    })
}

impl<T: Float> Rule<'_, T> {
    /// Calls `examine` with this op alone, on a tape where its inputs are leaves with the values
    /// that they had. It gets the inputs that matter, each after its position, and the output.
    pub fn alone<R>(
        &self,
        examine: impl for<'a> FnOnce(&[(usize, Var<'a, T>)], Var<'a, T>) -> R,
    ) -> R {
        let source = self.output.tape;
        let mut graph = source.with_graph(Clone::clone);
        let mut bindings = share(&source.bindings.borrow());
        for id in graph.upstream_of(self.output.id).collect::<Vec<_>>() {
            hold(&mut graph, &mut bindings, id, &source.evaluate(id));
        }
        let tape = Tape::new();
        tape.recorder.replace(Recorder::after(graph));
        tape.bindings.replace(bindings);
        let inputs: Vec<_> = self.inputs.iter().map(|&(at, id)| (at, tape.var(id))).collect();
        examine(&inputs, tape.var(self.output.id))
    }
}
