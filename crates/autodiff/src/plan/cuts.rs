//! Cuts the batch into blocks that stay in cache from the first op of a stage to its last. All of
//! it follows from shapes, so threads never change a result.

use std::collections::HashSet;

use super::Numbers;
use super::flow::{Flow, Role, Value};
use super::rows::Turned;

/// The bytes of values that one block should read and make.
const BLOCK_BYTES: usize = 192 << 10;
/// The fewest rows of a product that repay reading its weights.
const PRODUCT_ROWS: usize = 96;
/// The least effort that repays a group of its own.
const GROUP_EFFORT: usize = 8_000;
/// The effort from which threads share a single instruction well.
const SHARED_EFFORT: usize = 8 * GROUP_EFFORT;
/// The effort that one number counts for when it crosses between cores.
const CROSSING_EFFORT: usize = 4;
const MAX_GROUPS: usize = 64;

/// How one stage cuts the batch.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cut {
    pub block_rows: usize,
    pub groups: usize,
}

/// The cut of each stage, unless it is best run whole.
pub(super) fn choose(flow: &Flow<'_>, numbers: Numbers, turned: Turned) -> Vec<Option<Cut>> {
    let count = flow.values.iter().map(|value| value.stage + 1).max().unwrap_or(0);
    let mut stages: Vec<_> =
        (0..count).map(|_| Stage { flow, numbers, working: vec![], read: vec![] }).collect();
    for value in flow.values.iter().filter(|value| value.role != Role::Whole) {
        stages[value.stage].working.extend(Some(value).filter(|value| !value.is_free()));
        stages[value.stage].read.extend(&value.inputs);
    }
    for stage in &mut stages {
        stage.read.sort_unstable();
        stage.read.dedup();
    }
    let mut cuts: Vec<_> = stages.iter().map(|stage| stage.cut(turned)).collect();

    // Stages that cut alike can pass values on block by block, so close ones follow the busiest.
    let cut_stages = stages.iter().zip(&cuts).filter_map(|(stage, cut)| Some((stage, (*cut)?)));
    if let Some((_, Cut { block_rows, .. })) = cut_stages.max_by_key(|it| it.0.effort()) {
        let close = block_rows / 2..=4 * block_rows;
        for cut in cuts.iter_mut().flatten().filter(|cut| close.contains(&cut.block_rows)) {
            *cut = Cut { block_rows, groups: cut.groups.min(flow.rows.div_ceil(block_rows)) };
        }
    }
    cuts
}

/// A stage that could run in blocks.
struct Stage<'a, 'g> {
    flow: &'a Flow<'g>,
    numbers: Numbers,
    /// Its values that take instructions.
    working: Vec<&'a Value<'g>>,
    /// The values that any of its own read.
    read: Vec<usize>,
}

impl<'g> Stage<'_, 'g> {
    fn cut(&self, turned: Turned) -> Option<Cut> {
        let (rows, effort, count) = (self.flow.rows, self.effort(), self.working.len());
        // Blocks keep values in cache for their next use, and spare small instructions a fork each.
        if count < 2 || (effort > SHARED_EFFORT * count && !self.shares_values()) {
            return None;
        }
        let has_turned = self.has_turned(turned);
        let fitting = BLOCK_BYTES / (self.row_len(has_turned) * self.numbers.size).max(1);
        let (least, unit) = (self.least_rows(), self.unit(has_turned, fitting));

        // Each group adds a copy of the sums to clear and merge, which must stay a small share.
        // A total stands in for two sums.
        let sums = self.len_of(Role::Summed) - self.len_of(Role::Total);
        let affordable = (effort / (100 * sums + 1)).min(rows / least.max(1));
        let worth_two = effort > 6 * sums && 6 * rows >= least;
        let groups = affordable.max(1 + usize::from(worth_two));
        // Rows that were made whole must first cross to each group's core.
        let crossing = self.outside().filter(|it| !it.is_free()).map(Value::len).sum::<usize>();
        let groups = groups
            .min(effort.saturating_sub(CROSSING_EFFORT * crossing) / GROUP_EFFORT)
            .min(rows / unit);
        let groups = 1 << groups.clamp(1, MAX_GROUPS).ilog2();

        let block_rows = even_height(rows, groups, fitting.max(least).max(unit), unit);
        // One group would keep threads from instructions that are large enough for them.
        let starves_threads = groups == 1 && effort > SHARED_EFFORT;
        (block_rows < rows && !starves_threads)
            .then(|| Cut { block_rows, groups: groups.min(rows.div_ceil(block_rows)) })
    }

    fn read(&self) -> impl Iterator<Item = &Value<'g>> {
        self.read.iter().map(|&input| &self.flow.values[input])
    }

    fn effort(&self) -> usize {
        let computed = self.working.iter().filter(|value| value.role != Role::Total);
        computed.map(|value| self.flow.effort(value)).sum()
    }

    fn len_of(&self, role: Role) -> usize {
        self.working.iter().filter(|value| value.role == role).map(|value| value.len()).sum()
    }

    /// The rows that it takes in from values that are whole.
    fn outside(&self) -> impl Iterator<Item = &Value<'g>> {
        self.read().filter(|it| it.role == Role::Whole && it.row_axis.is_some())
    }

    /// The numbers that it makes and takes in for each row. Turned ones count for half, since sums
    /// along their rows end by adding up lanes, which longer blocks do less often.
    fn row_len(&self, has_turned: bool) -> usize {
        let made = self.len_of(Role::Rows) >> usize::from(has_turned);
        (made + self.outside().map(Value::len).sum::<usize>()) / self.flow.rows
    }

    /// Whether one of its values reads rows that another makes or reads too.
    fn shares_values(&self) -> bool {
        let mut seen = HashSet::new();
        self.working.iter().any(|&value| {
            let inputs = value.inputs.iter().map(|&input| &self.flow.values[input]);
            let held = inputs.filter(|it| it.row_axis.is_some()).map(|it| self.flow.holder(it));
            let touched: HashSet<_> = held.chain([value]).map(std::ptr::from_ref).collect();
            touched.into_iter().any(|it| !seen.insert(it))
        })
    }

    /// The fewest rows that repay a block for reading the weights.
    fn least_rows(&self) -> usize {
        let (flow, mut products, mut weights) = (self.flow, 0, 0);
        for &value in self.working.iter().filter(|value| flow.products(value) > 0) {
            let operands = value.inputs[..2].iter().map(|&it| &flow.values[it]).chain([value]);
            weights += operands.filter(|it| it.row_axis.is_none()).map(Value::len).sum::<usize>();
            products += flow.products(value);
        }
        let least = (PRODUCT_ROWS * weights).div_ceil((products / flow.rows).max(1));
        // Weights that outweigh a block's values crowd them out of the cache, and take more.
        let crowded = weights * self.numbers.size > 4 * BLOCK_BYTES
            && weights > least.saturating_mul(self.row_len(false));
        if crowded { 2 * least } else { least }
    }

    /// Whether turned values take a fair share of its time. A few narrow ones do not count.
    fn has_turned(&self, turned: Turned) -> bool {
        let values = self.working.iter().filter(|value| turned.includes(self.flow, value));
        16 * values.map(|it| self.flow.effort(it)).sum::<usize>() > self.effort()
    }

    /// What a block's rows should be a multiple of. Rows that lie side by side, in a turned value
    /// or after a transpose, must fill cache lines.
    fn unit(&self, has_turned: bool, fitting: usize) -> usize {
        let (flow, working) = (self.flow, || self.working.iter().copied());
        let has_across = self.read().chain(working()).any(|value| flow.lies_across(value));
        match (has_turned, has_across) {
            // Stripes of a large array need several lines each to be read at full speed.
            (true, true) if flow.rows >= 512 => 64,
            (true, _) if flow.rows < 32 || (fitting < 8 && self.numbers.lanes <= 8) => 8,
            (true, _) => 16,
            (false, true) => 32,
            (false, false) => 1,
        }
    }
}

/// A height near `wanted` that gives each group about the same share of the rows.
fn even_height(rows: usize, groups: usize, wanted: usize, unit: usize) -> usize {
    let height = |blocks: usize| match rows.div_ceil(blocks) {
        height @ 64.. => height.next_multiple_of(unit.max(2)),
        height if blocks <= 4 => height.next_multiple_of(unit.min(8)),
        height => height.next_multiple_of(unit),
    };
    // Rounding may leave the last group little to do, and a block fewer for each may even it out.
    let each = rows.div_ceil(wanted).div_ceil(groups);
    let heights = [each, each - 1].into_iter().filter(|&it| it > 0).map(|it| height(it * groups));
    // The busiest group's rows, in 32nds of a fair share.
    let load = |height: &usize| {
        rows.div_ceil(*height).div_ceil(groups) * height * 32 / rows.div_ceil(groups)
    };
    heights.min_by_key(load).unwrap_or(rows)
}
