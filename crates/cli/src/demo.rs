//! `tapegrad demo`.

use std::io::Write;

use anyhow::{Result, ensure};
use tapegrad::Estimator;
use tapegrad::data::Rows;
use tapegrad::prelude::*;

use crate::train::results::Results;

/// Check a network's gradients, then train one, on built-in data.
#[derive(clap::Args)]
pub struct Args;

impl Args {
    pub fn run(self, out: &mut dyn Write) -> Result<()> {
        let data = datasets::breast_cancer::<f64>();

        writeln!(out, "1. Autodiff, backpropagation by hand and finite differences, on 30-8-2\n")?;
        let scaled = data.map_inputs(|x| StandardScaler::fit(x).transform(x));
        let few = scaled.shuffled(0, 0).select_rows(&[0, 1, 2, 3, 4]);
        let network = Mlp::new([30, 8, 2], Activation::Tanh, &mut seeded(0));
        let objective = Objective::CrossEntropy(few.labels());
        let report = GradCheck::mlp(&network, few.inputs(), objective, 0.1).run();
        writeln!(out, "{}\n", report.to_string().trim_end())?;
        ensure!(report.passed(), "the gradient check failed");

        writeln!(
            out,
            "2. Telling benign tumours (0) from malignant ones (1) by 30 measurements\n"
        )?;
        let (train, test) = data.to_table().split(0.2, 0)?;
        let model = Estimator::Classifier(MlpClassifier::fit(&train)?);
        writeln!(out, "{}\n", Results::of(&model, &train, &test)?)?;
        Ok(writeln!(out, "For a table of your own: tapegrad train FILE --target COLUMN")?)
    }
}
