//! A recorded function, run near its point.

use tapegrad_autodiff::Tensor;
use tapegrad_autodiff::inspect::{OpSite, Probe, Replay};

use crate::differences::slope_of_op;
use crate::subject::{Function, Line, dot};

/// The weighted sum of the outputs, run as plans.
pub(crate) struct Replayed<'a> {
    replay: &'a Replay,
    weights: &'a [Vec<f64>],
    /// The outputs at the point, from each of the probe's two plans, since they round differently.
    centres: [Option<Vec<Vec<f64>>>; 2],
    values: Probe<'a>,
    claims: Probe<'a>,
    tangents: Option<Probe<'a>>,
}

impl<'a> Replayed<'a> {
    pub fn new(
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
