//! Transposes a weight matrix once, where block after block or one time step after another would
//! each have done so.

use std::collections::HashMap;

use tapegrad_kernels::Formula;

use super::cuts::Cut;
use super::flow::{Flow, Role, Value};
use super::lower::Work;
use super::rows::Turned;

/// The fewest uses in a stage that repay the copy.
const LEAST_USES: usize = 8;

pub(super) fn turn(flow: &mut Flow<'_>, cuts: &[Option<Cut>], turned: Turned) {
    let sides: Vec<_> = flow.values.iter().map(|value| side_to_turn(flow, value, turned)).collect();
    let mut uses: HashMap<(usize, usize), usize> = HashMap::new();
    for (value, side) in flow.values.iter().zip(&sides) {
        if let (Some(side), Some(cut)) = (side, cuts[value.stage]) {
            *uses.entry((value.inputs[*side], value.stage)).or_default() +=
                flow.rows / cut.block_rows;
        }
    }
    uses.retain(|_, uses| *uses >= LEAST_USES);
    if uses.is_empty() {
        return;
    }

    let (mut copies, mut renumbered) = (HashMap::new(), Vec::<usize>::new());
    for (mut value, side) in std::mem::take(&mut flow.values).into_iter().zip(sides) {
        let side = side.filter(|&side| uses.contains_key(&(value.inputs[side], value.stage)));
        value.inputs.iter_mut().for_each(|input| *input = renumbered[*input]);
        if let Some(side) = side {
            let (weights, stage) = (value.inputs[side], value.stage - 1);
            value.inputs[side] = *copies.entry((weights, stage)).or_insert_with(|| {
                let shape = &flow.values[weights].shape;
                let copy = Value::new(Work::Map(Formula::Copy), [weights], shape, value.node);
                flow.values.push(Value { by_columns: true, stage, ..copy });
                flow.values.len() - 1
            });
        }
        renumbered.push(flow.values.len());
        flow.values.push(value);
    }
}

/// The factor of a product in blocks that is a matrix whose rows give the result's last axis.
fn side_to_turn(flow: &Flow<'_>, value: &Value<'_>, turned: Turned) -> Option<usize> {
    let Work::Contract { pattern, .. } = value.work else { return None };
    let (last, &width) = (pattern.out.iter().last()?, value.shape.last()?);
    // A result that leaves vectors part empty is better made along the sum, as the matrix lies.
    let fills_vectors = 8 * width >= 7 * width.next_multiple_of(16);
    let is_wanted = |side: &usize| {
        let (labels, it) = ([pattern.a, pattern.b][*side], &flow.values[value.inputs[*side]]);
        let is_weights = it.row_axis.is_none() && labels.len() == 2;
        is_weights && labels.position(last) == Some(0) && (labels | pattern.out) != pattern.out
    };
    let suits = value.role == Role::Rows && fills_vectors && !turned.includes(flow, value);
    (0..2).find(is_wanted).filter(|_| suits)
}
