//! Central differences, extrapolated, with the error that they show of themselves.

use crate::subject::{Function, Line};

/// What the function does at `±step` and `±2 step`.
#[derive(Clone, Copy)]
pub(crate) struct Stencil {
    pub step: f64,
    /// Richardson's extrapolation of the two central differences, which cancels their `step²` terms.
    pub slope: f64,
    /// How far the values are from a parabola. It grows as `step³` where the function is smooth
    /// and as `step` at a kink, and stays the same where it is rounding.
    pub roughness: f64,
    /// The largest change of value.
    pub reach: f64,
}

impl Stencil {
    pub fn new(function: &mut dyn Function, line: Line<'_>, step: f64) -> Self {
        Self::of(|step| function.change(line, step), step)
    }

    fn of(mut change: impl FnMut(f64) -> f64, step: f64) -> Self {
        let changes = [-2.0, -1.0, 1.0, 2.0].map(|steps| change(steps * step));
        let [far_left, left, right, far_right] = changes;
        let (near, far) = ((right - left) / 2.0, (far_right - far_left) / 4.0);
        let fourth_difference = far_left + far_right - 4.0 * (left + right);
        Self {
            step,
            slope: (4.0 * near - far) / (3.0 * step),
            roughness: (near - far).abs().max(fourth_difference.abs() / 6.0),
            reach: changes.iter().fold(0.0, |reach, change| change.abs().max(reach)),
        }
    }

    /// Whether the function did not change at all.
    pub fn is_flat(&self) -> bool {
        self.reach == 0.0 && self.slope == 0.0
    }

    /// The estimate from this stencil alone, for a function that rounding moves by `noise`.
    pub fn estimate(&self, noise: f64) -> Estimate {
        let error = (self.roughness + noise) / self.step;
        Estimate { slope: self.slope, error, doubt: error, step: self.step }
    }

    /// A sharper estimate, from how well the next `wider` stencil bears this one out. `seen` is the
    /// greatest roughness at finer steps.
    pub fn estimate_beside(&self, wider: &Self, noise: f64, seen: f64) -> Estimate {
        let unexplained = (self.slope - wider.slope).abs() + seen / self.step;
        // Truncation shrinks as step⁴, so most of that is the wider stencil's. Take step² to be safe.
        let error = unexplained * (self.step / wider.step).powi(2) + noise / self.step;
        let doubt =
            unexplained + (noise + self.roughness) / self.step + wider.roughness / wider.step;
        Estimate { slope: self.slope, error, doubt, step: self.step }
    }
}

/// The slope of one op at `x` and its error, at the best step that stays within the op's features.
pub(crate) fn slope_of_op(op: &mut dyn FnMut(f64) -> f64, x: f64, epsilon: f64) -> [f64; 2] {
    let (value, size) = (op(x), if x.is_normal() { x.abs() } else { 1.0 });
    let mut stencil = |step: f64| Stencil::of(|step| op(x + step) - value, step);
    // Powers of two add to `x` exactly, which matters where it is far larger than the features.
    let mut here = stencil((epsilon * size).log2().ceil().exp2());
    let (mut best, mut seen, mut has_moved) = ([0.0, f64::INFINITY], 0.0_f64, false);
    while here.step <= size.max(1.0) {
        let noise = epsilon * (value.abs() + here.reach);
        if here.roughness > (0.01 * here.reach).max(100.0 * noise) {
            return best;
        }
        let wider = stencil(4.0 * here.step);
        let Estimate { slope, error, .. } = here.estimate_beside(&wider, noise, seen);
        has_moved |= !here.is_flat();
        if !(slope + error).is_finite() || (has_moved && error > 30.0 * best[1]) {
            return best;
        }
        // An op may look flat only because so small a step is rounded away inside it.
        if error < best[1] && (has_moved || here.step > size * epsilon.sqrt().sqrt()) {
            best = [slope, error];
        }
        (seen, here) = (seen.max(here.roughness), wider);
    }
    if has_moved { best } else { [0.0, 0.0] }
}

/// A slope by finite differences.
#[derive(Clone, Copy)]
pub(crate) struct Estimate {
    pub slope: f64,
    /// Its likely error.
    pub error: f64,
    /// A pessimist's view of its error, for calling a gradient wrong.
    pub doubt: f64,
    pub step: f64,
}
