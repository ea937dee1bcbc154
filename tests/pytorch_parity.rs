//! Runs PyTorch's own op samples through the public API: values, gradients and second derivatives,
//! in `f64` and `f32`, direct and planned.
//!
//! `TAPEGRAD_CASES` names the file of samples, a JSON object a line. Without it the test looks for
//! `../shared/pytorch/ops.jsonl`, and passes with a note if that is not there.

#[path = "pytorch_parity/arguments.rs"]
mod arguments;
#[path = "pytorch_parity/mapping.rs"]
mod mapping;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use arguments::{Arguments, tensor};
use serde_json::Value;
use tapegrad::{Float, Runner, Tensor};

#[test]
fn every_sample_matches_pytorch() {
    let usual = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/pytorch/ops.jsonl");
    let named = std::env::var_os("TAPEGRAD_CASES").map(PathBuf::from);
    let Some(path) = named.or(usual.exists().then_some(usual)) else {
        return eprintln!("no samples were run: set TAPEGRAD_CASES to a file of them");
    };
    let text = std::fs::read_to_string(&path).unwrap_or_else(|e| panic!("{}: {e}", path.display()));
    let (mut cases, mut failures) = (0, Vec::new());
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        let case: Value =
            serde_json::from_str(line).unwrap_or_else(|e| panic!("line {number}: {e}"));
        cases += 1;
        if let Err(reason) =
            check::<f64>(&case, [1e-9, 1e-9]).and_then(|()| check::<f32>(&case, [1e-4, 1e-3]))
        {
            failures.push(format!("line {number}, {}: {reason}", case["op"]));
        }
    }
    println!("{} of {cases} samples match", cases - failures.len());
    assert!(cases > 0, "{} holds no samples", path.display());
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

/// `tolerances` are for values and gradients, and for second derivatives.
fn check<T: Float>(case: &Value, tolerances: [f64; 2]) -> Result<(), String> {
    let list = |key: &str| case[key].as_array().map_or(&[][..], Vec::as_slice);
    let mut expected = vec![("the output".to_owned(), &case["output"], tolerances[0])];
    for (key, tolerance) in [("gradients", tolerances[0]), ("second", tolerances[1])] {
        expected.extend(
            list(key).iter().enumerate().map(|(i, it)| (format!("{key}[{i}]"), it, tolerance)),
        );
    }
    for (mode, mut runner) in [("direct", Runner::<T>::direct()), ("planned", Runner::new())] {
        let run = AssertUnwindSafe(|| {
            let results = runner.run(|tape| {
                let arguments = Arguments::new(tape, &case["args"]);
                let output =
                    mapping::record(case["op"].as_str().expect("the op's name"), &arguments);
                let inputs = arguments.finish();
                tape.output(output);
                let gradients = output.vjp(&tensor(&case["upstream"]), &inputs);
                gradients.iter().for_each(|&gradient| tape.output(gradient));
                if !list("second").is_empty() {
                    let along = gradients
                        .iter()
                        .zip(list("directions"))
                        .map(|(&g, v)| (g * &tensor(v)).sum());
                    let slope = along.reduce(|sum, term| sum + term).expect("a direction");
                    slope.vjp(1.0, &inputs).into_iter().for_each(|second| tape.output(second));
                }
                output
            });
            results.outputs().to_vec()
        });
        let blame = |reason: String| format!("{}, {mode}: {reason}", T::NAME);
        let results = catch_unwind(run).map_err(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            blame(text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic").to_owned())
        })?;
        if results.len() != expected.len() {
            return Err(blame(format!(
                "{} results where {} are expected",
                results.len(),
                expected.len()
            )));
        }
        for (ours, (what, theirs, tolerance)) in results.iter().zip(&expected) {
            compare(&ours.cast(), &tensor(theirs), *tolerance)
                .map_err(|e| blame(format!("{what} {e}")))?;
        }
    }
    Ok(())
}

fn compare(ours: &Tensor<f64>, theirs: &Tensor<f64>, tolerance: f64) -> Result<(), String> {
    if ours.shape() != theirs.shape() {
        return Err(format!("has shape {:?}, not {:?}", ours.shape(), theirs.shape()));
    }
    let (ours, theirs) = (ours.values(), theirs.values());
    let scale = theirs.iter().fold(1.0, |largest, value| value.abs().max(largest));
    let close = |i: &usize| (ours[*i] - theirs[*i]).abs() <= tolerance * scale;
    match (0..ours.len()).find(|i| !close(i)) {
        Some(i) => Err(format!("has {} at {i}, not {}", ours[i], theirs[i])),
        None => Ok(()),
    }
}
