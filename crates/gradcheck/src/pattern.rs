//! Recognises the usual ways in which a gradient is wrong.

use tapegrad_autodiff::{Float, Tensor};

use crate::report::{Entry, Pattern, Verdict};

/// The pattern in how `claim` differs from finite differences, among the entries of an input.
pub(crate) fn among_entries(
    entries: &[Entry],
    shape: &[usize],
    tolerance: f64,
    claim: impl Fn(&Entry) -> f64,
) -> Option<Pattern> {
    let decided =
        || entries.iter().filter(|it| matches!(it.verdict, Verdict::Agrees | Verdict::Wrong));
    let wrong = || decided().filter(|entry| entry.verdict == Verdict::Wrong);
    let is_near = |value: f64, truth: &Entry, factor: f64| {
        let slack = 8.0 * truth.error + 0.1 * tolerance * truth.numeric.abs();
        (value - factor * truth.numeric).abs() <= slack * factor.abs().max(1.0)
    };
    let sharpness = |entry: &&Entry| entry.numeric.abs() / entry.error.max(f64::MIN_POSITIVE);
    let sharpest = wrong().max_by(|a, b| sharpness(a).total_cmp(&sharpness(b)))?;
    let factor = claim(sharpest) / sharpest.numeric;
    let is_scaled_by = |factor: f64| decided().all(|entry| is_near(claim(entry), entry, factor));
    let len: usize = shape.iter().product();
    if wrong().count() == 1 && len > 1 && !is_scaled_by(factor) {
        return Some(Pattern::OneEntry);
    }
    if decided().all(|entry| claim(entry) == 0.0) {
        return Some(Pattern::Zero);
    }
    if is_scaled_by(-1.0) {
        return Some(Pattern::Sign);
    }
    if factor.is_finite() && is_scaled_by(factor) {
        return Some(Pattern::Factor(factor));
    }
    let (&[.., rows, columns], true) = (shape, entries.len() == len) else { return None };
    let mirrored = |entry: &Entry| {
        let within = entry.index % (rows * columns);
        &entries[entry.index - within + within % rows * columns + within / rows]
    };
    decided()
        .all(|entry| is_near(claim(entry), mirrored(entry), 1.0))
        .then_some(Pattern::Transposed)
}

/// The pattern in how a wrong `gradient` responds to its upstream gradient.
pub(crate) fn in_upstream<T: Float>(
    upstream: &Tensor<T>,
    gradient: &dyn Fn(&Tensor<T>) -> Tensor<T>,
) -> Option<Pattern> {
    let whole = gradient(upstream);
    if whole.values().iter().all(|entry| entry.is_zero()) {
        return None;
    }
    if gradient(&upstream.map(|entry| entry + entry)) == whole {
        return Some(Pattern::IgnoresUpstream);
    }
    let (shape, values) = (upstream.shape(), upstream.values());
    let ends = (0..shape.len()).filter(|&axis| shape[axis] > 1);
    let mut ends = ends.flat_map(|axis| [(axis, 0), (axis, shape[axis] - 1)]);
    let (axis, row) = ends.find(|&(axis, row)| {
        let stride: usize = shape[axis + 1..].iter().product();
        let kept = |i: usize| if i / stride % shape[axis] == row { values[i] } else { T::zero() };
        // An elementwise rule with zeros in the other rows would pass that test too.
        whole.shape() != shape && gradient(&Tensor::from_fn(shape, kept)) == whole
    })?;
    Some(Pattern::MissingSum { axis, row })
}
