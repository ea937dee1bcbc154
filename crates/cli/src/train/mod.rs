//! `tapegrad train`.

mod files;
mod network;
mod plot;
pub mod results;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tapegrad::data::{ColumnKind, Table, Task, replace_file};
use tapegrad::{Estimator, MlpClassifier, MlpRegressor};

use crate::reading::Reading;
use crate::remark;
use network::Network;
use results::Results;

/// Train a network on a table, and report how it does on rows that it has not seen.
#[derive(clap::Args)]
pub struct Args {
    /// A CSV or TSV file, plain or gzip, or - for standard input
    file: PathBuf,
    /// The column to predict
    #[arg(long, value_name = "COLUMN")]
    target: String,
    /// What to predict [default: found from the target]
    #[arg(long)]
    task: Option<TaskName>,
    /// Columns to leave out, separated by commas
    #[arg(long, value_name = "COLUMNS")]
    ignore: Vec<String>,
    /// Columns to read as categories, such as postal codes
    #[arg(long, value_name = "COLUMNS")]
    categorical: Vec<String>,
    /// Columns to read as numbers, although they look like identifiers or dates
    #[arg(long, value_name = "COLUMNS")]
    numeric: Vec<String>,
    /// The share of the rows to hold out
    #[arg(long, value_name = "SHARE", default_value_t = 0.2, value_parser = share)]
    holdout: f64,
    /// Hold out the last rows instead of random ones, as a time series needs
    #[arg(long)]
    in_order: bool,
    /// Decides the held-out rows, the first weights and the shuffling
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Save the model, for `tapegrad predict`
    #[arg(long, value_name = "MODEL")]
    out: Option<PathBuf>,
    /// Draw the learning curves and the held-out results
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// Print one JSON object, and the rest on standard error
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    network: Network,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum TaskName {
    Classification,
    Regression,
}

fn share(text: &str) -> Result<f64, &'static str> {
    let share = text.parse().ok().filter(|&share| share > 0.0 && share < 1.0);
    share.ok_or("expected a number between 0 and 1, such as 0.2")
}

impl Args {
    pub fn run(self, out: &mut dyn Write) -> Result<()> {
        files::check(&self.file, self.out.as_deref(), self.plot.as_deref())?;
        // A reader that leaves early must not cost the model, so only the results' write can fail.
        let mut tell = |text: &dyn std::fmt::Display| match self.json {
            true => remark(text),
            false => _ = writeln!(out, "{text}"),
        };
        let table = self.table()?;
        tell(&table);
        let (train, test) = match self.in_order {
            true => table.split_in_order((table.len() as f64 * self.holdout).ceil() as usize)?,
            false => table.split(self.holdout, self.seed)?,
        };
        let settings = self.network.settings(self.seed);
        let model = if matches!(table.target(), Some((_, Task::Classification))) {
            Estimator::Classifier(MlpClassifier::fit_with(&train, &settings)?)
        } else {
            ensure!(!settings.balanced, "--balanced needs classes, and the target is a number");
            Estimator::Regressor(MlpRegressor::fit_with(&train, &settings)?)
        };
        let (widths, epochs) = (network::widths(model.network()), model.history().losses.len());
        tell(model.encoding());
        let shape = widths.iter().map(usize::to_string).collect::<Vec<_>>().join("-");
        tell(&format!("Trained a {shape} network on {} rows for {epochs} epochs.", train.len()));
        if let Some(path) = &self.out {
            model.save(path).context("the model was not saved")?;
            tell(&format!("Saved the model as {}.", path.display()));
        }

        for warning in model.encoding().warnings(&test)? {
            tell(&format!("Among the held-out rows: {warning}"));
        }
        let results = Results::of(&model, &train, &test)?;
        if let Some(path) = &self.plot {
            let picture = plot::svg(&model, &results)?;
            replace_file(path, |file| -> io::Result<()> { file.write_all(picture.as_bytes()) })
                .with_context(|| format!("the plot was not saved: {}", path.display()))?;
            tell(&format!("Saved the plot as {}.", path.display()));
        }
        if !self.json {
            return Ok(writeln!(out, "\n{results}")?);
        }
        let mut object = results.json();
        object["target"] = json!(model.encoding().target());
        (object["train_rows"], object["test_rows"]) = (json!(train.len()), json!(test.len()));
        (object["widths"], object["epochs"]) = (json!(widths), json!(epochs));
        Ok(writeln!(out, "{object}")?)
    }

    fn table(&self) -> Result<Table<f64>> {
        let mut table = self.reading.read(&self.file)?;
        for (kind, lists) in [
            (ColumnKind::Number, &self.numeric),
            (ColumnKind::Category, &self.categorical),
            (ColumnKind::Ignored, &self.ignore),
        ] {
            for list in lists {
                // A column's own name may have a comma.
                let whole = table.clone().with_kind(kind, [list]);
                table = whole.or_else(|_| table.with_kind(kind, list.split(',')))?;
            }
        }
        let table = match self.task {
            None => table.with_target(&self.target),
            Some(TaskName::Regression) => table.with_target_for(Task::Regression, &self.target),
            Some(TaskName::Classification) => {
                table.with_target_for(Task::Classification, &self.target)
            }
        }?;
        // A stray word among the held-out rows would otherwise come to light only after training.
        let target = table.target().map(|(name, _)| name);
        for (name, kind) in table.columns() {
            if kind == ColumnKind::Number && Some(name) != target {
                table.numbers(name)?;
            }
        }
        Ok(table)
    }
}
