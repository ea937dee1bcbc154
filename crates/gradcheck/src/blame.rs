//! Finds the op whose rule is at fault, by checking each rule alone on the values that it met.

use std::collections::HashMap;

use tapegrad_autodiff::inspect::{self, Rule};
use tapegrad_autodiff::{Float, Var};

use crate::report::{Culprit, InputReport, Mode, Opinion, Verdict};
use crate::search::Effort;
use crate::taped::{Options, Recording};

/// A rule with more entries than this is checked in the quick mode.
const LARGE: usize = 2048;
/// How often a built-in op from one line is tried. A user's own op is tried wherever it is used.
const TRIES_OF_A_BUILT_IN: usize = 2;

pub(crate) fn culprits<T: Float>(
    recording: &Recording<'_, T>,
    reports: &[InputReport],
    seed: u64,
) -> Vec<Culprit> {
    let wrong: Vec<_> = reports
        .iter()
        .filter(|it| it.verdict == Verdict::Wrong && it.odd_one_out != Some(Opinion::ByHand))
        .collect();
    let Some(order) = wrong.first().map(|report| report.order) else { return Vec::new() };
    let forward_mode = wrong.iter().any(|report| report.mode == Mode::Forward);
    let leaves: Vec<Var<'_, T>> = recording.inputs.iter().map(|input| input.1).collect();
    let rules = inspect::rules(&leaves, &recording.outputs);

    let (mut culprits, mut tries) = (Vec::<Culprit>::new(), HashMap::new());
    for rule in rules.iter().rev().filter(|rule| rule.custom) {
        if culprits.iter().all(|known| known.site != rule.site) {
            culprits.extend(try_alone(rule, order, forward_mode, seed));
        }
    }
    if culprits.is_empty() {
        let is_new = |rule: &&Rule<'_, T>| {
            let tries: &mut usize = tries.entry(rule.site.clone()).or_default();
            *tries += 1;
            !rule.custom && *tries <= TRIES_OF_A_BUILT_IN
        };
        culprits.extend(
            rules
                .iter()
                .rev()
                .filter(is_new)
                .find_map(|rule| try_alone(rule, order, forward_mode, seed)),
        );
    }
    culprits
}

fn try_alone<T: Float>(
    rule: &Rule<'_, T>,
    order: usize,
    forward_mode: bool,
    seed: u64,
) -> Option<Culprit> {
    let mut reports = rule.alone(|inputs, output| {
        let quick = inputs.iter().map(|input| input.1.len()).sum::<usize>() > LARGE;
        let inputs =
            inputs.iter().map(|&(position, var)| (format!("input {position}"), var)).collect();
        let recording = Recording { inputs, outputs: vec![output], upstream_varies: true };
        recording.check(Options { order, forward_mode, effort: Effort { quick, seed } }, None)
    });
    reports.retain(|report| report.verdict == Verdict::Wrong);
    (!reports.is_empty()).then(|| Culprit { site: rule.site.clone(), inputs: reports })
}
