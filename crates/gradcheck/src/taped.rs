//! Checks the derivatives of what is on a tape, order by order.

use tapegrad_autodiff::inspect::{self, OpSite, Probe, Replay};
use tapegrad_autodiff::{Float, Rng, Tensor, Var, seeded};

use crate::differences::slope_of_op;
use crate::report::{InputReport, Mode, Opinion, Pattern, Verdict};
use crate::search::{Effort, examine, random_weight};
use crate::subject::{Function, Line, Subject, dot, norm};
use crate::{pattern, plot};

/// The upstream gradient of a lone scalar. It is not one, so that a rule which ignores it is
/// caught, and dividing by it afterwards is exact.
const SCALAR_UPSTREAM: f64 = -2.0;

/// The gradient of each input, or none, given the upstream gradient of each output.
pub(crate) type ByHand<'a, T> = dyn Fn(&[Tensor<T>]) -> Vec<Option<Tensor<T>>> + 'a;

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
        let (leaf, len) = (self.inputs[number].1, self.inputs[number].1.len());
        assert!(entry < len, "step_plot: entry {entry} is not below the bound {len}");
        let pass = Pass::new(1, &self.inputs, &self.outputs, effort, &mut seeded(effort.seed));
        let gradient = pass.gradients[number];
        let (function, claims) =
            (Replay::new(&[leaf], &self.outputs), Replay::new(&[leaf], &[gradient]));
        let (claim, title) =
            (gradient.to_vec()[entry].as_f64(), format!("Entry {entry} of {name}"));
        plot::error_against_step(
            &mut Replayed::new(&function, &pass.weights, &claims, None),
            entry,
            claim,
            &title,
        )
    }
}

/// One reverse sweep. It gives the gradient of a weighted sum of the outputs, and the weights are
/// random so that mistakes cannot cancel, as they would in the plain sum of a softmax.
struct Pass<'a, 't, T> {
    order: usize,
    effort: Effort,
    inputs: &'a [(String, Var<'t, T>)],
    outputs: &'a [Var<'t, T>],
    upstreams: Vec<Tensor<T>>,
    /// The upstream gradients are the weights times this.
    unit: f64,
    weights: Vec<Vec<f64>>,
    seeds: Vec<(Var<'t, T>, Var<'t, T>)>,
    reached: Vec<bool>,
    gradients: Vec<Var<'t, T>>,
    /// How far rounding may have moved each entry of each gradient.
    rounding: Vec<Tensor<f64>>,
}

impl<'a, 't, T: Float> Pass<'a, 't, T> {
    fn new(
        order: usize,
        inputs: &'a [(String, Var<'t, T>)],
        outputs: &'a [Var<'t, T>],
        effort: Effort,
        rng: &mut Rng,
    ) -> Self {
        let (tape, is_scalar) = (outputs[0].tape(), matches!(outputs, [only] if only.len() == 1));
        let unit = if is_scalar { SCALAR_UPSTREAM } else { 1.0 };
        let mut draw = |_| T::of(if is_scalar { unit } else { random_weight(rng) });
        let upstreams: Vec<_> =
            outputs.iter().map(|it| Tensor::from_fn(it.shape(), &mut draw)).collect();
        let weights = upstreams.iter().map(|upstream| numbers(upstream, unit)).collect();
        let seeds: Vec<_> = outputs
            .iter()
            .zip(&upstreams)
            .map(|(&it, upstream)| (it, tape.input(upstream)))
            .collect();
        let mut leaves: Vec<_> = inputs.iter().map(|input| input.1).collect();
        let found = inspect::gradients(&seeds, &leaves);
        let scaled = |(gradient, leaf): (&Option<Var<'t, T>>, &Var<'t, T>)| {
            gradient.map_or_else(|| tape.zeros(leaf.shape()), |gradient| gradient / unit)
        };
        let gradients: Vec<_> = found.iter().zip(&leaves).map(scaled).collect();

        leaves.extend(seeds.iter().map(|seed| seed.1));
        let replay = Replay::new(&leaves, &gradients);
        let mut rounding = replay.rounding(T::epsilon().as_f64());
        if T::DIGITS < f64::MANTISSA_DIGITS {
            // The replay is the same sweep in f64, so it shows underflow too.
            for ((rounding, exact), gradient) in
                rounding.iter_mut().zip(replay.values()).zip(&gradients)
            {
                let lost = exact.zip_map(&gradient.value().cast(), |a, b| (a - b).abs());
                *rounding = lost.zip_map(rounding, f64::max);
            }
        }
        let reached = found.iter().map(Option::is_some).collect();
        Self {
            order,
            effort,
            inputs,
            outputs,
            upstreams,
            unit,
            weights,
            seeds,
            reached,
            gradients,
            rounding,
        }
    }

    #[track_caller]
    fn check(&self, number: usize, mode: Mode, by_hand: Option<Tensor<T>>) -> InputReport {
        let ((name, leaf), gradient) = (&self.inputs[number], self.gradients[number]);
        let mut report = InputReport::new(name, &leaf.shape(), self.order, mode);
        if let Some(shape) = by_hand.as_ref().map(Tensor::shape) {
            assert!(
                shape == report.shape,
                "GradCheck: {name} has shape {:?} but its gradient by hand has shape {shape:?}",
                report.shape
            );
        }
        report.fault = self.outputs.iter().find_map(|output| output.find_fault());
        if report.fault.is_some() {
            report.condemn(Verdict::NotFinite);
            return report;
        }

        let (function, claims) =
            (Replay::new(&[*leaf], self.outputs), Replay::new(&[*leaf], &[gradient]));
        let tangents = (mode == Mode::Forward).then(|| {
            let tangent = leaf.tape().input(&Tensor::zeros(leaf.shape()));
            let moved: Vec<_> = self.outputs.iter().map(|it| it.jvp(&[(*leaf, tangent)])).collect();
            Replay::new(&[tangent], &moved)
        });
        let noises = function.rounding(function.epsilon());
        let weighted = |(noise, weights): (&Tensor<f64>, &Vec<f64>)| {
            norm(&noise.values().iter().zip(weights).map(|(a, b)| a * b).collect::<Vec<_>>())
        };
        let weights = &self.weights[..];
        let subject = Subject {
            point: numbers(&leaf.value(), 1.0),
            gradient: numbers(&gradient.value(), 1.0),
            rounding: self.rounding[number].to_vec(),
            by_hand: by_hand.map(|by_hand| numbers(&by_hand, self.unit)),
            gradient_epsilon: T::epsilon().as_f64(),
            epsilon: function.epsilon(),
            noise: norm(&noises.iter().zip(weights).map(weighted).collect::<Vec<_>>()),
            function: &|| Box::new(Replayed::new(&function, weights, &claims, tangents.as_ref())),
        };
        examine(&subject, Opinion::Autodiff, self.effort, &mut report);

        report.surrogates = function.surrogates().to_vec();
        report.fault = gradient.find_fault();
        if self.order == 1 && !self.reached[number] && !report.verdict.is_failure() {
            report.condemn(Verdict::Disconnected);
        } else if report.verdict == Verdict::Agrees && !report.surrogates.is_empty() {
            report.verdict = Verdict::Surrogate;
        }
        report
    }

    fn upstream_pattern(
        &self,
        number: usize,
        report: &InputReport,
        by_hand: Option<&ByHand<'_, T>>,
    ) -> Option<Pattern> {
        let (&[output], leaf) = (self.outputs, self.inputs[number].1) else { return None };
        let gradient = |upstream: &Tensor<T>| {
            let by_hand = by_hand.filter(|_| report.odd_one_out == Some(Opinion::ByHand));
            let by_hand = by_hand
                .and_then(|by_hand| by_hand(std::slice::from_ref(upstream)).swap_remove(number));
            by_hand.unwrap_or_else(|| output.vjp(upstream, &[leaf])[0].value())
        };
        pattern::in_upstream(&self.upstreams[0], &gradient)
    }
}

fn numbers<T: Float>(tensor: &Tensor<T>, unit: f64) -> Vec<f64> {
    tensor.values().iter().map(|value| value.as_f64() / unit).collect()
}

/// The weighted sum of the outputs, run as plans.
struct Replayed<'a> {
    replay: &'a Replay,
    weights: &'a [Vec<f64>],
    /// The outputs at the point, from each of the probe's two plans, since they round differently.
    centres: [Option<Vec<Vec<f64>>>; 2],
    values: Probe<'a>,
    claims: Probe<'a>,
    tangents: Option<Probe<'a>>,
}

impl<'a> Replayed<'a> {
    fn new(
        replay: &'a Replay,
        weights: &'a [Vec<f64>],
        claims: &'a Replay,
        tangents: Option<&'a Replay>,
    ) -> Self {
        let (values, claims, tangents) =
            (replay.probe(), claims.probe(), tangents.map(Replay::probe));
        Self { replay, weights, centres: [None, None], values, claims, tangents }
    }
}

impl Function for Replayed<'_> {
    fn change(&mut self, Line { start, direction }: Line<'_>, step: f64) -> f64 {
        let centre = self.centres[usize::from(direction.len() == 1)].get_or_insert_with(|| {
            self.values.at(start, direction, 0.0).iter().map(Tensor::to_vec).collect()
        });
        // Subtracting before summing keeps the outputs that did not move out of the rounding.
        let mut change = 0.0;
        for ((output, centre), weights) in
            self.values.at(start, direction, step).iter().zip(&*centre).zip(self.weights)
        {
            for ((value, centre), weight) in output.values().iter().zip(centre).zip(weights) {
                change += (value - centre) * weight;
            }
        }
        change
    }

    fn claim_at(&mut self, line: Line<'_>, step: f64) -> f64 {
        line.slope(&self.claims.at(line.start, line.direction, step)[0].values())
    }

    fn forward_slope(&mut self, line: Line<'_>) -> Option<f64> {
        let tangents = self.tangents.as_mut()?.at(line.start, line.direction, 1.0);
        Some(
            tangents.iter().zip(self.weights).map(|(it, weights)| dot(&it.values(), weights)).sum(),
        )
    }

    fn slope_by_ops(&self, line: Line<'_>) -> Option<[f64; 2]> {
        let epsilon = self.replay.epsilon();
        let outputs = self
            .replay
            .slopes_by_ops(line.start, line.direction, &|op, x| slope_of_op(op, x, epsilon))?;
        let (mut slope, mut error) = (0.0, 0.0);
        for ([slopes, errors], weights) in outputs.iter().zip(self.weights) {
            slope += dot(&slopes.values(), weights);
            error += errors.values().iter().zip(weights).map(|(a, b)| a * b.abs()).sum::<f64>();
        }
        Some([slope, error])
    }

    fn kink(&self, line: Line<'_>, step: f64) -> Option<OpSite> {
        self.replay.kink(line.start, line.direction, step).cloned()
    }
}
