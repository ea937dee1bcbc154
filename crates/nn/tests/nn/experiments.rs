//! Real data. The examples run the same experiments over more splits.

use tapegrad_autodiff::{Float, Tensor, seeded};
use tapegrad_data::{Dataset, StandardScaler, accuracy, datasets};
use tapegrad_nn::{Activation, Adam, Init, Layer, Lbfgs, Mlp, Module, OneVsRest, Trainer};

fn score<T: Float>(model: &impl Layer<T>, data: &Dataset<T>) -> f64 {
    accuracy(data.labels(), &model.predict(data.inputs()).argmax_rows())
}

#[test]
fn the_digit_network_learns_its_training_data_in_100_iterations() {
    let digits = datasets::digits::<f32>();
    let (data, init) = (digits.one_hot(10), Init::Uniform(0.12));
    let mut model = Mlp::with_init([400, 25, 10], Activation::Sigmoid, init, &mut seeded(0));
    let history = Lbfgs::new(100).minimize(&mut model, |model, tape| {
        let cost = model.forward(tape.input(data.inputs())).logistic_cost(data.targets());
        cost + model.l2_penalty(tape, 0.1 / 5000.0)
    });
    assert_eq!(history.unwrap().losses.len(), 100);
    assert!(score(&model, &digits) >= 0.993);
}

#[test]
fn one_vs_rest_learns_the_digits_in_500_iterations() {
    let digits = datasets::digits::<f32>();
    let model = OneVsRest::fit(&digits, 0.05, Lbfgs::new(500)).unwrap();
    assert!(score(&model, &digits) >= 0.965);
}

#[test]
fn a_fitted_network_diagnoses_held_out_tumours() {
    let data = datasets::breast_cancer::<f32>();
    let scores = data.stratified_folds(5, 0).map(|(train, test)| {
        let scaler = StandardScaler::fit(train.inputs());
        let [train, test] = [train, test].map(|part| part.map_inputs(|x| scaler.transform(x)));
        let mut model = Mlp::new([30, 20, 10, 2], Activation::Relu, &mut seeded(0));
        let mut trainer = Trainer::new(Adam::new(1e-3));
        let fit = trainer.fit(&mut model, &train).epochs(200).batch_size(200);
        fit.run(|model, x, labels| model.forward(x).cross_entropy(labels)).unwrap();
        score(&model, &test)
    });
    let mean = scores.sum::<f64>() / 5.0;
    assert!(mean >= 0.965, "{mean}");
}

#[test]
fn the_forecast_beats_the_same_month_last_year() {
    let series = datasets::electrical_equipment::<f64>().values;
    let (train, test) = Dataset::sliding_windows(&series, 13, 1).split_in_order(48);
    let (past, next) = (StandardScaler::fit(train.inputs()), StandardScaler::fit(train.targets()));
    let (inputs, targets) = (past.transform(train.inputs()), next.transform(train.targets()));
    let error = |forecast: &Tensor<f64>| -> f64 {
        (forecast / test.targets()).values().iter().map(|ratio| (ratio - 1.0).abs()).sum()
    };
    for seed in 0..3 {
        let mut model = Mlp::new([13, 8, 1], Activation::Tanh, &mut seeded(seed));
        let history = Lbfgs::new(200).minimize(&mut model, |model, tape| {
            let cost = model.forward(tape.input(&inputs)).squared_error_cost(&targets);
            cost + model.l2_penalty(tape, 0.1 / train.len() as f64)
        });
        history.unwrap();
        let forecast = next.inverse_transform(&model.predict(&past.transform(test.inputs())));
        assert!(error(&forecast) < error(&test.inputs().narrow(1, 1, 1)));
    }
}

/// The weights are not ours to distribute. The figures are PyTorch's, in f64.
#[cfg(feature = "files")]
#[test]
fn a_network_trained_elsewhere_gives_its_known_figures() {
    use std::io::Write;

    let beside = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/data");
    let folder = std::env::var("TAPEGRAD_REFERENCE_DATA").unwrap_or(beside.to_owned());
    let path = std::path::Path::new(&folder).join("digits-400-25-10.safetensors");
    if !path.exists() {
        // Unlike `eprintln!`, this is shown for a test that passes.
        return writeln!(std::io::stderr(), "skipped: there is no {}", path.display()).unwrap();
    }
    let mut model = Mlp::<f64>::new([400, 25, 10], Activation::Sigmoid, &mut seeded(0));
    model.load(path).unwrap();
    let digits = datasets::digits();
    assert_eq!(score(&model, &digits), 4880.0 / 5000.0);

    let (data, tape) = (digits.one_hot(10), tapegrad_autodiff::Tape::new());
    let logits = model.forward(tape.input(data.inputs()));
    let cost = logits.logistic_cost(data.targets());
    let squared = logits.sigmoid().squared_error_cost(data.targets());
    let costs = [squared, cost, cost + model.l2_penalty(&tape, 1.0 / 5000.0)].map(|c| c.item());
    crate::support::assert_close(
        &costs,
        &[0.030937652224, 0.290844879440, 0.386985573369],
        "costs",
    );
    let norms = model.params().into_iter().map(|p| cost.grad(tape.param(p)).square().sum().sqrt());
    let norms: Vec<_> = norms.map(|norm| norm.item()).collect();
    let known = [1.9380172693e-02, 4.0890214584e-03, 1.6079672040e-02, 2.3775018874e-03];
    crate::support::assert_close(&norms, &known, "gradient norms");
}
