//! The regression of `examples/likelihood.rs`. A step is a whole fit with its standard errors.

#[expect(dead_code, reason = "the example has a `main` of its own")]
#[path = "../../examples/likelihood.rs"]
mod example;

use std::path::Path;

use example::{Regression, Survey};
use tapegrad::data::arrays::write_npz;
use tapegrad::gradcheck::Report;
use tapegrad::prelude::*;

use crate::program::{Outcome, Program};

struct Fit {
    survey: Survey,
    model: Regression,
    /// The count of iterations, then the standard errors.
    answer: Vec<f64>,
}

pub fn start() -> impl Program {
    Fit {
        survey: Survey::simulate(&mut seeded(0)),
        model: Regression::default(),
        answer: Vec::new(),
    }
}

impl Program for Fit {
    fn steps(&self) -> usize {
        20
    }

    fn step(&mut self, _: usize) -> Result<f64, TrainError> {
        self.model = Regression::default();
        let history = self.survey.fit(&mut self.model)?;
        self.answer = vec![history.losses.len() as f64];
        self.answer.extend(self.survey.standard_errors(&self.model).to_vec());
        Ok(history.losses.last().copied().unwrap_or(f64::NAN))
    }

    fn check(&self) -> Vec<Report> {
        // At the maximum the gradient is zero, and leaves nothing to check.
        let mut halfway = self.model.clone();
        halfway.params_mut().into_iter().for_each(|param| param.set(&(param.value() * 0.5)));
        let check = GradCheck::module(&halfway, |model, tape| self.survey.loss(model, tape));
        vec![check.order(2).run()]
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
