//! `tapegrad check --explain`.

use std::io::Write;

use anyhow::Result;
use tapegrad::gradcheck::hand;
use tapegrad::prelude::*;

/// Shows each unit on one sample, from the output back, as the delta rule meets them.
pub fn write(
    model: &Mlp<f64>,
    input: &Tensor<f64>,
    target: &Tensor<f64>,
    objective: Objective<'_>,
    out: &mut dyn Write,
) -> Result<()> {
    let (inputs, targets) = (input.to_vec(), target.to_vec());
    writeln!(out, "The first sample has inputs {inputs:.4?} and targets {targets:?}.")?;
    let units = hand::trace(model, input, objective).remove(0);
    let by_hand = hand::delta_rule(model, input, objective, 0.0);
    let tape = Tape::new();
    let mut sums = vec![model.layers[0].forward(tape.input(input))];
    for layer in &model.layers[1..] {
        sums.push(layer.forward(model.activation.forward(sums[sums.len() - 1])));
    }
    let last = sums.len() - 1;
    let error = objective.cost(sums[last]);
    writeln!(
        out,
        "Its error is E = {:.6}. Unit j sums a = Σ w[j,i]·o[i] + bias and emits o = φ(a).",
        error.item()
    )?;

    for (depth, layer) in model.layers.iter().enumerate().rev() {
        let rule = match objective {
            _ if depth < last => "δ = φ'(a) · Σ δ[l]·w[l,j], over the units l that it feeds",
            Objective::SquaredError(..) => "δ = (o - target) · o·(1 - o)",
            _ => "δ = o - target",
        };
        writeln!(out, "\nlayers.{depth}: {rule}")?;
        let (deltas, weights) =
            (error.grad(sums[depth]).to_vec(), error.grad(&layer.weight).value());
        for (j, unit) in units[depth].iter().enumerate() {
            let heading =
                format!("unit {j}: input a = {:.4}, output o = {:.4}", unit.input, unit.output);
            writeln!(out, "  {heading:<48}{:>14}{:>14}", "by hand", "autodiff")?;
            writeln!(
                out,
                "    {:<46}{:>14.9}{:>14.9}",
                "δ = ∂E/∂a = ∂E/∂bias", unit.delta, deltas[j]
            )?;
            for (i, gradient) in by_hand[depth].weight[j].iter().enumerate() {
                let fed = if depth == 0 { input[[0, i]] } else { units[depth - 1][i].output };
                let formula = format!("∂E/∂w[{j},{i}] = δ · {fed:.4}");
                writeln!(out, "    {formula:<46}{gradient:>14.9}{:>14.9}", weights[[j, i]])?;
            }
        }
    }
    Ok(writeln!(out, "\nA batch's gradient is the mean of these over its samples.\n")?)
}
