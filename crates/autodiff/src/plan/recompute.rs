//! Makes large, cheap values again in a later stage instead of keeping them, if that stage reads
//! what they are made from anyway. That saves their memory, and two trips through it.

use std::collections::{HashMap, HashSet};

use tapegrad_kernels::Formula;
use tapegrad_kernels::math::{Binary, Unary};

use super::flow::{Flow, Role, Value};
use super::lower::Work;

/// Values with fewer numbers than this stay in cache between stages.
const LEAST_LEN: usize = 64 << 10;
/// The most ops and views in a chain that is made again.
const DEPTH: usize = 3;

struct Rewriter<'a, 'g> {
    old: &'a Flow<'g>,
    /// Each value with the stages whose blocks read it.
    reads: HashSet<(usize, usize)>,
    values: Vec<Value<'g>>,
    /// The new number of each old value, and of its copies by stage.
    renumbered: Vec<usize>,
    copies: HashMap<(usize, usize), usize>,
}

pub(super) fn recompute(flow: &mut Flow<'_>) {
    let in_blocks = flow.values.iter().filter(|value| value.role != Role::Whole);
    let reads = in_blocks.flat_map(|it| it.inputs.iter().map(|&input| (input, it.stage)));
    let is_far = |&(input, stage): &(usize, usize)| flow.values[input].stage < stage;
    let (reads, copies) = (reads.filter(is_far).collect(), HashMap::new());
    let mut rewriter =
        Rewriter { old: flow, reads, values: Vec::new(), renumbered: Vec::new(), copies };
    if !rewriter.reads.iter().any(|&(number, stage)| rewriter.repays(number, stage, DEPTH)) {
        return;
    }
    for value in &flow.values {
        let number = rewriter.add(value, value.stage);
        rewriter.renumbered.push(number);
    }
    flow.values = rewriter.values;
    flow.prune();
}

impl<'g> Rewriter<'_, 'g> {
    /// Whether `stage` had better make this value again.
    fn repays(&self, number: usize, stage: usize, depth: usize) -> bool {
        let value = &self.old.values[number];
        let is_cheap = matches!(
            value.work,
            Work::View(_)
                | Work::Map(
                    Formula::MulAdd
                        | Formula::Unary(Unary::Relu)
                        | Formula::Binary(Binary::Add | Binary::Sub | Binary::Mul)
                )
        );
        let is_at_hand = |&input: &usize| {
            let it = &self.old.values[input];
            (!value.is_free() && (it.len() < LEAST_LEN || self.reads.contains(&(input, stage))))
                || self.repays(input, stage, depth - 1)
        };
        let is_kept = value.role == Role::Rows && value.stage < stage && value.output.is_none();
        is_cheap
            && is_kept
            && value.len() >= LEAST_LEN
            && depth > 0
            && value.inputs.iter().all(is_at_hand)
    }

    /// Appends `value` to `stage`, after the copies that it reads.
    fn add(&mut self, value: &Value<'g>, stage: usize) -> usize {
        let mut value = Value { stage, ..value.clone() };
        for input in &mut value.inputs {
            *input = if value.role == Role::Whole || !self.repays(*input, stage, DEPTH) {
                self.renumbered[*input]
            } else if let Some(&copy) = self.copies.get(&(*input, stage)) {
                copy
            } else {
                let copy = self.add(&self.old.values[*input], stage);
                self.copies.insert((*input, stage), copy);
                copy
            };
        }
        self.values.push(value);
        self.values.len() - 1
    }
}
