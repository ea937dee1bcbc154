//! Weighs the opinions on the slope along one line.

use tapegrad_autodiff::inspect::OpSite;

use crate::report::Verdict;
use crate::subject::{Function, Line, Subject, norm, root_mean_square};
use crate::trial::{MARGIN, Trial};

pub(crate) struct Finding {
    pub verdict: Verdict,
    /// The slope under test.
    pub claim: f64,
    pub by_hand: Option<f64>,
    pub numeric: f64,
    /// The error of `numeric` and the rounding of `claim`.
    pub error: f64,
    /// Whether finite differences refute the claim, and the slope by hand.
    pub refuted: [bool; 2],
    pub kink: Option<OpSite>,
    /// Whether `numeric` was chained from differences of each op alone.
    pub by_ops: bool,
    /// How far from `numeric` a slope may be and still agree.
    allowance: f64,
}

impl Finding {
    /// Tries an undecided slope again, op by op. Those differences start from the very values that
    /// autodiff used, so the rounding of those values does not come between the two.
    pub fn retry_by_ops(&mut self, function: &dyn Function, line: Line<'_>) {
        let Some([numeric, error]) = function.slope_by_ops(line) else { return };
        let agrees = |claim: f64| (claim - numeric).abs() + error <= self.allowance;
        if agrees(self.claim) && self.by_hand.is_none_or(agrees) {
            (self.verdict, self.by_ops) = (Verdict::Agrees, true);
            (self.numeric, self.error) = (numeric, error);
        }
    }
}

/// The sizes that are common to the entries of an input.
pub(crate) struct Judge<'a, 'f> {
    subject: &'a Subject<'f>,
    /// Of an entry of the point.
    scale: f64,
    /// Of an entry of the gradient. Far smaller ones need only agree to a share of this.
    typical: f64,
}

impl<'a, 'f> Judge<'a, 'f> {
    pub fn new(subject: &'a Subject<'f>) -> Self {
        let entries = subject.gradient.iter().zip(&subject.rounding);
        let clear = entries.filter(|&(entry, rounding)| entry.abs() > MARGIN * rounding);
        let mut sizes: Vec<f64> = clear.map(|(entry, _)| entry.abs()).collect();
        let scale = Some(root_mean_square(&subject.point)).filter(|&it| it > 0.0).unwrap_or(1.0);
        let typical = match sizes.len() {
            // The gradient is zero but for rounding. Measure it against the terms that cancelled.
            // Such terms show in the function's rounding too. A gradient that is merely touchy,
            // as that of `sin` is at 1e15, has none.
            0 => (root_mean_square(&subject.rounding) / subject.gradient_epsilon)
                .min(MARGIN * subject.noise / (subject.epsilon * scale)),
            len => *sizes.select_nth_unstable_by(len / 2, f64::total_cmp).1,
        };
        Self { subject, scale, typical }
    }

    pub fn judge(&self, function: &mut dyn Function, line: Line<'_>) -> Finding {
        let subject = self.subject;
        let claim = function.forward_slope(line).unwrap_or_else(|| line.slope(&subject.gradient));
        let by_hand = subject.by_hand.as_ref().map(|gradient| line.slope(gradient));
        let size = root_mean_square(line.entries(&subject.point));
        let mut trial = Trial {
            function,
            line,
            subject,
            claim,
            rounding: norm(line.entries(&subject.rounding)),
            typical: self.typical.max(root_mean_square(line.entries(&subject.gradient))),
            scale: self.scale.max(size),
            size: if size > 0.0 { size } else { self.scale },
        };
        let (mut verdict, estimate) = trial.decide();
        let kink = (verdict == Verdict::Imprecise).then(|| trial.kink()).flatten();
        if kink.is_some() {
            verdict = Verdict::AtKink;
        }
        let mut refuted = [verdict == Verdict::Wrong, false];
        if let (Some(by_hand), Verdict::Agrees | Verdict::Wrong) = (by_hand, verdict) {
            let second = trial.weigh(by_hand, &estimate);
            refuted[1] = matches!(second, Verdict::Wrong | Verdict::NotFinite);
            // A hand formula that gives the same number needs no evidence of its own.
            if (by_hand - claim).abs() > trial.rounding || !by_hand.is_finite() {
                verdict = verdict.max(second);
            }
        }
        let error = estimate.error + trial.rounding;
        Finding {
            verdict,
            claim,
            by_hand,
            numeric: estimate.slope,
            error,
            refuted,
            kink: kink.flatten(),
            by_ops: false,
            allowance: trial.allowance(claim),
        }
    }
}
