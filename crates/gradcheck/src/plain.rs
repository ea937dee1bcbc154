//! Checks a plain Rust function against its gradient, with no tape.

use rand::RngExt;
use tapegrad_autodiff::{Float, seeded};

use crate::examine::examine;
use crate::report::{InputReport, Mode, Opinion, Report, Verdict};
use crate::search::Effort;
use crate::subject::{Function, Line, Subject};

/// How often a function is run to measure its rounding.
const SHAKES: usize = 4;

type Plain<'a, T, R> = Box<dyn Fn(&[T]) -> R + Sync + 'a>;

/// A check of a plain function and its gradient. See [`GradCheck::plain`](crate::GradCheck::plain).
#[must_use = "a check does nothing until `run` or `assert`"]
pub struct PlainCheck<'a, T> {
    pub(crate) value: Plain<'a, T, T>,
    pub(crate) gradient: Plain<'a, T, Vec<T>>,
    pub(crate) point: Vec<T>,
    pub(crate) effort: Effort,
}

impl<T: Float> PlainCheck<'_, T> {
    /// See [`GradCheck::quick`](crate::GradCheck::quick).
    pub fn quick(mut self) -> Self {
        self.effort.quick = true;
        self
    }

    /// Runs the check.
    ///
    /// # Panics
    /// If the gradient has another length than the point.
    #[track_caller]
    pub fn run(&self) -> Report {
        let widen = |values: &[T]| values.iter().map(|value| value.as_f64()).collect::<Vec<_>>();
        let (value, gradient) =
            ((self.value)(&self.point).as_f64(), widen(&(self.gradient)(&self.point)));
        let (len, epsilon) = (self.point.len(), T::epsilon().as_f64());
        assert!(
            gradient.len() == len,
            "GradCheck: the gradient has {} entries and the point has {len}",
            gradient.len()
        );
        let mut input = InputReport::new("x", &[len], 1, Mode::Reverse);
        if !value.is_finite() {
            input.condemn(Verdict::NotFinite);
            return Report::new::<T>(vec![input], Vec::new());
        }

        // The function is closed to us, so only its input can be shaken to measure its rounding.
        let (mut noise, mut rng) = (epsilon * value.abs(), seeded(0));
        let mut rounding: Vec<f64> = gradient.iter().map(|entry| epsilon * entry.abs()).collect();
        for _ in 0..SHAKES {
            let shake = |&x: &T| x * T::of(1.0 + 2.0 * epsilon * rng.random_range(-1.0..1.0));
            let shaken: Vec<T> = self.point.iter().map(shake).collect();
            noise = noise.max(((self.value)(&shaken).as_f64() - value).abs());
            for (i, entry) in (self.gradient)(&shaken).into_iter().enumerate() {
                rounding[i] = rounding[i].max((entry.as_f64() - gradient[i]).abs());
            }
        }
        let subject = Subject {
            point: widen(&self.point),
            gradient,
            rounding,
            by_hand: None,
            gradient_epsilon: epsilon,
            epsilon,
            noise,
            function: &|| Box::new(Moved { check: self, value, point: self.point.clone() }),
        };
        examine(&subject, Opinion::ByHand, self.effort, &mut input);
        Report::new::<T>(vec![input], Vec::new())
    }

    /// Runs the check, and panics with the report unless it [passes](Report::passed).
    #[track_caller]
    pub fn assert(&self) {
        self.run().assert();
    }
}

struct Moved<'a, T> {
    check: &'a PlainCheck<'a, T>,
    value: f64,
    point: Vec<T>,
}

impl<T: Float> Moved<'_, T> {
    fn at<R>(&mut self, line: Line<'_>, step: f64, read: &dyn Fn(&[T]) -> R) -> R {
        let range = line.start..line.start + line.direction.len();
        for (entry, along) in self.point[range.clone()].iter_mut().zip(line.direction) {
            *entry = T::of(entry.as_f64() + step * along);
        }
        let result = read(&self.point);
        self.point[range.clone()].copy_from_slice(&self.check.point[range]);
        result
    }
}

impl<T: Float> Function for Moved<'_, T> {
    fn change(&mut self, line: Line<'_>, step: f64) -> f64 {
        self.at(line, step, &self.check.value).as_f64() - self.value
    }

    fn claim_at(&mut self, line: Line<'_>, step: f64) -> f64 {
        let gradient = self.at(line, step, &self.check.gradient);
        gradient[line.start..]
            .iter()
            .zip(line.direction)
            .map(|(entry, along)| entry.as_f64() * along)
            .sum()
    }
}
