//! A whole fit, as `benches/peers` defines it for scikit-learn.

use criterion::{Criterion, SamplingMode};
use tapegrad::prelude::*;

pub fn breast_cancer(criterion: &mut Criterion) {
    let (train, _) = datasets::breast_cancer::<f32>().stratified_split(0.2, 0);
    let inputs = StandardScaler::fit(train.inputs()).transform(train.inputs());
    let malignant = Tensor::from_fn([train.len(), 1], |row| train.labels()[row] as f32);
    let train = Dataset::new(inputs, malignant);
    let fit = || {
        let mut model =
            Mlp::with_init([30, 20, 10, 1], Activation::Relu, Init::Xavier, &mut seeded(0));
        let mut trainer = Trainer::new(Adam::new(1e-3));
        let history =
            trainer.fit(&mut model, &train).epochs(200).batch_size(200).run(|model, x, y| {
                let penalty = model.l2_penalty(x.tape(), 1e-4 / x.shape()[0] as f64);
                model.forward(x).bce_with_logits(y) + penalty
            });
        history.expect("the loss is finite")
    };
    let mut group = criterion.benchmark_group("fit");
    group.sampling_mode(SamplingMode::Flat).bench_function("breast cancer", |it| it.iter(fit));
}
