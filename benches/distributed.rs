//! Times `400-25-10:sigmoid:bce:sgd:5000` under `mpirun`. See `benches/peers/distributed`.

use std::time::Instant;

use tapegrad::prelude::*;

const ROWS: usize = 5000;
const BATCHES: usize = 8;
const BLOCKS: usize = 7;
const STEPS: usize = 96;

fn main() -> Result<(), TrainError> {
    let (world, rng) = (World::join(), &mut seeded(0));
    let mut model: Mlp = Mlp::new([400, 25, 10], Activation::Sigmoid, rng);
    let batches = [(); BATCHES].map(|()| {
        let targets = Tensor::<f32>::uniform([ROWS, 10], 0.0, 1.0, rng).map(f32::round);
        Dataset::new(Tensor::randn([ROWS, 400], rng), targets)
    });
    let mut trainer = Trainer::new(Sgd::new(1e-4)).distributed(&world);
    let mut train = |batch: &Dataset<f32, Tensor>| {
        trainer.step(&mut model, |model, tape| {
            let (inputs, targets) = batch.shard(tape);
            model.forward(inputs).bce_with_logits(&targets)
        })
    };
    let [step, in_mpi] = median_micros(&world, |step| train(&batches[step % BATCHES]).map(drop))?;
    // With one row each, nobody waits, and what is left is the cost of the messages.
    let tiny = batches[0].select_rows(&Vec::from_iter(0..world.size()));
    let [_, messages] = median_micros(&world, |_| train(&tiny).map(drop))?;
    if world.rank() == 0 {
        println!(
            "tapegrad, {} ranks: {step:.0} µs a step, {in_mpi:.0} in MPI, {messages:.0} without waiting",
            world.size()
        );
    }
    Ok(())
}

/// The time of a step and its part in MPI, in the median block. One more block warms up.
fn median_micros(
    world: &World,
    mut step: impl FnMut(usize) -> Result<(), TrainError>,
) -> Result<[f64; 2], TrainError> {
    let mut blocks = Vec::new();
    for _ in 0..=BLOCKS {
        let (start, before) = (Instant::now(), world.time_communicating());
        (0..STEPS).try_for_each(&mut step)?;
        blocks.push([start.elapsed(), world.time_communicating() - before]);
    }
    blocks[1..].sort();
    Ok(blocks[1 + BLOCKS / 2].map(|time| time.as_secs_f64() * 1e6 / STEPS as f64))
}
