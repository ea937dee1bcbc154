//! Ranks that differ, fail or die.

use std::error::Error;
use std::path::Path;
use std::process::Command;

use tapegrad::prelude::*;
use tempfile::tempdir;

use crate::job::{self, Numbers};
use crate::support::{data, flat, loss, normed, rng, trainer};

type Outcome = Result<Vec<f64>, Box<dyn Error>>;

#[test]
fn a_killed_job_resumes_on_another_number_of_ranks() {
    let (alone, folder) = (tempdir().unwrap(), tempdir().unwrap());
    let expected = resumable(None, alone.path(), "").unwrap();
    job::fails("kill", 3, folder.path(), "signal 9");
    let saved = tapegrad::Checkpoint::open(folder.path().join("0.safetensors")).unwrap();
    assert_eq!(saved.note("tapegrad.steps"), Some("20"));
    let resumed = &job::succeeds("resume", 2, folder.path())["resume"];
    assert_eq!((resumed[0], expected[0]), (30.0, 50.0), "the steps that each run took");
    job::assert_close("resumed", &resumed[1..], &expected[1..], 1e-10);
    assert!(!folder.path().join("1.safetensors").exists(), "only rank 0 writes");
}

#[test]
fn a_rank_that_fails_ends_the_job() {
    for (task, cause) in [
        ("panic", "rank 1 gives up"),
        ("error", "but rank 1 has left the job"),
        ("nan", "not finite"),
        ("no shard", "must take its rows from `tape.shard`"),
    ] {
        job::fails(task, 2, tempdir().unwrap().path(), cause);
    }
}

#[test]
fn differences_are_refused_by_name() {
    for (task, cause) in [
        (
            "width",
            "rank 0 has `layers.0.weight` as Param<f64>[5, 4], but rank 1 has `layers.0.weight` as Param<f64>[6, 4]",
        ),
        ("depth", "rank 0 has no more parameters, but rank 1 has `layers.2.weight`"),
        ("activation", r#"but rank 1 applies the functions {"exp", "ln", "relu"}"#),
        ("seed", "rank 0 has the seed 0, but rank 1 has the seed 1"),
        ("rows", "rank 0 has a batch of 8 rows, but rank 1 has a batch of 9 rows"),
    ] {
        job::fails(task, 2, tempdir().unwrap().path(), cause);
    }
}

#[test]
fn a_nan_on_one_rank_is_refused_by_all_and_they_can_go_on() {
    let actual = job::succeeds("skip", 3, tempdir().unwrap().path());
    job::assert_close("skip", &actual["skip"], &skip_a_nan(None).unwrap(), 1e-10);
}

pub fn run(task: &str, world: &World, folder: &Path) -> Result<Numbers, Box<dyn Error>> {
    let numbers = match task {
        "kill" | "panic" | "error" | "nan" | "resume" => resumable(Some(world), folder, task)?,
        "skip" => skip_a_nan(Some(world))?,
        _ => differ(world, task)?,
    };
    Ok([(task.to_owned(), numbers)].into())
}

/// Trains to step 50 and saves every ten, unless `mishap` befalls rank 1 after step 23. Returns the
/// number of steps taken, and the weights.
fn resumable(world: Option<&World>, folder: &Path, mishap: &str) -> Outcome {
    let (mut model, mut trainer) =
        (normed::<f64>(&mut rng(world)), trainer(world, Adam::new(0.01)));
    // A file for each rank stands for machines with no common disk.
    let rank = world.map_or(0, World::rank);
    let path = folder.join(format!("{rank}.safetensors"));
    match trainer.load(&mut model, &path) {
        Err(error) if error.is_not_found() => {}
        loaded => loaded?,
    }
    let mut steps = trainer.steps();
    let history = trainer
        .fit(&mut model, &data(67, 0))
        .batch_size(7)
        .until_epoch(5)
        .on_step(|status| -> Result<(), Box<dyn Error>> {
            match (rank, status.trainer.steps(), mishap) {
                (1, 23, "kill") => _ = Command::new("sh").args(["-c", "kill -9 $PPID"]).status()?,
                (1, 23, "panic") => panic!("rank 1 gives up"),
                (1, 23, "error") => return Err("rank 1 gives up".into()),
                (_, steps, _) if steps % 10 == 0 => status.trainer.save(status.model, &path)?,
                _ => {}
            }
            Ok(())
        })
        .run(|model, inputs, labels| {
            steps += 1;
            let scale = if (rank, steps, mishap) == (1, 24, "nan") { f64::NAN } else { 1.0 };
            model.forward(inputs).cross_entropy(labels) * scale
        })?;
    Ok([vec![history.evaluations as f64], flat(&model)].concat())
}

/// The last row of two batches is divided by zero, and ranks then trace the fault on their own.
fn skip_a_nan(world: Option<&World>) -> Outcome {
    let (mut model, mut trainer) =
        (normed::<f64>(&mut rng(world)), trainer(world, Adam::new(0.01)));
    for step in 0..8 {
        let (before, batch, bad) = (flat(&model), data::<f64>(7, step), step == 3 || step == 5);
        let scales = Tensor::from_fn([7, 1], |row| if bad && row == 6 { 0.0 } else { 1.0 });
        let stepped = trainer.step(&mut model, |model, tape| {
            let rows = tape.shard(7);
            let own = |all: &Tensor<f64>| tape.input(&all.narrow(0, rows.start, rows.len()));
            let logits = model.forward(own(batch.inputs()));
            // A gradient that is not finite spreads through the norm, but a value alone does not.
            match step {
                3 => (logits.square() / own(&scales)).mean(),
                _ => (logits.square() + own(&scales).recip()).mean(),
            }
        });
        match stepped {
            Err(TrainError::NotFinite { .. }) if bad => assert_eq!(flat(&model), before),
            stepped => assert!(stepped.is_ok() && !bad, "step {step}: {stepped:?}"),
        }
    }
    Ok(flat(&model))
}

/// Takes one step, with rank 1 unlike the others in one respect.
fn differ(world: &World, respect: &str) -> Outcome {
    let odd = |name: &str| usize::from(world.rank() == 1 && respect == name);
    let (rng, activation) =
        (&mut seeded(0), [Activation::Tanh, Activation::Relu][odd("activation")]);
    let mut model = Mlp::<f64>::new([4, 5 + odd("width"), 3], activation, rng);
    model.layers.extend((odd("depth") == 1).then(|| Linear::new(3, 3, rng)));
    let batch = data(8 + odd("rows"), 0);
    let mut trainer = trainer(Some(world), Sgd::new(0.1)).seed(odd("seed") as u64);
    trainer.step(&mut model, |model, tape| match respect {
        "no shard" => model.forward(tape.input(batch.inputs())).cross_entropy(batch.labels()),
        _ => loss(model, tape, &batch),
    })?;
    Ok(flat(&model))
}
