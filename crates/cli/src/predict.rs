//! `tapegrad predict`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use tapegrad::data::Table;
use tapegrad::{Estimator, MlpClassifier, MlpRegressor};

use crate::reading::Reading;
use crate::remark;

/// Print a saved model's prediction for each row of a table, as CSV.
#[derive(clap::Args)]
pub struct Args {
    /// What `tapegrad train --out` wrote
    model: PathBuf,
    /// A CSV or TSV file with the model's columns in any order, or - for standard input
    file: PathBuf,
    /// Add the probability of each class
    #[arg(long)]
    proba: bool,
    #[command(flatten)]
    reading: Reading,
}

impl Args {
    pub fn run(self, out: &mut dyn Write) -> Result<()> {
        let model = Estimator::load(&self.model)?;
        let table = self.reading.read(&self.file)?;
        table.notes().iter().for_each(remark);
        for warning in model.encoding().warnings(&table)? {
            remark(format_args!("warning: {warning}"));
        }
        match model {
            Estimator::Classifier(model) => classes(&model, &table, self.proba, out),
            Estimator::Regressor(model) => {
                ensure!(
                    !self.proba,
                    "--proba needs a classifier, and this model predicts a number"
                );
                numbers(&model, &table, out)
            }
        }
    }
}

fn classes(
    model: &MlpClassifier,
    table: &Table<f64>,
    proba: bool,
    out: &mut dyn Write,
) -> Result<()> {
    let (classes, probabilities) = (model.classes(), model.predict_proba(table)?);
    let shown = if proba { classes.len() } else { 0 };
    let labels: Vec<String> = classes.iter().map(|class| inert(class)).collect();
    let mut heading = vec![inert(model.encoding().target())];
    heading.extend(classes[..shown].iter().map(|class| format!("P({class})")));
    let values = probabilities.values();
    let rows = values.chunks(classes.len()).zip(probabilities.argmax_rows()).map(|(row, class)| {
        [labels[class].clone()]
            .into_iter()
            .chain(row[..shown].iter().map(|p| format!("{p:?}")))
            .collect()
    });
    write_csv(heading, rows, out)
}

fn numbers(model: &MlpRegressor, table: &Table<f64>, out: &mut dyn Write) -> Result<()> {
    let rows = model.predict(table)?.into_iter().map(|value| vec![value.to_string()]);
    write_csv(vec![inert(model.encoding().target())], rows, out)
}

/// Puts an apostrophe before text that a spreadsheet would run as a formula.
fn inert(text: &str) -> String {
    let is_number = text.replace(',', ".").trim_end_matches('%').parse::<f64>().is_ok();
    let is_signs = text.chars().all(|character| matches!(character, '+' | '-' | '='));
    if text.starts_with(['=', '+', '-', '@']) && !is_number && !is_signs {
        remark(format_args!("warning: {text:?} looks like a formula, so it is written after a '."));
        return format!("'{text}");
    }
    text.to_owned()
}

fn write_csv(
    heading: Vec<String>,
    rows: impl Iterator<Item = Vec<String>>,
    out: &mut dyn Write,
) -> Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    for row in [heading].into_iter().chain(rows) {
        // Unwrapped, so that a closed pipe is still known for one.
        writer.write_record(row).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })?;
    }
    Ok(writer.flush()?)
}
