//! Checks one order of derivative of what is on a tape.

use tapegrad_autodiff::inspect::{self, Replay};
use tapegrad_autodiff::{Float, Rng, Tensor, Var};

use crate::examine::examine;
use crate::replayed::Replayed;
use crate::report::{InputReport, Mode, Opinion, Pattern, Verdict};
use crate::search::{Effort, random_weight};
use crate::subject::{Subject, norm};
use crate::{pattern, plot};

/// The upstream gradient of a lone scalar. It is not one, so that a rule which ignores it is
/// caught, and dividing by it afterwards is exact.
const SCALAR_UPSTREAM: f64 = -2.0;

/// The gradient of each input, or none, given the upstream gradient of each output.
pub(crate) type ByHand<'a, T> = dyn Fn(&[Tensor<T>]) -> Vec<Option<Tensor<T>>> + 'a;

/// One reverse sweep. It gives the gradient of a weighted sum of the outputs, and the weights are
/// random so that mistakes cannot cancel, as they would in the plain sum of a softmax.
pub(crate) struct Pass<'a, 't, T> {
    order: usize,
    effort: Effort,
    inputs: &'a [(String, Var<'t, T>)],
    outputs: &'a [Var<'t, T>],
    pub upstreams: Vec<Tensor<T>>,
    /// The upstream gradients are the weights times this.
    unit: f64,
    weights: Vec<Vec<f64>>,
    pub seeds: Vec<(Var<'t, T>, Var<'t, T>)>,
    reached: Vec<bool>,
    pub gradients: Vec<Var<'t, T>>,
    /// How far rounding may have moved each entry of each gradient.
    rounding: Vec<Tensor<f64>>,
}

impl<'a, 't, T: Float> Pass<'a, 't, T> {
    pub fn new(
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
    pub fn check(&self, number: usize, mode: Mode, by_hand: Option<Tensor<T>>) -> InputReport {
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

        let [function, claims] = self.replays(number);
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

    pub fn upstream_pattern(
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

    /// The error against the step for one entry of one input, as SVG.
    pub fn plot(&self, number: usize, entry: usize) -> String {
        let [function, claims] = self.replays(number);
        let function = &mut Replayed::new(&function, &self.weights, &claims, None);
        let claim = self.gradients[number].to_vec()[entry].as_f64();
        let title = format!("Entry {entry} of {}", self.inputs[number].0);
        plot::error_against_step(function, entry, claim, &title)
    }

    /// The outputs, and the gradient of one input, as functions of that input.
    fn replays(&self, number: usize) -> [Replay; 2] {
        let leaf = [self.inputs[number].1];
        [Replay::new(&leaf, self.outputs), Replay::new(&leaf, &[self.gradients[number]])]
    }
}

fn numbers<T: Float>(tensor: &Tensor<T>, unit: f64) -> Vec<f64> {
    tensor.values().iter().map(|value| value.as_f64() / unit).collect()
}
