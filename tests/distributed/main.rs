//! Distributed training. Each test starts this same program under `mpirun`, where it runs [`rank`].

mod failures;
mod job;
mod same_result;
mod support;

use std::path::PathBuf;

use tapegrad::prelude::*;

#[test]
#[ignore = "the other tests run this as each rank of a job"]
fn rank() -> Result<(), Box<dyn std::error::Error>> {
    let (Ok(task), Some(folder)) = (std::env::var("TASK"), std::env::var_os("FOLDER")) else {
        return Ok(());
    };
    let (world, folder) = (World::join(), PathBuf::from(folder));
    let numbers = match &*task {
        "same_result" => same_result::run(Some(&world))?,
        // Once the world is dropped, another rank's exit may kill this one before it has spoken.
        task => failures::run(task, &world, &folder).inspect_err(|error| eprintln!("{error}"))?,
    };
    Ok(std::fs::write(
        folder.join(format!("{}.json", world.rank())),
        serde_json::to_vec(&numbers)?,
    )?)
}
