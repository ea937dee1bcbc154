//! Checks the derivatives of what is on a tape, order by order.

use tapegrad_autodiff::{Float, Var, inspect, seeded};

use crate::pass::{ByHand, Pass};
use crate::report::{InputReport, Mode, Verdict};
use crate::search::Effort;

#[derive(Clone, Copy)]
pub(crate) struct Options {
    pub order: usize,
    pub forward_mode: bool,
    pub effort: Effort,
}

pub(crate) struct Recording<'t, T> {
    pub inputs: Vec<(String, Var<'t, T>)>,
    pub outputs: Vec<Var<'t, T>>,
    /// Whether higher orders also differentiate by the upstream gradient, as they do to an op
    /// in the middle of a graph.
    pub upstream_varies: bool,
}

impl<T: Float> Recording<'_, T> {
    /// A report for each input, order and mode, up to the first order that fails.
    #[track_caller]
    pub fn check(&self, options: Options, mut by_hand: Option<&ByHand<'_, T>>) -> Vec<InputReport> {
        if options.order > 1 {
            inspect::rerun_rules(self.outputs[0].tape());
        }
        let (mut inputs, mut outputs) = (self.inputs.clone(), self.outputs.clone());
        let (mut reports, mut rng) = (Vec::<InputReport>::new(), seeded(options.effort.seed));
        for order in 1..=options.order {
            let pass = Pass::new(order, &inputs, &outputs, options.effort, &mut rng);
            let mut by_hand_now = by_hand.map(|by_hand| by_hand(&pass.upstreams));
            for number in 0..inputs.len() {
                let hand = by_hand_now.as_mut().and_then(|gradients| gradients[number].take());
                let mut report = pass.check(number, Mode::Reverse, hand);
                if report.verdict == Verdict::Wrong {
                    report.pattern =
                        pass.upstream_pattern(number, &report, by_hand).or(report.pattern);
                }
                let is_open = !report.verdict.is_failure();
                reports.push(report);
                if options.forward_mode && is_open {
                    reports.push(pass.check(number, Mode::Forward, None));
                }
            }
            if reports.iter().any(|report| report.verdict.is_failure()) {
                break;
            }
            let upstream = pass.seeds[0].1;
            (outputs, by_hand) = (pass.gradients, None);
            if self.upstream_varies && order == 1 {
                inputs.push(("the upstream gradient".to_owned(), upstream));
            }
        }
        reports
    }

    /// The error against the step for one entry of one input, as SVG.
    #[track_caller]
    pub fn plot(&self, name: &str, entry: usize, effort: Effort) -> String {
        let Some(number) = self.inputs.iter().position(|input| input.0 == name) else {
            let names: Vec<_> = self.inputs.iter().map(|input| &input.0).collect();
            panic!("step_plot: {name:?} is not among {names:?}");
        };
        let len = self.inputs[number].1.len();
        assert!(entry < len, "step_plot: entry {entry} is not below the bound {len}");
        let pass = Pass::new(1, &self.inputs, &self.outputs, effort, &mut seeded(effort.seed));
        pass.plot(number, entry)
    }
}
