//! Trains XOR with no clock, thread or console. It exits with the number of wrong answers.

use std::process::ExitCode;

use tapegrad::prelude::*;

fn main() -> ExitCode {
    let inputs: Tensor = tensor![[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]];
    let data = Dataset::new(inputs, vec![0, 1, 1, 0]);
    let mut model = Mlp::new([2, 8, 2], Activation::Tanh, &mut seeded(0));
    let history = Trainer::new(Adam::new(0.05))
        .fit(&mut model, &data)
        .epochs(200)
        .run(|model, inputs, labels| model.forward(inputs).cross_entropy(labels))
        .unwrap();
    assert!(history.losses[199] < 0.01);
    let answers = model.predict(data.inputs()).argmax_rows();
    ExitCode::from(answers.iter().zip(data.labels()).filter(|(a, b)| a != b).count() as u8)
}
