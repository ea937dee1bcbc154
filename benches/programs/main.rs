//! Times six whole programs, written as a user would write them. See `docs/programs.md`.
//!
//! ```text
//! cargo bench --features files,linalg --bench programs -- [NAME].. [--check] [--profile] [--export=FOLDER]
//! ```

mod experts;
mod gan;
mod graph;
mod likelihood;
mod ode;
mod program;
mod vae;

use std::path::Path;
use std::time::Instant;

use program::{Outcome, Program};
use serde_json::json;
use tapegrad::Timing;
use tapegrad::gradcheck::Report;

const NAMES: [&str; 6] = ["vae", "gan", "ode", "graph", "experts", "likelihood"];

/// A run is timed in this many blocks, and its loss is the mean over the last.
const BLOCKS: usize = 10;

fn has_flag(flag: &str) -> bool {
    std::env::args().any(|word| word == flag)
}

fn run(name: &str, mut program: impl Program) -> Outcome {
    for word in std::env::args() {
        if let Some(folder) = word.strip_prefix("--export=") {
            program.export(&Path::new(folder).join(name))?;
        }
    }
    let before = has_flag("--check").then(|| program.check());
    let (microseconds, losses) = train(&mut program)?;
    let mut line = json!({
        "program": name,
        "steps": program.steps(),
        "microseconds": microseconds,
        "first_loss": losses[0],
        "loss": losses[BLOCKS - 1],
        "answer": program.answer(),
    });
    if let Some(mut reports) = before {
        reports.extend(program.check());
        reports.iter().filter(|report| !report.passed()).for_each(|report| eprintln!("{report}"));
        line["passed"] = reports.iter().all(Report::passed).into();
    }
    println!("{line}");
    if has_flag("--profile") { profile(&mut program) } else { Ok(()) }
}

/// The microseconds of a step in the median block, and the mean loss in each.
fn train(program: &mut impl Program) -> Outcome<(f64, Vec<f64>)> {
    let (size, mut times, mut losses) = (program.steps() / BLOCKS, Vec::new(), Vec::new());
    for block in 0..BLOCKS {
        let start = Instant::now();
        let steps = (block * size..).take(size).map(|step| program.step(step));
        losses.push(steps.sum::<Result<f64, _>>()? / size as f64);
        times.push(1e6 * start.elapsed().as_secs_f64() / size as f64);
    }
    times.sort_by(f64::total_cmp);
    Ok((times[BLOCKS / 2], losses))
}

/// Prints the instructions of each plan, slowest first. Those that repeat are added up.
fn profile(program: &mut impl Program) -> Outcome {
    program.runners().into_iter().for_each(|runner| runner.start_profile());
    (0..program.steps() / BLOCKS).try_for_each(|step| program.step(step).map(drop))?;
    for runner in program.runners() {
        let mut kinds: Vec<(usize, Timing)> = Vec::new();
        for timing in runner.finish_profile() {
            let key = |it: &Timing| (it.location, it.backward, it.instruction.clone());
            match kinds.iter_mut().find(|(_, kind)| key(kind) == key(&timing)) {
                Some((count, kind)) => (*count, kind.time) = (*count + 1, kind.time + timing.time),
                None => kinds.push((1, timing)),
            }
        }
        kinds.sort_by_key(|(_, kind)| std::cmp::Reverse(kind.time));
        println!("{:?}", runner.cost().unwrap_or_default());
        kinds.iter().for_each(|(count, kind)| println!("{count:5} ×{kind}"));
    }
    Ok(())
}

fn main() -> Outcome {
    let mut names: Vec<_> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    if names.is_empty() {
        names = NAMES.map(str::to_owned).into();
    }
    names.iter().try_for_each(|name| match name.as_str() {
        "vae" => run(name, vae::start()),
        "gan" => run(name, gan::start()),
        "ode" => run(name, ode::start()),
        "graph" => run(name, graph::start()),
        "experts" => run(name, experts::start()),
        "likelihood" => run(name, likelihood::start()),
        _ => Err(format!("{name} is not among the programs: {}", NAMES.join(", ")).into()),
    })
}
