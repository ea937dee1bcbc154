//! Finds a summed loss whose slope is wanted too, and has one instruction make both.

use std::collections::HashMap;

use tapegrad_kernels::math::{Binary, Unary};
use tapegrad_kernels::{Fold, Formula, Loss};

use super::flow::{Flow, Role, Value};
use super::lower::Work;
use super::rows::Turned;
use crate::graph::AxisSet;

/// Fewer predictions than this are as quick one op at a time, except in a softmax.
const LEAST_LEN: usize = 16;

/// A loss, its predictions and its targets.
type Key = (Loss, [usize; 2]);

pub(super) fn fuse(flow: &mut Flow<'_>, turned: Turned) {
    let (uses, mut totals, mut moved) = (flow.uses(), HashMap::new(), HashMap::new());
    for number in 0..flow.values.len() {
        for input in &mut flow.values[number].inputs {
            *input = moved.get(input).copied().unwrap_or(*input);
        }
        let finder = Finder { flow, turned };
        totals.extend(finder.total(number).map(|key| (key, number)));
        let mut slopes = finder.slopes(number).into_iter().flatten();
        let Some((key, scale, total)) =
            slopes.find_map(|(key, scale)| Some((key, scale, *totals.get(&key)?)))
        else {
            continue;
        };
        let (loss, [x, target]) = key;
        // The slope takes the place of the total's terms, which nothing else may need.
        let (slope, terms) = (&flow.values[number], flow.values[total].inputs[0]);
        let is_spare = uses[terms] == if loss == Loss::Squared { 3 } else { 1 };
        if is_spare && finder.can_join(slope, &flow.values[total], key) {
            totals.remove(&key);
            flow.values[terms] =
                Value { work: Work::Slope, inputs: [x][..].into(), ..slope.clone() };
            flow.values[number].output = None;
            moved.insert(number, terms);
            let total = &mut flow.values[total];
            total.work = Work::Loss { loss, scale: scale.to_bits() };
            total.inputs = [terms, x, target][..].into();
        }
    }
    if !moved.is_empty() {
        flow.prune();
    }
}

struct Finder<'a, 'g> {
    flow: &'a Flow<'g>,
    turned: Turned,
}

fn unary<'g>(function: Unary) -> Work<'g> {
    Work::Map(Formula::Unary(function))
}

fn binary<'g>(function: Binary) -> Work<'g> {
    Work::Map(Formula::Binary(function))
}

fn chain<'g>(function: Unary) -> Work<'g> {
    Work::Map(Formula::Chain(function))
}

impl<'g> Finder<'_, 'g> {
    /// The inputs of a value, if it is made by `work`.
    fn inputs<const N: usize>(&self, number: usize, work: Work<'g>) -> Option<[usize; N]> {
        let value = &self.flow.values[number];
        value.inputs[..].try_into().ok().filter(|_| value.work == work)
    }

    /// The loss that a value is the total of.
    fn total(&self, number: usize) -> Option<Key> {
        let Value { work: Work::Reduce { fold, .. }, inputs, shape, .. } =
            &self.flow.values[number]
        else {
            return None;
        };
        match (fold, &inputs[..]) {
            _ if shape.iter().any(|&len| len != 1) => None,
            (Fold::Dot, &[errors, same]) if errors == same => {
                Some((Loss::Squared, self.inputs(errors, binary(Binary::Sub))?))
            }
            (Fold::Sum, &[terms]) => match self.inputs(terms, binary(Binary::LogisticLoss)) {
                Some(operands) => Some((Loss::Logistic, operands)),
                None => self.cross_entropies(terms),
            },
            _ => None,
        }
    }

    /// Matches `ln Σ e^shifted - shifted[label]`.
    fn cross_entropies(&self, number: usize) -> Option<Key> {
        let [logarithms, right] = self.inputs(number, binary(Binary::Sub))?;
        let [sums] = self.inputs(logarithms, unary(Unary::Ln))?;
        let ([_, shifted, x], last) = self.softmax_behind(sums)?;
        let [source, labels] = self.inputs(right, Work::Gather(last))?;
        (source == shifted).then_some((Loss::Softmax, [x, labels]))
    }

    /// Matches `Σ e^(x - max x)` along the last axis. It gives the powers, their exponents and `x`,
    /// with that axis.
    fn softmax_behind(&self, sums: usize) -> Option<([usize; 3], usize)> {
        let last = self.flow.values[sums].shape.len().checked_sub(1)?;
        let along_rows = |fold| Work::Reduce { fold, axes: AxisSet::only(last), keep: true };
        let [powers] = self.inputs(sums, along_rows(Fold::Sum))?;
        let [shifted] = self.inputs(powers, unary(Unary::Exp))?;
        let [x, largest] = self.inputs(shifted, binary(Binary::Sub))?;
        (self.inputs(largest, along_rows(Fold::Max))? == [x])
            .then_some(([powers, shifted, x], last))
    }

    /// Each loss that a value is a multiple of the slope of, with that multiple.
    fn slopes(&self, number: usize) -> [Option<(Key, f64)>; 3] {
        let scaled = self.inputs(number, binary(Binary::Mul)).and_then(|[a, b]| {
            let by = |(errors, scale): (usize, usize)| {
                Some((errors, self.flow.values[scale].constant()?))
            };
            by((a, b)).or(by((b, a)))
        });
        let (errors, scale) = scaled.unzip();
        let errors = errors.and_then(|errors| self.inputs(errors, binary(Binary::Sub)));
        let logistic = errors.and_then(|[chances, target]| {
            let [x] = self.inputs(chances, unary(Unary::Sigmoid))?;
            Some(((Loss::Logistic, [x, target]), scale?))
        });
        [errors.map(|it| (Loss::Squared, it)).zip(scale), logistic, self.softmax_slope(number)]
    }

    /// Matches `scale / sums · powers`, less `scale` at each label.
    fn softmax_slope(&self, number: usize) -> Option<(Key, f64)> {
        let axis = self.flow.values[number].shape.len().checked_sub(1)?;
        let [taken, labels, shares] = self.inputs(number, Work::Scatter(axis))?;
        let [factors, _, raised] = self.inputs(shares, chain(Unary::Exp))?;
        let [scale, sums, _] = self.inputs(factors, chain(Unary::Ln))?;
        let ([powers, _, x], last) = self.softmax_behind(sums)?;
        let [taken] = self.inputs(taken, Work::Map(Formula::Copy))?;
        let [scale, taken] = [scale, taken].map(|it| self.flow.values[it].constant());
        let fits = (raised, axis) == (powers, last) && taken? == -scale?;
        fits.then_some(((Loss::Softmax, [x, labels]), scale?))
    }

    /// Whether one instruction can make both. It takes few layouts.
    fn can_join(&self, slope: &Value<'_>, total: &Value<'_>, (loss, operands): Key) -> bool {
        let [x, target] = operands.map(|it| &self.flow.values[it]);
        let mut wanted = x.shape.clone();
        if let (Loss::Softmax, Some(classes)) = (loss, wanted.last_mut()) {
            *classes = 1;
        }
        let roles = [slope.role, total.role];
        (roles == [Role::Whole; 2] || roles == [Role::Rows, Role::Summed])
            && slope.stage == total.stage
            && x.len() >= if loss == Loss::Softmax { 1 } else { LEAST_LEN }
            && target.shape == wanted
            && slope.shape == x.shape
            && self.lies_by_rows(target)
            && ([slope, x].iter().all(|it| self.lies_by_rows(it))
                || [slope, x].iter().all(|it| self.is_turned_matrix(it)))
    }

    fn is_turned_matrix(&self, value: &Value<'_>) -> bool {
        let is_matrix = !value.is_free() && value.shape.len() == 2 && value.row_axis == Some(0);
        is_matrix && self.turned.includes(self.flow, value)
    }

    fn lies_by_rows(&self, value: &Value<'_>) -> bool {
        let is_turned = self.turned.includes(self.flow, value) && value.len() > self.flow.rows;
        !is_turned
            && value.row_axis.is_none_or(|axis| axis == 0)
            && match value.work {
                Work::View(_) => false,
                Work::Alias | Work::Reshape => {
                    self.lies_by_rows(&self.flow.values[value.inputs[0]])
                }
                _ => true,
            }
    }
}
