//! Runs burn or candle for the driver. The README beside this project lists the requests.

mod burn_peer;
mod candle_peer;
mod workload;

use std::time::Instant;

use workload::Workload;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A training step or a prediction. A training step returns its loss if the argument asks for it,
/// so that timings need not read it.
pub type Step = Box<dyn FnMut(bool) -> Result<Option<f32>>>;

// Both libraries allocate every intermediate tensor, so the allocator matters to them.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    // Each runs inside its thread pool, where a fork is cheapest.
    match std::env::args().nth(1).as_deref() {
        Some("burn") => rayon::scope(|_| serve(burn_peer::training, burn_peer::prediction)),
        Some("candle") => candle_core::Device::Cpu
            .with_context(|| serve(candle_peer::training, candle_peer::prediction)),
        _ => Err("usage: peers burn|candle".into()),
    }
}

fn serve(
    training: fn(Workload, f64) -> Result<Step>,
    prediction: fn(Workload) -> Result<Step>,
) -> Result<()> {
    let mut job = None;
    for line in std::io::stdin().lines() {
        let line = line?;
        match (line.split('\t').collect::<Vec<_>>().as_slice(), &mut job) {
            (["train", name, path, rate], _) => {
                job = Some(training(Workload::load(name, path)?, rate.parse()?)?);
            }
            (["predict", name, path], _) => job = Some(prediction(Workload::load(name, path)?)?),
            (["run", steps], Some(step)) => {
                let start = Instant::now();
                for _ in 0..steps.parse::<usize>()? {
                    step(false)?;
                }
                print!("{steps} {}", start.elapsed().as_secs_f64());
            }
            (["losses", steps], Some(step)) => {
                for _ in 0..steps.parse::<usize>()? {
                    print!("{} ", step(true)?.ok_or("the step gave no loss")?);
                }
            }
            (["drop"], _) => job = None,
            _ => return Err(format!("unexpected request {line:?}").into()),
        }
        println!();
    }
    Ok(())
}
