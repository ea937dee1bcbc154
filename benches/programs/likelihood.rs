//! The regression of `examples/likelihood.rs`. A step is a whole fit with its standard errors.

#[expect(dead_code, reason = "the example has a `main` of its own")]
#[path = "../../examples/likelihood.rs"]
mod example;

use std::path::Path;

use example::Survey;
use tapegrad::data::arrays::write_npz;
use tapegrad::gradcheck::Report;
use tapegrad::prelude::*;

use crate::program::{Outcome, Program};

struct Fit {
    survey: Survey,
    /// The count of iterations, then the standard errors.
    answer: Vec<f64>,
}

pub fn start() -> impl Program {
    Fit { survey: Survey::simulate(&mut seeded(0)), answer: Vec::new() }
}

impl Program for Fit {
    fn steps(&self) -> usize {
        20
    }

    fn step(&mut self, _: usize) -> Result<f64, TrainError> {
        let (theta, history) = self.survey.fit()?;
        self.answer = vec![history.losses.len() as f64];
        self.answer.extend(self.survey.standard_errors(&theta).to_vec());
        Ok(history.losses.last().copied().unwrap_or(f64::NAN))
    }

    fn check(&self) -> Vec<Report> {
        let theta =
            Tensor::normal([self.survey.predictors.shape()[1] + 1], 0.0, 0.3, &mut seeded(0));
        vec![GradCheck::of(|[theta]| self.survey.loss(theta)).at([theta]).order(2).run()]
    }

    fn export(&self, stem: &Path) -> Outcome {
        let Survey { predictors, counts } = &self.survey;
        let arrays = [("0/predictors", predictors), ("0/counts", counts)];
        Ok(write_npz(stem.with_extension("npz"), arrays)?)
    }

    fn answer(&self) -> Vec<f64> {
        self.answer.clone()
    }
}
