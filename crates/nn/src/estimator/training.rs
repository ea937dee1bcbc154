//! How an estimator is trained.

use tapegrad_autodiff::{Var, seeded};
use tapegrad_data::{Dataset, Split, Targets};

use super::{EstimatorError, MlpSettings, Result};
use crate::{AdamW, History, Init, Layer, Mlp, Schedule, Trainer};

const MAX_WEIGHTS: f64 = 1e8;
/// With fewer rows, the validation loss says too little to stop on.
const MIN_ROWS_TO_VALIDATE: usize = 50;
const VALIDATION_SHARE: f64 = 0.15;
const MAX_VALIDATION_ROWS: f64 = 10_000.0;
/// The search stops after about this many steps without a lower validation loss.
const PATIENCE_STEPS: usize = 300;

impl MlpSettings {
    /// Trains a new network. The validation rows are drawn evenly from the `strata`.
    #[track_caller]
    pub(super) fn train<Y: Targets>(
        &self,
        data: &Dataset<f32, Y>,
        strata: &[usize],
        outputs: usize,
        loss: impl for<'t> Fn(Var<'t>, &Y) -> Var<'t>,
    ) -> Result<(Mlp, History)> {
        assert!(self.epochs > 0 && self.batch_size != Some(0), "fit: no epochs or an empty batch");
        let mut network = self.network(data.inputs().shape()[1], outputs)?;
        let batch = self.batch_size.unwrap_or((data.len() / 16).clamp(16, 256));
        let steps_an_epoch = data.len().div_ceil(batch);
        let optimizer = AdamW::new(self.rate).weight_decay(self.weight_decay);
        let mut stage = |schedule, epochs, rows: &Dataset<f32, Y>, validation| {
            let mut trainer = Trainer::new(optimizer).seed(self.seed).schedule(schedule);
            let mut fit = trainer.fit(&mut network, rows).epochs(epochs).batch_size(batch);
            if let Some(validation) = &validation {
                let patience = PATIENCE_STEPS.div_ceil(steps_an_epoch).clamp(5, 30);
                fit = fit.validate(validation).early_stopping(patience);
            }
            #[cfg(feature = "progress")]
            if self.progress {
                fit = fit.progress_bar();
            }
            fit.run(|network, inputs, targets| loss(network.forward(inputs), targets))
        };

        let (mut history, mut epochs) = (History::default(), self.epochs);
        if let Some(Split { train, test }) = self.validation_split(strata) {
            let (train, validation) = (data.select_rows(&train), data.select_rows(&test));
            let longest = epochs - epochs.div_ceil(3);
            history = stage(Schedule::constant(), longest, &train, Some(validation))?;
            epochs = history.best_epoch.unwrap_or(longest).div_ceil(2);
        }
        let steps = epochs.saturating_mul(steps_an_epoch) as u64;
        let finish = stage(Schedule::cosine(steps, 0.0).warm_up(steps / 10), epochs, data, None)?;
        history.losses.extend(finish.losses);
        history.evaluations += finish.evaluations;
        Ok((network, history))
    }

    #[track_caller]
    fn network(&self, inputs: usize, outputs: usize) -> Result<Mlp> {
        assert!(!self.hidden.contains(&0), "fit: a width of zero in {:?}", self.hidden);
        let widths = [&[inputs], &self.hidden[..], &[outputs]].concat();
        let weights: f64 = widths.array_windows().map(|&[from, to]| from as f64 * to as f64).sum();
        if weights > MAX_WEIGHTS {
            return Err(EstimatorError::Model(format!(
                "the widths {widths:?} make {weights:.1e} weights, and the limit is {MAX_WEIGHTS:e}"
            )));
        }
        Ok(Mlp::with_init(widths, self.activation, Init::Xavier, &mut seeded(self.seed)))
    }

    fn validation_split(&self, strata: &[usize]) -> Option<Split> {
        let searches = self.early_stopping && self.epochs > 1;
        let share = VALIDATION_SHARE.min(MAX_VALIDATION_ROWS / strata.len() as f64);
        (searches && strata.len() >= MIN_ROWS_TO_VALIDATE)
            .then(|| Split::stratified(strata, share, self.seed))
            .filter(|split| !split.test.is_empty())
    }
}
