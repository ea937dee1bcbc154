//! Follows the batch axis through a graph, to find which ops treat its rows independently.

use std::cmp::Reverse;

use smallvec::SmallVec;
use tapegrad_kernels::Fold;

use super::flow::{Flow, Role, Value};
use super::lower::{Source, Work};
use crate::tensor::shape::count;

/// How a value can be computed a block of rows at a time.
pub(super) struct Split {
    /// The axis to cut in each input. An input without one is read whole by every block.
    pub inputs: SmallVec<Option<usize>, 4>,
    /// The axis that the blocks fill, or none if they add up.
    pub out: Option<usize>,
}

/// How many lengths are tried as the batch.
const CANDIDATES: usize = 4;

/// Finds the batch, and marks each value's row axis and the role that it could play. The batch is
/// the first axis of an input: whichever lets the most numbers be made in blocks.
pub(super) fn trace(flow: &mut Flow<'_>) {
    // A strided input is a view of its memory, and has its batch where the view has.
    let is_data = |value: &Value<'_>| {
        matches!(value.work, Work::Source(Source::Input(_) | Source::Pooled(_)))
    };
    let batch_of = |value: &Value<'_>| {
        let is_strided = matches!(value.work, Work::View(_)) && {
            let memory = &flow.values[value.inputs[0]];
            is_data(memory) && memory.len() == value.len()
        };
        value.shape.first().copied().filter(|_| is_strided || is_data(value))
    };
    let batches: Vec<_> = flow.values.iter().map(batch_of).collect();
    let inputs = flow.values.iter().zip(&batches);
    let mut inputs: Vec<_> = inputs.filter_map(|(it, batch)| Some((it.len(), (*batch)?))).collect();
    inputs.sort_by_key(|&(len, _)| Reverse(len));
    let mut lengths = Vec::new();
    if flow.values.iter().all(|value| value.len() > 0) {
        for (_, rows) in inputs {
            if rows > 1 && lengths.len() < CANDIDATES && !lengths.contains(&rows) {
                lengths.push(rows);
            }
        }
    }
    let best = match lengths[..] {
        [only] => Some(only),
        _ => lengths.into_iter().min_by_key(|&rows| {
            follow(flow, &batches, rows);
            let made = flow.values.iter().filter(|it| it.role == Role::Rows && !it.is_free());
            Reverse(made.map(Value::len).sum::<usize>())
        }),
    };
    follow(flow, &batches, best.unwrap_or(0));
    adopt(flow);
}

/// Follows the first axis of the inputs that have `rows` there.
fn follow(flow: &mut Flow<'_>, batches: &[Option<usize>], rows: usize) {
    flow.rows = rows;
    for (number, &batch) in batches.iter().enumerate() {
        flow.values[number].row_axis = None;
        let (row_axis, role) = match split(flow, &flow.values[number]) {
            _ if rows > 0 && batch == Some(rows) => (Some(0), Role::Whole),
            Some(Split { out: None, .. }) => (None, Role::Summed),
            Some(Split { out, .. }) => (out, Role::Rows),
            None => (None, Role::Whole),
        };
        (flow.values[number].row_axis, flow.values[number].role) = (row_axis, role);
    }
}

/// Gives a row axis to elementwise values that do not come from the batch, such as masks and
/// noise, if all their readers cut them alike.
fn adopt(flow: &mut Flow<'_>) {
    let mut cuts: Vec<Option<Option<usize>>> = vec![None; flow.values.len()];
    for number in (0..flow.values.len()).rev() {
        let value = &mut flow.values[number];
        if let (Work::Map(_), None, Some(Some(axis))) = (value.work, value.row_axis, cuts[number]) {
            (value.row_axis, value.role) = (Some(axis), Role::Rows);
        }
        let value = &flow.values[number];
        let split = split(flow, value);
        for (side, &input) in value.inputs.iter().enumerate() {
            let cut = split.as_ref().and_then(|split| split.inputs[side]);
            cuts[input] = Some(cut.filter(|_| cuts[input].is_none_or(|others| others == cut)));
        }
    }
}

/// The split that follows the first input to have a row axis.
pub(super) fn split(flow: &Flow<'_>, value: &Value<'_>) -> Option<Split> {
    let shapes: SmallVec<&[usize], 4> =
        value.inputs.iter().map(|&input| &flow.values[input].shape[..]).collect();
    let row_axes = value.inputs.iter().map(|&input| flow.values[input].row_axis);
    let first = row_axes.enumerate().find_map(|(input, axis)| Some((input, axis?)));
    let (shape, rank) = (&value.shape[..], value.shape.len());
    // The axis of an input that broadcasting lines up with an axis of the result.
    let under = |out: usize, input: &[usize]| {
        (out + input.len()).checked_sub(rank).filter(|&axis| input[axis] > 1)
    };
    if let Work::Map(_) = value.work {
        let out = first.map(|(input, axis)| axis + rank - shapes[input].len()).or(value.row_axis)?;
        let inputs = shapes.iter().map(|input| under(out, input)).collect();
        return Some(Split { inputs, out: Some(out) });
    }
    let (input, axis) = first?;
    let all_at =
        |axis: usize, out| Some(Split { inputs: shapes.iter().map(|_| Some(axis)).collect(), out });
    match value.work {
        Work::Source(_) | Work::Random | Work::Call(_) | Work::Map(_) => None,
        Work::Alias | Work::Slope => all_at(axis, Some(axis)),
        Work::Loss { .. } => all_at(axis, None),
        Work::Reduce { fold, axes, keep } => match axes.contains(axis) {
            true => all_at(axis, None).filter(|_| matches!(fold, Fold::Sum | Fold::Dot)),
            false => all_at(axis, Some(if keep { axis } else { axis - axes.count_below(axis) })),
        },
        Work::Contract { pattern, .. } => {
            let label = match [pattern.a, pattern.b].get(input) {
                Some(labels) => labels.iter().nth(axis)?,
                None => pattern.out.iter().nth(axis + rank - shapes[input].len())?,
            };
            let out = pattern.out.position(label);
            let rest = shapes[2..].iter().map(|input| under(out?, input));
            let inputs =
                [pattern.a, pattern.b].map(|labels| labels.position(label)).into_iter().chain(rest);
            (out.is_some() || is_bare(value)).then_some(Split { inputs: inputs.collect(), out })
        }
        Work::Reshape => {
            let before = count(&shapes[0][..axis]);
            let out = (0..rank).find(|&out| count(&shape[..out]) == before && shape[out] > 1)?;
            all_at(axis, Some(out)).filter(|_| shape[out] % flow.rows == 0)
        }
        Work::View(view) => all_at(axis, Some(view.axis_over(axis, shapes[0], shape)?)),
        Work::Assemble(views) => {
            let out = views[input].steps[axis].source.iter().next()?;
            let cut = |(view, part): (&crate::graph::Reindex, &&[usize])| {
                view.axis_over(out, shape, part).map(Some)
            };
            let inputs: SmallVec<_, 4> =
                views.iter().zip(&shapes).map(cut).collect::<Option<_>>()?;
            (inputs[input] == Some(axis)).then_some(Split { inputs, out: Some(out) })
        }
        Work::Gather(along) => {
            let source = under(axis, shapes[0]).filter(|_| axis != along);
            let inputs: SmallVec<_, 4> = [source, under(axis, shapes[1])].into_iter().collect();
            inputs[input].is_some().then_some(Split { inputs, out: Some(axis) })
        }
        Work::Scatter(along) => {
            let inputs = shapes.iter().map(|input| under(axis, input)).collect();
            let out = (axis != along && shape[axis] > 1).then_some(axis);
            // What it adds onto may have rows that the values and indices lack.
            (shapes.len() == 2 || (out.is_some() && input < 2)).then_some(Split { inputs, out })
        }
    }
}

/// Whether a contraction has nothing fused into it.
fn is_bare(value: &Value<'_>) -> bool {
    matches!(
        value.work,
        Work::Contract { addend: false, epilogue: tapegrad_kernels::Epilogue::None, .. }
    )
}

/// The values that lie with their rows innermost: those with fewer numbers in a row than this.
/// Vectors then run along the batch, so a layer of any width fills them and a sum over features
/// needs no shuffles. Wide values fill them anyway, and would only have to be turned around.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Turned(usize);

impl Turned {
    pub const NONE: Self = Self(0);

    pub fn includes(self, flow: &Flow<'_>, value: &Value<'_>) -> bool {
        let is_ours = value.output.is_none() && !matches!(value.work, Work::Source(_));
        is_ours && value.row_axis.is_some() && value.len() / flow.rows < self.0
    }

    /// The choices worth comparing, each of which turns more values than the one before.
    pub fn candidates(flow: &Flow<'_>) -> Vec<Self> {
        let merges_rows =
            |value: &Value<'_>| value.row_axis.is_some_and(|axis| value.shape[axis] != flow.rows);
        if flow.rows < 4 || flow.values.iter().any(merges_rows) {
            return vec![Self::NONE];
        }
        let mut limits = vec![Self::NONE, Self(16), Self(48), Self(usize::MAX)];
        limits.dedup_by_key(|limit| {
            flow.values
                .iter()
                .filter(|value| limit.includes(flow, value) && value.len() > flow.rows)
                .count()
        });
        limits
    }
}
