//! The smallest problem that needs a hidden layer, with the network and the loop written out.

use tapegrad::prelude::*;

#[derive(Module)]
struct Xor {
    hidden: Linear,
    output: Linear,
}

impl Layer for Xor {
    fn forward<'t>(&self, x: Var<'t>) -> Var<'t> {
        self.output.forward(self.hidden.forward(x).tanh())
    }
}

fn main() -> Result<(), TrainError> {
    let inputs: Tensor = tensor![[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]];
    let targets: Tensor = tensor![[0.0], [1.0], [1.0], [0.0]];

    let rng = &mut seeded(0);
    let mut model = Xor { hidden: Linear::new(2, 4, rng), output: Linear::new(4, 1, rng) };
    println!("{}\n", model.summary());

    let mut trainer = Trainer::new(Sgd::new(0.05).momentum(0.9));
    for step in 0..=500 {
        let loss = trainer
            .step(&mut model, |model, tape| model.forward(tape.input(&inputs)).mse(&targets))?;
        if step % 100 == 0 {
            println!("step {step:3}  loss {loss:.2e}");
        }
    }

    let outputs = model.predict(&inputs);
    println!();
    for row in 0..4 {
        println!("{} xor {} = {:6.3}", inputs[[row, 0]], inputs[[row, 1]], outputs[[row, 0]]);
    }
    Ok(())
}
