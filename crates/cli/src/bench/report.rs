//! A benchmark as a row of a table or as JSON.

use serde_json::{Value, json};
use tapegrad::{Benchmark, Timing};

const COLUMNS: [&str; 6] = ["step µs", "forward µs", "back/fwd", "GFLOP/s", "of peak", "plan kB"];

fn line(name: &str, width: usize, cells: &[impl AsRef<str>]) -> String {
    let cells: String = cells.iter().map(|cell| format!(" {:>11}", cell.as_ref())).collect();
    format!("{name:<width$}{cells}", width = width.max("workload".len()))
}

pub fn heading(width: usize) -> String {
    line("workload", width, &COLUMNS)
}

pub fn row(name: &str, width: usize, benchmark: &Benchmark) -> String {
    let cells = [
        format!("{:.2}", benchmark.step * 1e6),
        format!("{:.2}", benchmark.forward * 1e6),
        format!("{:.1}×", benchmark.backward_over_forward()),
        format!("{:.1}", benchmark.gflops()),
        format!("{:.0}%", 100.0 * benchmark.share_of_peak()),
        benchmark.plan_bytes.map_or("-".to_owned(), |bytes| format!("{:.1}", bytes as f64 / 1e3)),
    ];
    let profile: String = benchmark.profile.iter().map(|timing| format!("\n{timing}")).collect();
    line(name, width, &cells) + &profile
}

pub fn json(name: &str, float: &str, benchmark: &Benchmark) -> Value {
    let mut object = json!({
        "workload": name,
        "float": float,
        "threads": benchmark.threads,
        "microseconds": benchmark.step * 1e6,
        "forward_microseconds": benchmark.forward * 1e6,
        "backward_over_forward": benchmark.backward_over_forward(),
        "gflops": benchmark.gflops(),
        "peak_gflops": benchmark.peak_gflops,
        "share_of_peak": benchmark.share_of_peak(),
        "plan_bytes": benchmark.plan_bytes,
    });
    if !benchmark.profile.is_empty() {
        object["profile"] = benchmark.profile.iter().map(instruction).collect();
    }
    object
}

fn instruction(timing: &Timing) -> Value {
    json!({
        "instruction": timing.instruction,
        "op": timing.op,
        "backward": timing.backward,
        "location": timing.location.to_string(),
        "microseconds": timing.time.as_secs_f64() * 1e6,
    })
}
