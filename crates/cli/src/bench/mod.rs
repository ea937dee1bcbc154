//! `tapegrad bench`.

mod mlp;
mod models;
mod report;
mod workload;

use std::io::Write;

use anyhow::{Context, Result};
use tapegrad::{Float, with_threads};

use workload::{Setup, TABLE, Workload};

/// Time a training step: forward, backward and the update.
#[derive(clap::Args)]
pub struct Args {
    /// WIDTHS:ACTIVATION:LOSS:OPTIMIZER:BATCH, such as 784-128-10:relu:ce:adam:64, or MODEL:BATCH
    ///
    /// The activation is relu, tanh or sigmoid, the loss ce, bce or mse, and the optimizer sgd or
    /// adam. The model is lenet, convnet, gpt, lstm or pinn. With no workload, a standard set runs.
    #[arg(value_name = "WORKLOAD")]
    workloads: Vec<String>,
    /// How many threads to use [default: one a core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Evaluate one op at a time, with no compiled plan
    #[arg(long)]
    direct: bool,
    /// Compute in f64 instead of f32
    #[arg(long)]
    f64: bool,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Also show the time of each instruction of the plan
    #[arg(long, conflicts_with = "direct")]
    profile: bool,
}

impl Args {
    pub fn run(self, out: &mut dyn Write) -> Result<()> {
        if self.f64 { self.run_in::<f64>(out) } else { self.run_in::<f32>(out) }
    }

    fn run_in<T: Float>(&self, out: &mut dyn Write) -> Result<()> {
        let names: Vec<&str> = match self.workloads.is_empty() {
            true => TABLE.to_vec(),
            false => self.workloads.iter().map(String::as_str).collect(),
        };
        // All are checked before any runs.
        let parse = |name: &&str| {
            Workload::parse::<T>(name).with_context(|| format!("the workload `{name}`"))
        };
        let workloads = names.iter().map(parse).collect::<Result<Vec<_>>>()?;

        let width = names.iter().map(|name| name.len()).max().unwrap_or(0);
        if !self.json {
            writeln!(out, "{}", report::heading(width))?;
        }
        for (name, workload) in names.iter().zip(workloads) {
            let measure = || workload.measure::<T>(Setup { direct: self.direct });
            let measured = match self.threads {
                Some(threads) => with_threads(threads.into(), measure),
                None => measure(),
            };
            let mut benchmark = measured.with_context(|| format!("the workload `{name}`"))?;
            if !self.profile {
                benchmark.profile.clear();
            }
            match self.json {
                true => writeln!(out, "{}", report::json(name, T::NAME, &benchmark))?,
                false => writeln!(out, "{}", report::row(name, width, &benchmark))?,
            }
        }
        Ok(())
    }
}
