//! Sorts values into stages, which take turns to run whole and in blocks of rows.

use tapegrad_kernels::Formula;
use tapegrad_kernels::math::Binary;

use super::Numbers;
use super::cuts::{self, Cut};
use super::fence::Fence;
use super::flow::{Flow, Role, Value};
use super::lower::Work;
use super::rows::{Split, Turned, split};

/// Gives each value its stage and role, and returns the cut of each stage that has one.
pub(super) fn schedule(flow: &mut Flow<'_>, numbers: Numbers, turned: Turned) -> Vec<Option<Cut>> {
    let uses = flow.uses();
    // Weights of up to this many numbers cost blocks less than a break between stages would.
    let small = (flow.values.iter().map(|value| flow.effort(value)).sum::<usize>() / 64)
        .clamp(16 << 10, 48 << 10);
    let mut fence = Fence::default();
    for number in 0..flow.values.len() {
        let (role, stage) = place(flow, &flow.values[number], &uses, small);
        let stage = fence.delay(&flow.values[number], role, stage, flow.rows);
        (flow.values[number].role, flow.values[number].stage) = (role, stage);
    }
    let cuts = cuts::choose(flow, numbers, turned);
    // Stages without a cut join up, which keeps the order in which the user's code made values.
    let mut first_uncut = 0;
    let joined: Vec<_> = (0..cuts.len())
        .map(|stage| {
            first_uncut = if cuts[stage].is_some() { stage + 1 } else { first_uncut };
            first_uncut.min(stage)
        })
        .collect();
    for value in flow.values.iter_mut().filter(|value| cuts[value.stage].is_none()) {
        (value.role, value.stage) = (Role::Whole, joined[value.stage]);
    }
    cuts
}

/// The role of a value, and the first stage in which its inputs are ready for it.
fn place(flow: &Flow<'_>, value: &Value<'_>, uses: &[usize], small: usize) -> (Role, usize) {
    let inputs = || value.inputs.iter().map(|&input| &flow.values[input]);
    let is_sum = |input: &Value<'_>| {
        matches!(input.role, Role::Summed | Role::Total) && input.shape == value.shape
    };
    if let (Work::Map(Formula::Binary(Binary::Add)), &[a, b]) = (value.work, &value.inputs[..])
        && inputs().all(is_sum)
        && (uses[a], uses[b], flow.values[a].stage) == (1, 1, flow.values[b].stage)
    {
        return (Role::Total, flow.values[a].stage);
    }

    let costs_nothing = value.is_free() && inputs().all(|input| input.role == Role::Whole);
    let Some(split) = split(flow, value)
        .filter(|split| !costs_nothing && !has_large_weights(flow, value, split, small))
    else {
        return (
            Role::Whole,
            inputs().map(|input| input.stage.next_multiple_of(2)).max().unwrap_or(0),
        );
    };
    let ready = |(input, cut): (&Value<'_>, &Option<usize>)| match input.role {
        Role::Whole => input.stage + 1,
        Role::Rows if input.row_axis == *cut => input.stage,
        _ => input.stage + 2,
    };
    let stage = inputs().zip(&split.inputs).map(ready).max().unwrap_or(1);
    (if split.out.is_some() { Role::Rows } else { Role::Summed }, stage)
}

/// Whether every block would read or add to so much that threads had better share the weights.
fn has_large_weights(flow: &Flow<'_>, value: &Value<'_>, split: &Split, small: usize) -> bool {
    let uncut = value.inputs.iter().zip(&split.inputs).filter(|(_, cut)| cut.is_none());
    let shared = uncut
        .map(|(&input, _)| flow.values[input].len())
        .chain(split.out.is_none().then(|| value.len()));
    let shared = shared.max().unwrap_or(0);
    match value.work {
        // What is cut stays with one core in blocks, and crosses between cores otherwise.
        Work::Contract { .. } => {
            let all =
                value.inputs[..2].iter().map(|&input| flow.values[input].len()).sum::<usize>()
                    + value.len();
            shared > (all.saturating_sub(shared) / 2).clamp(small, 512 << 10)
        }
        Work::Scatter(_) => shared > (flow.values[value.inputs[0]].len() / 3).max(48 << 10),
        _ => false,
    }
}
