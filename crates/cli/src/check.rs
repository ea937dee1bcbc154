//! `tapegrad check`: autodiff against the delta rule and finite differences, on a random network.

use std::io::Write;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use tapegrad::gradcheck::hand;
use tapegrad::prelude::*;

/// The most weights, and the most activations in a batch, that a check takes.
const MOST_NUMBERS: usize = 10_000_000;
/// Above this many products in a forward pass, the check is a quick one.
const FULL_CHECK_PRODUCTS: usize = 500_000;
const MOST_EXPLAINED_WEIGHTS: usize = 200;

/// Check a random network's gradients three ways: autodiff, by hand and finite differences
#[derive(clap::Args)]
pub struct Args {
    /// The width of each layer from the input to the output, such as 400-25-10
    #[arg(value_parser = widths)]
    widths: Box<[usize]>,
    /// The hidden layers' activation
    #[arg(long, value_enum, default_value_t = Hidden::Sigmoid)]
    activation: Hidden,
    /// The cost
    #[arg(long, value_enum, default_value_t = Loss::Logistic)]
    loss: Loss,
    /// The number of samples
    #[arg(long, default_value_t = 16, value_parser = clap::value_parser!(u32).range(1..))]
    batch: u32,
    /// The seed of the weights and the samples
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Print the report as JSON
    #[arg(long, conflicts_with = "explain")]
    json: bool,
    /// Walk through every unit of a small network on the first sample
    #[arg(long)]
    explain: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Hidden {
    Sigmoid,
    Tanh,
    Relu,
    Identity,
}

#[derive(Clone, Copy, ValueEnum)]
enum Loss {
    /// Half the squared error of sigmoid outputs
    Squared,
    /// The logistic cost of sigmoid outputs
    Logistic,
    /// The cross-entropy of softmax outputs
    CrossEntropy,
}

fn widths(text: &str) -> Result<Box<[usize]>, &'static str> {
    let width = |part: &str| part.trim().parse().ok().filter(|&width| width > 0);
    let widths: Option<Box<[usize]>> = text.split(['-', ',']).map(width).collect();
    widths.filter(|it| it.len() > 1).ok_or("give two or more widths above zero, such as 400-25-10")
}

impl Args {
    pub fn run(self, out: &mut dyn Write) -> Result<()> {
        let (widths, batch) = (&self.widths, self.batch as usize);
        let weights = widths
            .windows(2)
            .map(|pair| pair[0].saturating_mul(pair[1]))
            .fold(0, usize::saturating_add);
        ensure!(weights <= MOST_NUMBERS, "a check takes at most {MOST_NUMBERS} weights");
        ensure!(
            batch * widths.iter().sum::<usize>() <= MOST_NUMBERS,
            "a check takes at most {MOST_NUMBERS} activations; use a smaller --batch"
        );
        ensure!(
            !self.explain || weights <= MOST_EXPLAINED_WEIGHTS,
            "--explain shows at most {MOST_EXPLAINED_WEIGHTS} weights and this network has {weights}; try 2-3-2"
        );

        let (rng, classes) = (&mut seeded(self.seed), widths[widths.len() - 1]);
        let model = self.network(rng);
        let inputs = Tensor::randn([batch, widths[0]], rng);
        let labels = Tensor::<f64>::randn([batch, classes], rng).argmax_rows();
        let targets =
            Tensor::from_fn([batch, classes], |i| f64::from(labels[i / classes] == i % classes));
        if self.explain {
            let (input, target) = (inputs.narrow(0, 0, 1), targets.narrow(0, 0, 1));
            writeln!(
                out,
                "The first sample has inputs {:.4?} and targets {:?}.",
                input.to_vec(),
                target.to_vec()
            )?;
            explain(&model, &input, self.objective(&target, &labels[..1]), out)?;
        }

        let check = GradCheck::mlp(&model, &inputs, self.objective(&targets, &labels), 0.0);
        let quick = weights * batch > FULL_CHECK_PRODUCTS;
        if quick {
            crate::remark("This network is large, so it is checked along random directions.");
        }
        let report = if quick { check.quick().run() } else { check.run() };
        let printed = match self.json {
            true => writeln!(out, "{:#}", report.to_json()),
            false => write!(out, "{report}"),
        };
        ensure!(report.passed(), "the gradient check did not pass");
        Ok(printed?)
    }

    fn network(&self, rng: &mut Rng) -> Mlp<f64> {
        let activation = match self.activation {
            Hidden::Sigmoid => Activation::Sigmoid,
            Hidden::Tanh => Activation::Tanh,
            Hidden::Relu => Activation::Relu,
            Hidden::Identity => Activation::Identity,
        };
        let mut model = Mlp::new(&self.widths, activation, rng);
        // Biases of zero would put a ReLU that only dead units feed exactly at its kink.
        for bias in model.layers.iter_mut().flat_map(|layer| &mut layer.bias) {
            bias.set(&Tensor::uniform(bias.shape(), -0.5, 0.5, rng));
        }
        model
    }

    fn objective<'a>(&self, targets: &'a Tensor<f64>, labels: &'a [usize]) -> Objective<'a> {
        match self.loss {
            Loss::Squared => Objective::SquaredError(Activation::Sigmoid, targets),
            Loss::Logistic => Objective::Logistic(targets),
            Loss::CrossEntropy => Objective::CrossEntropy(labels),
        }
    }
}

/// Shows each unit on one sample, from the output back, as the delta rule meets them.
fn explain(
    model: &Mlp<f64>,
    input: &Tensor<f64>,
    objective: Objective<'_>,
    out: &mut dyn Write,
) -> Result<()> {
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
