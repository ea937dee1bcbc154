//! Starts ranks and collects what they leave.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

/// What a rank computed, by case.
pub type Numbers = BTreeMap<String, Vec<f64>>;

/// Whether the job succeeded, and what it printed.
fn launch(task: &str, ranks: usize, folder: &Path) -> (bool, String) {
    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/mpirun-local"))
        .args(["-n", &ranks.to_string()])
        .arg(std::env::current_exe().unwrap())
        .args(["rank", "--exact", "--ignored", "--nocapture"])
        .env("TASK", task)
        .env("FOLDER", folder)
        .output()
        .unwrap();
    let text = String::from_utf8_lossy_owned([output.stdout, output.stderr].concat());
    assert!(!text.contains("time limit"), "`{task}` hung:\n{text}");
    (output.status.success(), text)
}

/// Runs a job whose ranks must end with the same bits, and returns those.
#[track_caller]
pub fn succeeds(task: &str, ranks: usize, folder: &Path) -> Numbers {
    let (success, text) = launch(task, ranks, folder);
    assert!(success, "`{task}` failed on {ranks} ranks:\n{text}");
    let read = |rank| -> Numbers {
        serde_json::from_slice(&std::fs::read(folder.join(format!("{rank}.json"))).unwrap())
            .unwrap()
    };
    let first = read(0);
    for rank in 1..ranks {
        for (case, numbers) in read(rank) {
            assert!(numbers == first[&case], "{case}: rank {rank} of {ranks} differs from rank 0");
        }
    }
    first
}

/// Runs a job that must end in an error, which says `cause`.
#[track_caller]
pub fn fails(task: &str, ranks: usize, folder: &Path, cause: &str) {
    let (success, text) = launch(task, ranks, folder);
    assert!(!success && text.contains(cause), "`{task}` should fail with `{cause}`:\n{text}");
}

#[track_caller]
pub fn assert_close(case: &str, actual: &[f64], expected: &[f64], tolerance: f64) {
    let errors = || actual.iter().zip(expected).map(|(a, b)| (a - b).abs());
    let largest = errors().fold(0.0, f64::max);
    println!("{case}: {} numbers, largest error {largest:.1e}", actual.len());
    assert_eq!(actual.len(), expected.len(), "{case}");
    assert!(errors().all(|error| error <= tolerance), "{case}: off by {largest:e}");
}
