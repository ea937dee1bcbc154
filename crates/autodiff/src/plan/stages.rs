//! Sorts values into stages, and cuts the batch into blocks that stay in cache from the first op
//! of a stage to its last. All of it follows from shapes, so threads never change a result.

use std::collections::HashSet;

use tapegrad_kernels::Formula;
use tapegrad_kernels::math::Binary;

use super::fence::Fence;
use super::flow::{Flow, Role, Value};
use super::lower::Work;
use super::rows::{Split, Turned, split};

/// The bytes of values that one block should read and make.
const BLOCK_BYTES: usize = 192 << 10;
/// The fewest rows of a product that repay reading its weights.
const PRODUCT_ROWS: usize = 96;
/// The least effort that repays a group of its own.
const GROUP_EFFORT: usize = 8_000;
const MAX_GROUPS: usize = 64;

/// How one stage cuts the batch.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cut {
    pub block_rows: usize,
    pub groups: usize,
}

/// Gives each value its stage and role, and returns the cut of each stage that has one.
pub(super) fn schedule(
    flow: &mut Flow<'_>,
    number_size: usize,
    turned: Turned,
) -> Vec<Option<Cut>> {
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
    let mut members =
        vec![Vec::new(); flow.values.iter().map(|value| value.stage + 1).max().unwrap_or(0)];
    flow.values.iter().for_each(|value| members[value.stage].push(value));
    let cut = |(stage, members): (usize, &Vec<_>)| {
        (stage % 2 == 1).then(|| choose_cut(flow, members, number_size, turned))?
    };
    let mut cuts: Vec<_> = members.iter().enumerate().map(cut).collect();
    // Stages that cut alike can pass values on block by block, so close ones follow the busiest.
    let effort =
        |stage: &usize| members[*stage].iter().map(|value| flow.effort(value)).sum::<usize>();
    let busiest = (0..cuts.len()).filter(|&stage| cuts[stage].is_some()).max_by_key(effort);
    if let Some(Cut { block_rows, .. }) = busiest.and_then(|stage| cuts[stage]) {
        for cut in cuts
            .iter_mut()
            .flatten()
            .filter(|cut| (block_rows / 2..=4 * block_rows).contains(&cut.block_rows))
        {
            *cut = Cut { block_rows, groups: cut.groups.min(flow.rows.div_ceil(block_rows)) };
        }
    }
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

/// Whether one of these values reads rows that another makes or reads too.
fn shares_values<'a>(flow: &'a Flow<'_>, values: impl Iterator<Item = &'a Value<'a>>) -> bool {
    let mut seen = HashSet::new();
    values.into_iter().any(|value| {
        let inputs = value.inputs.iter().map(|&input| &flow.values[input]);
        let held = inputs.filter(|it| it.row_axis.is_some()).map(|it| flow.holder(it));
        let touched: HashSet<_> = held.chain([value]).map(std::ptr::from_ref).collect();
        touched.into_iter().any(|it| !seen.insert(it))
    })
}

/// The cut of a stage, unless it is best run whole.
fn choose_cut(
    flow: &Flow<'_>,
    members: &[&Value<'_>],
    number_size: usize,
    turned: Turned,
) -> Option<Cut> {
    let rows = flow.rows;
    let working = || members.iter().filter(|value| !value.is_free());
    if working().count() < 2 {
        return None;
    }
    let size_of = |role: Role| {
        working().filter(|value| value.role == role).map(|value| value.len()).sum::<usize>()
    };
    // Each total stands in for two sums.
    let sums = size_of(Role::Summed) - size_of(Role::Total);
    let effort: usize =
        working().filter(|value| value.role != Role::Total).map(|value| flow.effort(value)).sum();

    // Blocks keep values in cache for their next use, and spare small instructions a fork each.
    if !shares_values(flow, working().copied()) && effort > 8 * GROUP_EFFORT * working().count() {
        return None;
    }

    let products: usize = working().map(|value| flow.products(value)).sum();
    let weights = working().filter(|value| flow.products(value) > 0).map(|value| {
        let lens = value.inputs[..2].iter().map(|&input| &flow.values[input]).chain([*value]);
        lens.filter(|it| it.row_axis.is_none()).map(|it| it.len()).sum::<usize>()
    });
    let weights: usize = weights.sum();
    let mut read: Vec<_> = members.iter().flat_map(|value| &value.inputs).collect();
    read.sort_unstable();
    read.dedup();
    let read = read.into_iter().map(|&input| &flow.values[input]);
    let outside =
        read.clone().filter(|input| input.role == Role::Whole && input.row_axis.is_some());
    let touched = size_of(Role::Rows) + outside.map(Value::len).sum::<usize>();
    let least = (PRODUCT_ROWS * weights).div_ceil((products / rows).max(1));
    // Weights that outweigh a block's values crowd them out of the cache, and take more rows to repay.
    let crowded =
        weights * number_size > 4 * BLOCK_BYTES && weights > least.saturating_mul(touched / rows);
    let least = if crowded { 2 * least } else { least };
    let fitting = BLOCK_BYTES / (touched * number_size / rows).max(1);
    // Turned values have the rows of a block side by side, and those must fill cache lines.
    let has_turned = working().any(|value| turned.includes(flow, value));
    // So do values that a transpose has left that way.
    let has_transposed = read.chain(working().copied()).any(|value| flow.lies_across(value));
    let unit = match (has_turned, has_transposed) {
        (true, _) if rows < 32 || fitting < 8 => 8,
        (true, _) => 16,
        (false, true) => 32,
        (false, false) => 1,
    };

    // Each group adds a copy of the sums to clear and merge, which must stay a small share.
    let affordable = (effort / (100 * sums + 1)).min(rows / least.max(1));
    let worth_two = effort > 6 * sums && 6 * rows >= least;
    let groups =
        affordable.max(1 + usize::from(worth_two)).min(effort / GROUP_EFFORT).min(rows / unit);
    let groups = 1 << groups.clamp(1, MAX_GROUPS).ilog2();

    let each = rows.div_ceil(fitting.max(least).max(unit)).div_ceil(groups);
    let height = |each: usize| match rows.div_ceil(each * groups) {
        height if each * groups <= 4 && height < 64 => height.next_multiple_of(unit.min(8)),
        height if height >= 64 => height.next_multiple_of(unit.max(16)),
        height => height.next_multiple_of(unit),
    };
    // Rounding may leave the last group little to do, and a block fewer for each may even it out.
    let heights = [each, each - 1].into_iter().filter(|&each| each > 0).map(height);
    let load = |height: &usize| {
        rows.div_ceil(*height).div_ceil(groups) * height * 32 / rows.div_ceil(groups)
    };
    let block_rows = heights.min_by_key(load).unwrap_or(rows);
    // One group would keep threads from instructions that are large enough for them.
    let starves_threads = groups == 1 && effort > 8 * GROUP_EFFORT;
    (block_rows < rows && !starves_threads)
        .then(|| Cut { block_rows, groups: groups.min(rows.div_ceil(block_rows)) })
}
