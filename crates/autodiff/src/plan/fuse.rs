//! Merges a value into the only one that reads it, to save a trip through memory.

use tapegrad_kernels::math::{Binary, Unary};
use tapegrad_kernels::{Epilogue, Fold, Formula};

use super::flow::{Flow, Role, Value};
use super::lower::Work;

/// Fuses pairs of values, except sums over blocks: what follows those must wait for every block.
pub(super) fn fuse(flow: &mut Flow<'_>) {
    let uses = flow.uses();
    for number in 0..flow.values.len() {
        let outer = &flow.values[number];
        let fused = (0..outer.inputs.len().min(2)).find_map(|side| {
            let inner = &flow.values[outer.inputs[side]];
            // A mask made from small values is cheaper to make again than to read.
            let is_slight = factor(inner).is_some()
                && inner.inputs.iter().all(|&input| flow.values[input].len() < inner.len());
            let may_move =
                (uses[outer.inputs[side]] == 1 || is_slight) && inner.stage == outer.stage;
            (may_move && matches!(inner.role, Role::Whole | Role::Rows))
                .then(|| merge(flow, outer, inner, side))?
        });
        if let Some(fused) = fused {
            flow.values[number] = fused;
        }
    }
    flow.prune();
}

/// The function of a value that is a mask or a slope.
fn factor(value: &Value<'_>) -> Option<Binary> {
    let Work::Map(Formula::Binary(function)) = value.work else { return None };
    function.is_factor().then_some(function)
}

/// `outer` with its input number `side`, which is `inner`, done in the same instruction.
fn merge<'g>(
    flow: &Flow<'g>,
    outer: &Value<'g>,
    inner: &Value<'g>,
    side: usize,
) -> Option<Value<'g>> {
    let with = |work, extra: &[usize], node| {
        let inputs = inner.inputs.iter().chain(extra).copied().collect();
        Some(Value { work, inputs, node, ..outer.clone() })
    };
    let other = outer.inputs.last().filter(|_| side == 0).unwrap_or(&outer.inputs[0]);
    let same_rows = inner.row_axis.is_none() || inner.row_axis == outer.row_axis;
    let same_shape = outer.shape == inner.shape && same_rows;
    match (inner.work, outer.work) {
        (
            Work::Contract { pattern, addend, epilogue: Epilogue::None, sparse },
            Work::Map(formula),
        ) if same_shape => {
            let then = |epilogue| Work::Contract { pattern, addend, epilogue, sparse };
            match formula {
                Formula::Binary(Binary::Add) if !addend => with(
                    Work::Contract { pattern, addend: true, epilogue: Epilogue::None, sparse },
                    &[*other],
                    inner.node,
                ),
                Formula::Unary(function) => with(then(Epilogue::Unary(function)), &[], inner.node),
                Formula::Chain(function) if side == 0 && outer.inputs[1] == *other => {
                    with(then(Epilogue::Chain(function)), &[*other], inner.node)
                }
                _ => None,
            }
        }
        (Work::Map(Formula::Binary(Binary::Mul)), Work::Map(Formula::Binary(Binary::Add)))
            if same_shape =>
        {
            with(Work::Map(Formula::MulAdd), &[*other], outer.node)
        }
        (
            Work::Map(Formula::Binary(Binary::MulOrZero)),
            Work::Map(Formula::Binary(Binary::Add)),
        ) if same_shape => with(Work::Map(Formula::MulOrZeroAdd), &[*other], outer.node),
        (Work::Map(_), Work::Map(Formula::Binary(Binary::MulOrZero))) if same_shape => {
            with(Work::Map(Formula::Times(factor(inner)?)), &[*other], outer.node)
        }
        (Work::Scatter(_), Work::Map(Formula::Binary(Binary::Add)))
            if same_shape && inner.inputs.len() == 2 =>
        {
            with(inner.work, &[*other], inner.node)
        }
        // A fold reads any layout well, so a copy made for it alone is wasted.
        (Work::Map(Formula::Copy), Work::Reduce { .. })
            if outer.inputs.len() == 1 && flow.values[inner.inputs[0]].shape == inner.shape =>
        {
            with(outer.work, &[], outer.node)
        }
        (Work::Map(formula), Work::Reduce { fold: Fold::Sum, axes, keep }) => {
            let dot = Work::Reduce { fold: Fold::Dot, axes, keep };
            // Two factors run together only if they will be laid out alike.
            let alike = |&input: &usize| {
                !flow.values[input].is_free() && flow.values[input].shape == inner.shape
            };
            match formula {
                Formula::Unary(Unary::Square) => with(dot, &inner.inputs, outer.node),
                Formula::Binary(Binary::Mul) if inner.inputs.iter().all(alike) => {
                    with(dot, &[], outer.node)
                }
                _ => None,
            }
        }
        _ => None,
    }
}
