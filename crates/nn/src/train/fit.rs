//! The loop over epochs and batches.

use tapegrad_autodiff::{Float, Runner, Var};
use tapegrad_data::{Dataset, Targets, shuffled_order};

use super::callback::Callbacks;
use super::progress::Epoch;
use super::{History, IntoFlow, Status, Stop, TrainError, Trainer};
use crate::Module;

/// A training run, from [`Trainer::fit`]. Set it up, then [`run`](Fit::run) it.
#[must_use = "nothing is trained until `run` is called"]
pub struct Fit<'a, M: ?Sized, T: Float = f32, Y = Vec<usize>> {
    trainer: &'a mut Trainer<T>,
    model: &'a mut M,
    data: &'a Dataset<T, Y>,
    validation: Option<&'a Dataset<T, Y>>,
    last_epoch: usize,
    batch_size: usize,
    shuffle: bool,
    small_loss: f64,
    patience: Option<usize>,
    on_step: Callbacks<'a, M, T>,
    on_epoch: Callbacks<'a, M, T>,
    #[cfg(feature = "progress")]
    bar: Option<indicatif::ProgressBar>,
}

impl<T: Float> Trainer<T> {
    /// Sets up training on `data`: unless changed, one epoch of shuffled batches of 32.
    ///
    /// The trainer counts epochs and its place within one, so runs that follow each other, even
    /// across a checkpoint, give the same bits as one long run.
    ///
    /// ```
    /// use tapegrad_autodiff::seeded;
    /// use tapegrad_data::{StandardScaler, datasets};
    /// use tapegrad_nn::{Activation, Adam, Layer, Mlp, Trainer};
    ///
    /// let data = datasets::breast_cancer::<f32>();
    /// let data = data.map_inputs(|x| StandardScaler::fit(x).transform(x));
    /// let mut model = Mlp::new([30, 16, 2], Activation::Relu, &mut seeded(0));
    /// let history = Trainer::new(Adam::new(1e-2))
    ///     .fit(&mut model, &data)
    ///     .epochs(20)
    ///     .run(|model, inputs, labels| model.forward(inputs).cross_entropy(labels))?;
    /// assert!(history.losses[19] < 0.05);
    /// # Ok::<(), tapegrad_nn::TrainError>(())
    /// ```
    ///
    /// # Panics
    /// If `data` has no rows.
    #[track_caller]
    pub fn fit<'a, M: Module<T> + ?Sized, Y: Targets>(
        &'a mut self,
        model: &'a mut M,
        data: &'a Dataset<T, Y>,
    ) -> Fit<'a, M, T, Y> {
        assert!(!data.is_empty(), "fit: the data has no rows");
        Fit {
            last_epoch: self.epochs().saturating_add(1),
            trainer: self,
            model,
            data,
            validation: None,
            batch_size: 32,
            shuffle: true,
            small_loss: f64::NEG_INFINITY,
            patience: None,
            on_step: Callbacks::new(),
            on_epoch: Callbacks::new(),
            #[cfg(feature = "progress")]
            bar: None,
        }
    }
}

impl<'a, M: Module<T> + ?Sized, T: Float, Y: Targets> Fit<'a, M, T, Y> {
    /// Runs this many more epochs at most.
    pub fn epochs(self, epochs: usize) -> Self {
        Self { last_epoch: self.trainer.epochs().saturating_add(epochs), ..self }
    }

    /// Runs until the trainer has finished this many epochs in all, as a resumed run wants.
    pub fn until_epoch(self, last_epoch: usize) -> Self {
        Self { last_epoch, ..self }
    }

    /// Stops once an epoch's mean training loss is at most `loss`.
    pub fn until_loss(self, loss: f64) -> Self {
        Self { small_loss: loss, ..self }
    }

    /// Steps after every `rows` rows; 1 updates per sample. An epoch's last batch may be shorter.
    #[track_caller]
    pub fn batch_size(self, rows: usize) -> Self {
        assert!(rows > 0, "batch_size: a batch needs at least one row");
        Self { batch_size: rows, ..self }
    }

    /// Steps once an epoch, on all the rows.
    pub fn full_batch(self) -> Self {
        self.batch_size(usize::MAX)
    }

    /// Takes the rows in their own order, with no shuffling.
    pub fn in_order(self) -> Self {
        Self { shuffle: false, ..self }
    }

    /// Measures the loss on `data` after each epoch, in evaluation mode. Early stopping and a
    /// plateau schedule then watch it in place of the training loss.
    #[track_caller]
    pub fn validate(self, data: &'a Dataset<T, Y>) -> Self {
        assert!(!data.is_empty(), "validate: the data has no rows");
        Self { validation: Some(data), ..self }
    }

    /// Stops after `patience` epochs with no new lowest loss. The run ends with the best epoch's
    /// parameters and buffers, unless a callback or an error interrupts it.
    #[track_caller]
    pub fn early_stopping(self, patience: usize) -> Self {
        assert!(patience > 0, "early_stopping: the patience must be at least one epoch");
        Self { patience: Some(patience), ..self }
    }

    /// Calls `callback` after each step.
    pub fn on_step<V: IntoFlow>(
        mut self,
        callback: impl FnMut(&mut Status<'_, M, T>) -> V + 'a,
    ) -> Self {
        self.on_step.push(callback);
        self
    }

    /// Calls `callback` after each epoch.
    pub fn on_epoch<V: IntoFlow>(
        mut self,
        callback: impl FnMut(&mut Status<'_, M, T>) -> V + 'a,
    ) -> Self {
        self.on_epoch.push(callback);
        self
    }

    /// Draws the progress and the losses on standard error, if that is a terminal.
    #[cfg(feature = "progress")]
    pub fn progress_bar(self) -> Self {
        let bar = super::progress_bar::new();
        let (steps, epochs) = (bar.clone(), bar.clone());
        Self { bar: Some(bar), ..self }
            .on_step(move |_| steps.inc(1))
            .on_epoch(move |status| epochs.set_message(super::progress_bar::message(status)))
    }

    /// Trains. `loss` records the mean loss of a batch from its inputs and targets.
    ///
    /// # Errors
    /// As [`Trainer::step`], or if a callback fails. The steps before the error stand.
    #[track_caller]
    pub fn run(
        mut self,
        mut loss: impl for<'t> FnMut(&M, Var<'t, T>, &Y) -> Var<'t, T>,
    ) -> Result<History, TrainError> {
        let (rows, epoch) = (self.data.len(), &mut self.trainer.progress.epoch);
        if epoch.rows != rows {
            *epoch = Epoch { rows, ..Epoch::default() };
        }
        #[cfg(feature = "progress")]
        if let Some(bar) = &self.bar {
            let done = epoch.rows_done.div_ceil(self.batch_size);
            let epochs = self.last_epoch.saturating_sub(self.trainer.epochs());
            let steps = epochs.saturating_mul(rows.div_ceil(self.batch_size));
            bar.set_length(steps.saturating_sub(done) as u64);
        }
        match self.patience {
            Some(_) => self.trainer.watch(self.model),
            None => self.trainer.progress.best = None,
        }

        let (mut history, mut validator) = (History::default(), Runner::new());
        history.stop = loop {
            if self.patience.is_some_and(|patience| self.trainer.has_stalled(patience)) {
                break Stop::Stalled;
            } else if history.losses.last().is_some_and(|&loss| loss <= self.small_loss) {
                break Stop::SmallLoss;
            } else if self.trainer.epochs() >= self.last_epoch {
                break Stop::Limit;
            }
            if self.train_epoch(&mut loss, &mut history)? {
                break Stop::Callback;
            }
            let validation_loss = self.validation_loss(&mut validator, &mut loss)?;
            if self.end_epoch(validation_loss, &mut history)? {
                break Stop::Callback;
            }
        };
        if self.patience.is_some() && history.stop != Stop::Callback {
            history.best_epoch = self.trainer.restore_best(self.model);
        }
        Ok(history)
    }

    /// Steps through the rest of the epoch, and says whether a callback stopped it.
    #[track_caller]
    fn train_epoch(
        &mut self,
        loss: &mut impl for<'t> FnMut(&M, Var<'t, T>, &Y) -> Var<'t, T>,
        history: &mut History,
    ) -> Result<bool, TrainError> {
        let (rows, progress) = (self.data.len(), self.trainer.progress);
        let order = (self.shuffle && self.batch_size < rows)
            .then(|| shuffled_order(rows, progress.seed, progress.epochs));
        let (inputs, targets) = (self.data.inputs(), self.data.targets());
        for start in (progress.epoch.rows_done..rows).step_by(self.batch_size) {
            let len = self.batch_size.min(rows - start);
            let loss = self.trainer.step(self.model, |model, tape| {
                let own = tape.shard(len);
                let (start, len) = (start + own.start, own.len());
                // A batch is gathered just before its step, while it can stay in the cache.
                let (inputs, targets) = match order.as_ref().map(|order| &order[start..][..len]) {
                    Some(picked) if len > 1 => (inputs.rows_at(picked), targets.rows_at(picked)),
                    picked => {
                        let first = picked.map_or(start, |picked| picked[0]);
                        (inputs.row_range(first, len), targets.row_range(first, len))
                    }
                };
                loss(model, tape.input(&inputs), &targets)
            });
            let loss = loss?.as_f64();
            history.evaluations += 1;
            self.trainer.progress.epoch.rows_done += len;
            self.trainer.progress.epoch.loss_sum += loss * len as f64;
            let (model, trainer, epoch) = (&*self.model, &mut *self.trainer, progress.epochs + 1);
            let status = Status { model, trainer, epoch, loss, validation_loss: None };
            let stop = self.on_step.call(status)?;
            if self.trainer.any_rank_stops(stop)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn validation_loss(
        &self,
        runner: &mut Runner<T>,
        loss: &mut impl for<'t> FnMut(&M, Var<'t, T>, &Y) -> Var<'t, T>,
    ) -> Result<Option<f64>, TrainError> {
        let Some(data) = self.validation else { return Ok(None) };
        // Ranks take whole batches in turn.
        let (rank, ranks) = self.trainer.rank_and_ranks();
        let batches = (0..).zip(data.batches(self.batch_size)).skip(rank).step_by(ranks);
        let sums = batches.map(|(batch, (inputs, targets))| {
            let results = runner.run(|tape| {
                tape.reseed(batch);
                loss(self.model, tape.input(&inputs), &targets)
            });
            results.value().item().as_f64() * targets.row_count() as f64
        });
        Ok(Some(self.trainer.sum_over_ranks("validation loss", sums.sum())? / data.len() as f64))
    }

    /// Books a finished epoch, and says whether a callback asked to stop.
    fn end_epoch(
        &mut self,
        validation_loss: Option<f64>,
        history: &mut History,
    ) -> Result<bool, TrainError> {
        let (model, trainer, rows) = (&*self.model, &mut *self.trainer, self.data.len());
        let loss = trainer.progress.epoch.loss_sum / rows as f64;
        trainer.progress.epoch = Epoch { rows, ..Epoch::default() };
        trainer.progress.epochs += 1;
        history.losses.push(loss);
        history.validation_losses.extend(validation_loss);

        let watched = validation_loss.unwrap_or(loss);
        trainer.report_loss(watched);
        if self.patience.is_some() {
            trainer.keep_if_best(model, watched);
        }
        let stop = self.on_epoch.call(Status {
            model,
            epoch: trainer.epochs(),
            trainer,
            loss,
            validation_loss,
        })?;
        self.trainer.any_rank_stops(stop)
    }
}
