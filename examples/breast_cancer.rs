//! Tells malignant tumours from benign ones with a 30-20-10-1 network, over 40 random splits.

use std::time::Instant;

use tapegrad::prelude::*;

const SPLITS: u64 = 40;

fn main() -> Result<(), TrainError> {
    let data = datasets::breast_cancer::<f32>();
    let (start, mut scores) = (Instant::now(), Vec::new());
    for seed in 0..SPLITS {
        let (train, test) = data.stratified_split(0.2, seed);
        // The scaler sees only the training part, or the test would leak into the model.
        let scaler = StandardScaler::fit(train.inputs());
        let model = fit(&train.map_inputs(|x| scaler.transform(x)), seed)?;

        let logits = model.predict(&scaler.transform(test.inputs()));
        let predicted: Vec<_> = logits.values().iter().map(|&z| usize::from(z > 0.0)).collect();
        scores.push(100.0 * accuracy(test.labels(), &predicted));
        if seed == 0 {
            let names = &datasets::BREAST_CANCER_CLASSES;
            println!(
                "The first split:\n\n{}",
                ClassificationReport::new(test.labels(), &predicted, names)
            );
        }
    }

    scores.sort_by(f64::total_cmp);
    println!(
        "\nTest accuracy over {SPLITS} splits: mean {:.1}%, from {:.1}% to {:.1}%  ({:.1?} a fit)",
        scores.iter().sum::<f64>() / SPLITS as f64,
        scores[0],
        scores[scores.len() - 1],
        start.elapsed() / SPLITS as u32,
    );
    Ok(())
}

fn fit(train: &Dataset, seed: u64) -> Result<Mlp, TrainError> {
    let malignant = Tensor::from_fn([train.len(), 1], |row| train.labels()[row] as f32);
    let train = Dataset::new(train.inputs().clone(), malignant);
    let mut model =
        Mlp::with_init([30, 20, 10, 1], Activation::Relu, Init::Xavier, &mut seeded(seed));
    let mut trainer = Trainer::new(Adam::new(1e-3)).seed(seed);
    trainer.fit(&mut model, &train).epochs(200).batch_size(200).run(|model, x, y| {
        let penalty = model.l2_penalty(x.tape(), 1e-4 / x.shape()[0] as f64);
        model.forward(x).bce_with_logits(y) + penalty
    })?;
    Ok(model)
}
