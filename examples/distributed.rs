//! Trains a digit classifier on any number of processes. Stop it and start it again, with as many
//! ranks as you like, and it goes on from its last epoch.
//!
//! ```sh
//! cargo build --release --features mpi,files --example distributed
//! mpirun -n 2 target/release/examples/distributed target/digits.safetensors
//! ```

use std::error::Error;
use std::time::Instant;

use tapegrad::prelude::*;

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("name a checkpoint file to write and resume from")?;
    let world = World::join();
    let start = Instant::now();
    let (seen, held_out) = datasets::digits::<f32>().stratified_split(0.2, 0);
    let rng = &mut seeded(0);
    let hidden = (Linear::new(400, 128, rng), Activation::Relu, BatchNorm::new(128));
    let mut model = (hidden, Dropout(0.3), Linear::new(128, 10, rng));

    let mut trainer = Trainer::new(Adam::new(3e-3)).distributed(&world);
    match trainer.load(&mut model, &path) {
        Err(error) if error.is_not_found() => {}
        loaded => loaded?,
    }
    trainer
        .fit(&mut model, &seen)
        .batch_size(500)
        .until_epoch(20)
        .on_epoch(|status| {
            if world.rank() == 0 {
                println!("epoch {:2}  loss {:.4}", status.epoch, status.loss);
            }
            status.trainer.save(status.model, &path)
        })
        .run(|model, inputs, labels| model.forward(inputs).cross_entropy(labels))?;

    if world.rank() == 0 {
        let (all, talking) = (start.elapsed(), world.time_communicating());
        let right = accuracy(held_out.labels(), &model.predict(held_out.inputs()).argmax_rows());
        println!("held-out accuracy {:.1}%", 100.0 * right);
        println!("{} ranks took {all:.2?}, of which {talking:.2?} in MPI", world.size());
    }
    Ok(())
}
