//! `tapegrad check`: autodiff against the delta rule and finite differences, on a random network.

mod explain;

use std::io::Write;

use anyhow::{Result, ensure};
use clap::ValueEnum;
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
            .array_windows()
            .map(|&[from, to]| from.saturating_mul(to))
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

        let classes = widths[widths.len() - 1];
        ensure!(
            classes > 1 || !matches!(self.loss, Loss::CrossEntropy),
            "the softmax of one output is always 1; give it two, or use --loss logistic"
        );

        let rng = &mut seeded(self.seed);
        let model = self.network(rng);
        let inputs = Tensor::randn([batch, widths[0]], rng);
        let labels = Tensor::<f64>::randn([batch, classes], rng).argmax_rows();
        let targets =
            Tensor::from_fn([batch, classes], |i| f64::from(labels[i / classes] == i % classes));
        if self.explain {
            let (input, target) = (inputs.narrow(0, 0, 1), targets.narrow(0, 0, 1));
            explain::write(&model, &input, &target, self.objective(&target, &labels[..1]), out)?;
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
