//! A line search for the strong Wolfe conditions, by bracketing and cubic interpolation.

/// The share of the first slope's promise that a step must deliver.
const DECREASE: f64 = 1e-4;
/// The share of the first slope that may remain.
const CURVATURE: f64 = 0.9;
const MAX_PROBES: usize = 25;

/// The loss and its slope at some distance along the line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Point {
    pub step: f64,
    /// Infinite where the loss or its gradient is not finite.
    pub loss: f64,
    pub slope: f64,
}

/// A point that meets the conditions or, failing that, the lowest one found, which may be `origin`.
pub(super) fn strong_wolfe<E>(
    origin: Point,
    mut step: f64,
    mut probe: impl FnMut(f64) -> Result<Point, E>,
) -> Result<Point, E> {
    // `low` is the best point so far. Once there is a `far`, a minimum lies between the two.
    let (mut low, mut far) = (origin, None::<Point>);
    for _ in 0..MAX_PROBES {
        let (point, previous) = (probe(step)?, low);
        if point.loss > origin.loss + DECREASE * step * origin.slope || point.loss >= low.loss {
            far = Some(point);
        } else if point.slope.abs() <= -CURVATURE * origin.slope {
            return Ok(point);
        } else {
            if point.slope * (point.step - low.step) >= 0.0 {
                far = Some(low);
            }
            low = point;
        }
        step = match far {
            None => cubic_minimum(previous, low, [1.1 * step, 10.0 * step]),
            Some(far) => {
                let margin = 0.1 * (far.step - low.step);
                match far.loss.is_finite() {
                    true => cubic_minimum(low, far, [low.step + margin, far.step - margin]),
                    false => low.step + margin,
                }
            }
        };
        if step == low.step {
            break;
        }
    }
    Ok(low)
}

/// The minimum of the cubic through two points, kept between the bounds.
fn cubic_minimum(a: Point, b: Point, [first, second]: [f64; 2]) -> f64 {
    let bend = a.slope + b.slope - 3.0 * (a.loss - b.loss) / (a.step - b.step);
    let root = (bend * bend - a.slope * b.slope).sqrt().copysign(b.step - a.step);
    let share = (b.slope + root - bend) / (b.slope - a.slope + 2.0 * root);
    let minimum = b.step - (b.step - a.step) * share;
    match minimum.is_finite() {
        true => minimum.clamp(first.min(second), first.max(second)),
        false => (first + second) / 2.0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn meets_both_conditions_from_any_first_step() {
        let lines: [fn(f64) -> (f64, f64); 3] = [
            |t| (-t / (t * t + 2.0), (t * t - 2.0) / (t * t + 2.0).powi(2)),
            |t| ((t - 1.0).powi(4), 4.0 * (t - 1.0).powi(3)),
            |t| {
                if t < 2.0 {
                    (-3.0 * t - (2.0 - t).ln(), 1.0 / (2.0 - t) - 3.0)
                } else {
                    (f64::INFINITY, 0.0)
                }
            },
        ];
        for (line, first) in lines.iter().flat_map(|l| [1e-4, 0.1, 1.0, 1e3].map(|step| (l, step)))
        {
            let at = |step| Point { step, loss: line(step).0, slope: line(step).1 };
            let origin = at(0.0);
            let found = strong_wolfe(origin, first, |step| Ok::<_, ()>(at(step))).unwrap();
            assert!(found.loss <= origin.loss + DECREASE * found.step * origin.slope, "{found:?}");
            assert!(found.slope.abs() <= CURVATURE * origin.slope.abs(), "{found:?}");
        }
    }
}
