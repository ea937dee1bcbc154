//! Decides whether a claimed slope is the function's slope along one line.
//!
//! Agreement at any step counts, since it does not come by chance. Disagreement often does: from
//! rounding, a kink or a step that is too wide. So it must survive every test here.

use std::f64::consts::{FRAC_1_PI, LN_2, SQRT_2};

use tapegrad_autodiff::inspect::OpSite;

use crate::differences::{Estimate, Stencil};
use crate::report::Verdict;
use crate::subject::{Function, Line, Subject, tolerance};

/// By how many times the doubt a slope must be off to be wrong.
pub(crate) const MARGIN: f64 = 8.0;
/// From one step to the next. It is no whole number, so rounding cannot repeat itself.
const RATIO: f64 = 4.3;

pub(crate) struct Trial<'a, 'f> {
    pub function: &'a mut dyn Function,
    pub line: Line<'a>,
    pub subject: &'a Subject<'f>,
    pub claim: f64,
    pub rounding: f64,
    pub typical: f64,
    /// The size of the entries that move, and the larger of that and the input's.
    pub size: f64,
    pub scale: f64,
}

impl Trial<'_, '_> {
    /// The step that suits a function whose features are as large as its input.
    fn first_step(&self) -> f64 {
        self.scale * self.subject.epsilon.sqrt().sqrt()
    }

    fn stencil(&mut self, step: f64) -> Stencil {
        Stencil::new(self.function, self.line, step)
    }

    /// How far slopes of this size may be apart and still agree. Along many entries it stays small
    /// enough for one bad entry to show.
    pub fn allowance(&self, slope: f64) -> f64 {
        let spread = (self.line.direction.len() as f64).sqrt();
        let share = (tolerance(self.subject.gradient_epsilon) * spread).min(0.1);
        share * self.typical.max(slope.abs() / spread)
    }

    pub fn weigh(&self, claim: f64, estimate: &Estimate) -> Verdict {
        let (gap, size) = ((claim - estimate.slope).abs(), claim.abs().max(estimate.slope.abs()));
        let trifle = 0.1 * tolerance(self.subject.gradient_epsilon) * size;
        let trifle = trifle / (self.line.direction.len() as f64).sqrt() + f64::MIN_POSITIVE;
        if !claim.is_finite() {
            Verdict::NotFinite
        } else if gap > MARGIN * (estimate.doubt + self.rounding) + trifle {
            Verdict::Wrong
        } else if gap + estimate.error + self.rounding <= self.allowance(size) && gap.is_finite() {
            Verdict::Agrees
        } else {
            Verdict::Imprecise
        }
    }

    pub fn decide(&mut self) -> (Verdict, Estimate) {
        let first = self.stencil(self.first_step());
        let estimate = first.estimate(self.subject.noise);
        if self.typical == 0.0 {
            // At a stationary point, zero is measured against the slopes around it.
            let wide = self.stencil(self.scale / 8.0);
            self.typical = Some(wide.reach / wide.step).filter(|it| it.is_finite()).unwrap_or(0.0);
        }
        if let verdict @ (Verdict::Agrees | Verdict::NotFinite) = self.weigh(self.claim, &estimate)
        {
            return (verdict, estimate);
        }
        let mut rungs = match self.climb() {
            Ok(agreeing) => return (Verdict::Agrees, agreeing),
            Err(rungs) => rungs,
        };
        let surest = (0..rungs.len()).min_by(|&a, &b| rungs[a].doubt.total_cmp(&rungs[b].doubt));
        rungs.truncate(surest.map_or(0, |surest| surest + 1));
        let best = rungs.last().copied().unwrap_or(estimate);
        // If a finer step sides with the claim, the best one has only passed over the features.
        let near = 0.25 * (self.claim - best.slope).abs();
        let supports =
            |rung: &Estimate| rung.doubt < near && (self.claim - rung.slope).abs() < near;
        if self.weigh(self.claim, &best) == Verdict::Wrong && !rungs.iter().any(supports) {
            for rung in rungs.iter().rev() {
                let is_sharp = rung.doubt < 0.01 * (self.claim - rung.slope).abs();
                if (rung.step == best.step || is_sharp) && self.is_refuted_by(rung) {
                    return (Verdict::Wrong, *rung);
                }
            }
        }
        match first.is_flat() && self.claim == 0.0 && !self.has_hidden_slope() {
            true => (Verdict::Agrees, estimate),
            false => (Verdict::Imprecise, best),
        }
    }

    /// Whether the ops show a slope that is rounded away in the function's value.
    fn has_hidden_slope(&self) -> bool {
        self.function.slope_by_ops(self.line).is_some_and(|[slope, error]| {
            slope.abs() > MARGIN * (error + self.rounding) + self.allowance(0.0)
        })
    }

    /// Tries ever wider steps. It gives the first estimate that agrees, or else all of them.
    fn climb(&mut self) -> Result<Estimate, Vec<Estimate>> {
        let (first_step, noise, mut seen) = (self.first_step(), self.subject.noise, 0.0_f64);
        let drowned = (noise / self.typical.max(self.claim.abs())).min(first_step / RATIO);
        let mut here = self.stencil(drowned.max(4.0 * self.subject.epsilon * self.size));
        let (mut rungs, mut least) = (Vec::<Estimate>::new(), f64::INFINITY);
        while here.step < 1e6 * self.scale.max(1.0) {
            let wider = self.stencil(here.step * RATIO);
            let rung = here.estimate_beside(&wider, noise, seen);
            // Far out, the steps pass over the function's features and see only its trend.
            let strays = |finer: &Estimate| {
                (finer.slope - rung.slope).abs() > 4.0 * (finer.doubt + rung.doubt)
            };
            let is_past_best =
                here.step > first_step && (rung.error > 30.0 * least || rungs.iter().any(strays));
            if !rung.doubt.is_finite() || is_past_best {
                break;
            }
            let verdict = self.weigh(self.claim, &rung);
            if verdict == Verdict::Agrees {
                return Ok(rung);
            }
            // A function may look flat only because so small a step is rounded away inside it.
            if !here.is_flat() || here.step > first_step / RATIO {
                rungs.push(rung);
                least = least.min(rung.error);
                if verdict == Verdict::Wrong && rung.doubt <= 0.1 * self.allowance(rung.slope) {
                    break;
                }
            }
            seen = seen.max(here.roughness);
            here = wider;
        }
        Err(rungs)
    }

    /// A difference is the mean slope over its step. So it refutes the claim only if the claim
    /// itself is steady across that step, which it is not at a kink or a narrow feature.
    fn is_refuted_by(&mut self, rung: &Estimate) -> bool {
        if self.known_kink(rung.step).is_some() {
            return false;
        }
        let (centre, mut bend, mut swing) = (self.function.claim_at(self.line, 0.0), 0.0, 0.0_f64);
        // The distances have no common measure, so a periodic claim cannot look steady.
        for steps in [2.0, SQRT_2, LN_2, FRAC_1_PI] {
            let [left, right] =
                [-steps, steps].map(|steps| self.function.claim_at(self.line, steps * rung.step));
            bend += (left + right - 2.0 * centre).abs();
            swing = swing.max((right - left).abs());
        }
        let size = swing.max(centre.abs()).max(rung.slope.abs()).max(f64::MIN_POSITIVE);
        let doubt = rung.doubt + bend + swing * (swing / size);
        self.weigh(self.claim, &Estimate { doubt, ..*rung }) == Verdict::Wrong
    }

    /// An op that takes another branch within a stencil of this step.
    fn known_kink(&self, step: f64) -> Option<OpSite> {
        [2.0, -2.0].into_iter().find_map(|steps| self.function.kink(self.line, steps * step))
    }

    /// Whether the point is at a kink, and if so, in which op if that is known.
    pub fn kink(&mut self) -> Option<Option<OpSite>> {
        let step = self.first_step();
        let known = self.known_kink(step);
        if known.is_some() {
            return Some(known);
        }
        let [wide, narrow] = [step, step / RATIO].map(|step| self.stencil(step));
        let ratio = (wide.roughness / wide.step) / (narrow.roughness / narrow.step);
        let is_corner =
            (0.7..1.5).contains(&ratio) && narrow.roughness > MARGIN * self.subject.noise;
        is_corner.then_some(None)
    }
}
