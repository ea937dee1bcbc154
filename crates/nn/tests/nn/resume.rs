//! Tests that need a second process. Each runs itself again, with a path in the environment.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use tapegrad_autodiff::{Param, Tensor};
use tapegrad_nn::{AdamW, Checkpoint, Module, RmsProp, Schedule, Trainer};

use crate::support::*;

const PATH: &str = "TAPEGRAD_TEST_CHECKPOINT";

fn run_again(test: &str, path: &Path) -> Child {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", test]).env(PATH, path).stdout(Stdio::null()).spawn().unwrap()
}

fn path_from_parent() -> Option<PathBuf> {
    env::var_os(PATH).map(PathBuf::from)
}

/// Goes on from `path`, if it exists, to step `pause` or to the end, and saves there.
fn train(path: &Path, pause: u64) {
    let mut model = noisy();
    let mut trainer = Trainer::new(AdamW::new(0.2))
        .group(|name| name.ends_with("bias"), RmsProp::new(0.05))
        .schedule(Schedule::plateau(0, 0.7).warm_up(2))
        .accumulate(3);
    if path.exists() {
        trainer.load(&mut model, path).unwrap();
    } else {
        trainer = trainer.seed(7);
        trainer.set_rate(0.3);
    }
    let (data, held_out) = (rows(14, 0), rows(7, 2));
    let fit = trainer.fit(&mut model, &data).until_epoch(12).batch_size(4);
    let fit = fit.validate(&held_out).early_stopping(9).on_step(|status| {
        if status.trainer.steps() == pause {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    });
    fit.run(mse).unwrap();
    trainer.save(&model, path).unwrap();
}

#[test]
fn a_new_process_goes_on_with_the_same_bits() {
    if let Some(path) = path_from_parent() {
        return train(&path, u64::MAX);
    }
    let folder = tempfile::tempdir().unwrap();
    let whole = folder.path().join("whole");
    train(&whole, u64::MAX);
    // Within an epoch and an update, at the end of an epoch, and after the best epoch.
    for pause in [2, 4, 13, 38] {
        let path = folder.path().join(pause.to_string());
        train(&path, pause);
        assert_eq!(
            Checkpoint::open(&path).unwrap().note("tapegrad.steps"),
            Some(&*pause.to_string())
        );
        let mut child = run_again("resume::a_new_process_goes_on_with_the_same_bits", &path);
        assert!(child.wait().unwrap().success());
        assert!(fs::read(&path).unwrap() == fs::read(&whole).unwrap(), "paused at {pause}");
    }
}

#[test]
fn a_process_killed_while_saving_leaves_a_whole_checkpoint() {
    let filled = |value| [(); 4].map(|()| Param::<f32>::new(Tensor::full([20_000], value)));
    let deadline = Instant::now() + Duration::from_secs(60);
    if let Some(path) = path_from_parent() {
        let checkpoints = [1.0, 2.0].map(|value| Checkpoint::of(&filled(value)));
        let turns = checkpoints.iter().cycle().take_while(|_| Instant::now() < deadline);
        return turns.for_each(|checkpoint| {
            fs::write(path.with_extension("saving"), "").unwrap();
            checkpoint.save(&path).unwrap();
            fs::remove_file(path.with_extension("saving")).unwrap();
        });
    }
    let mut interrupted = 0;
    for round in 0.. {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model");
        let mut child =
            run_again("resume::a_process_killed_while_saving_leaves_a_whole_checkpoint", &path);
        while !path.exists() && Instant::now() < deadline {
            thread::sleep(Duration::from_micros(200));
        }
        thread::sleep(Duration::from_micros(137 * round));
        child.kill().unwrap();
        child.wait().unwrap();

        let mut model = filled(0.0);
        model.load(&path).unwrap();
        let values = flat(&model);
        assert!(values[0] > 0.0 && values.iter().all(|&value| value == values[0]));
        // The mark shows that the kill came in the middle of a save.
        interrupted += usize::from(path.with_extension("saving").exists());
        if interrupted == 8 {
            break;
        }
        assert!(Instant::now() < deadline, "only {interrupted} kills came during a save");
    }
}
