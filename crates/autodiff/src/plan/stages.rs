//! Sorts values into stages, and cuts the batch into blocks that stay in cache from the first op
//! of a stage to its last. All of it follows from shapes, so threads never change a result.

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
    let mut fence = Fence::default();
    for number in 0..flow.values.len() {
        let (role, stage) = place(flow, &flow.values[number], &uses);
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
fn place(flow: &Flow<'_>, value: &Value<'_>, uses: &[usize]) -> (Role, usize) {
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
    let Some(split) =
        split(flow, value).filter(|split| !costs_nothing && !has_large_weights(flow, value, split))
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
fn has_large_weights(flow: &Flow<'_>, value: &Value<'_>, split: &Split) -> bool {
    let uncut = value.inputs.iter().zip(&split.inputs).filter(|(_, cut)| cut.is_none());
    let shared = uncut
        .map(|(&input, _)| flow.values[input].len())
        .chain(split.out.is_none().then(|| value.len()));
    let shared = shared.max().unwrap_or(0);
    match value.work {
        Work::Contract { .. } => {
            shared
                > (flow.products(value) / shared.max(1))
                    .saturating_mul(64)
                    .clamp(48 << 10, 512 << 10)
        }
        Work::Scatter(_) => shared > 48 << 10,
        _ => false,
    }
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

    let products: usize = working().map(|value| flow.products(value)).sum();
    let weights = working().filter(|value| flow.products(value) > 0).map(|value| {
        let lens = value.inputs[..2].iter().map(|&input| &flow.values[input]).chain([*value]);
        lens.filter(|it| it.row_axis.is_none()).map(|it| it.len()).sum::<usize>()
    });
    let least = (PRODUCT_ROWS * weights.sum::<usize>()).div_ceil((products / rows).max(1));
    let mut read: Vec<_> = members.iter().flat_map(|value| &value.inputs).collect();
    read.sort_unstable();
    read.dedup();
    let outside = read
        .into_iter()
        .map(|&input| &flow.values[input])
        .filter(|input| input.role == Role::Whole && input.row_axis.is_some());
    let touched = size_of(Role::Rows) + outside.map(Value::len).sum::<usize>();
    let fitting = BLOCK_BYTES / (touched * number_size / rows).max(1);
    // Turned values have the rows of a block side by side, and those must fill cache lines.
    let has_turned = working().any(|value| turned.includes(flow, value));
    // So do values that a transpose has left with their rows along the last axis.
    let has_transposed = working()
        .any(|value| value.row_axis.is_some_and(|axis| axis > 0 && axis + 1 == value.shape.len()));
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

    let blocks = rows.div_ceil(fitting.max(least).max(unit)).next_multiple_of(groups);
    let block_rows = rows.div_ceil(blocks);
    let block_rows = block_rows.next_multiple_of(match blocks {
        ..=4 => unit.min(8),
        _ if block_rows >= 64 => 16,
        _ => unit,
    });
    // One group would keep threads from instructions that are large enough for them.
    let starves_threads = groups == 1 && effort > 8 * GROUP_EFFORT;
    (block_rows < rows && !starves_threads)
        .then(|| Cut { block_rows, groups: groups.min(rows.div_ceil(block_rows)) })
}
