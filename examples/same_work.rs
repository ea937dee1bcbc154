//! Prints the loss before each of 20 steps, from the weights and batches in a file, so that
//! `benches/peers` can confirm that every peer does the same work.
//!
//! `same_work WIDTHS:ACTIVATION:LOSS:OPTIMIZER:BATCH FILE RATE`

use std::error::Error;

use tapegrad::data::arrays::to_labels;
use tapegrad::prelude::*;
use tapegrad::{Checkpoint, Optimizer};

const STEPS: usize = 20;
const USAGE: &str = "usage: same_work WIDTHS:ACTIVATION:LOSS:OPTIMIZER:BATCH FILE RATE";

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [workload, path, rate] = &arguments[..] else { return Err(USAGE.into()) };
    let [widths, activation, loss, optimizer, _] = workload.split(':').collect::<Vec<_>>()[..]
    else {
        return Err(USAGE.into());
    };
    let widths = widths.split('-').map(str::parse).collect::<Result<Vec<usize>, _>>()?;
    let activation = match activation {
        "relu" => Activation::Relu,
        "tanh" => Activation::Tanh,
        "sigmoid" => Activation::Sigmoid,
        other => return Err(format!("unknown activation {other}").into()),
    };
    let optimizer: Optimizer = match optimizer {
        "sgd" => Sgd::new(rate.parse()?).into(),
        "adam" => Adam::new(rate.parse()?).into(),
        other => return Err(format!("unknown optimizer {other}").into()),
    };

    let file = Checkpoint::open(path)?;
    let (inputs, targets) = (file.tensor::<f32>("inputs")?, file.tensor::<f32>("targets")?);
    let mut model: Mlp = Mlp::new(widths, activation, &mut seeded(0));
    file.renamed(|name| name.starts_with("layers.").then(|| name.to_owned()))
        .restore(&mut model)?;

    let mut trainer = Trainer::new(optimizer);
    for step in 0..STEPS {
        let batch =
            |all: &Tensor| all.narrow(0, step % all.shape()[0], 1).reshape(&all.shape()[1..]);
        let (x, y) = (batch(&inputs), batch(&targets));
        let before = match loss {
            "ce" => {
                let labels = to_labels(&y)?;
                trainer.step(&mut model, |m, tape| m.forward(tape.input(&x)).cross_entropy(&labels))
            }
            "bce" => {
                trainer.step(&mut model, |m, tape| m.forward(tape.input(&x)).bce_with_logits(&y))
            }
            "mse" => trainer.step(&mut model, |m, tape| m.forward(tape.input(&x)).mse(&y)),
            other => return Err(format!("unknown loss {other}").into()),
        };
        println!("{}", before?);
    }
    Ok(())
}
