//! Checks the gradients of a 400-25-10 sigmoid network, then trains it on 5,000 handwritten
//! digits, beside a linear baseline.

use std::time::Instant;

use tapegrad::prelude::*;

const SPLITS: u64 = 5;

fn main() -> Result<(), TrainError> {
    check_gradients();
    let digits = datasets::digits::<f32>();
    report("400-25-10 network, 100 iterations", &digits, train_network)?;
    report("One-vs-rest logistic regression, 500 iterations", &digits, |data, _| {
        OneVsRest::fit(data, 0.05, Lbfgs::new(500))
    })
}

fn network<T: Float>(seed: u64) -> Mlp<T> {
    Mlp::with_init([400, 25, 10], Activation::Sigmoid, Init::Uniform(0.12), &mut seeded(seed))
}

/// Compares autodiff, the delta rule and central differences on one image of each digit.
fn check_gradients() {
    let rows: Vec<usize> = (0..5000).step_by(500).collect();
    let (model, sample) = (network(0), datasets::digits::<f64>().select_rows(&rows).one_hot(10));
    let cost = Objective::Logistic(sample.targets());
    let report = GradCheck::mlp(&model, sample.inputs(), cost, 0.1).run();
    println!("{report}");
    report.assert();
}

fn train_network(data: &Dataset, seed: u64) -> Result<Mlp, TrainError> {
    let (mut model, data, lambda) = (network(seed), data.one_hot(10), 0.1);
    Lbfgs::new(100).minimize(&mut model, |model, tape| {
        let logits = model.forward(tape.input(data.inputs()));
        logits.logistic_cost(data.targets()) + model.l2_penalty(tape, lambda / data.len() as f64)
    })?;
    Ok(model)
}

/// Trains on all the digits, and then on four fifths of them to score the fifth held out.
fn report<L: Layer>(
    title: &str,
    digits: &Dataset,
    train: impl Fn(&Dataset, u64) -> Result<L, TrainError>,
) -> Result<(), TrainError> {
    println!("\n{title}");
    let start = Instant::now();
    let model = train(digits, 0)?;
    let elapsed = start.elapsed();
    println!("  training accuracy  {:.1}%  (in {elapsed:.2?})", percent_right(&model, digits));

    let mut scores = Vec::new();
    for seed in 0..SPLITS {
        let (seen, held_out) = digits.stratified_split(0.2, seed);
        scores.push(percent_right(&train(&seen, seed)?, &held_out));
    }
    let mean = scores.iter().sum::<f64>() / SPLITS as f64;
    println!("  held-out accuracy  {mean:.1}%  (the mean of {scores:.1?})");
    Ok(())
}

fn percent_right(model: &impl Layer, data: &Dataset) -> f64 {
    100.0 * accuracy(data.labels(), &model.predict(data.inputs()).argmax_rows())
}
