//! A trainer's state in a checkpoint: counters as notes, and the rest as `trainer/<path>/<part>`.

use std::collections::BTreeSet;
use std::path::Path;
use std::str::FromStr;

use tapegrad_autodiff::{Float, Tensor};
use tapegrad_kernels::Rule;

use super::error::{Problem, refuse};
use super::format::Stored;
use super::{Checkpoint, CheckpointError, TRAINER};
use crate::train::progress::{Best, Epoch, Progress};
use crate::train::schedule::Plateau;
use crate::train::slots::State;
use crate::{Module, Optimizer, ParamPath, Trainer};

impl<T: Float> Trainer<T> {
    /// Writes the model and everything that training needs to go on with the same bits. In a
    /// distributed job, rank 0 writes and the others do nothing.
    ///
    /// # Errors
    /// As [`Checkpoint::save`].
    #[track_caller]
    pub fn save<M: Module<T> + ?Sized>(
        &self,
        model: &M,
        path: impl AsRef<Path>,
    ) -> Result<(), CheckpointError> {
        if self.rank_and_ranks().0 > 0 {
            return Ok(());
        }
        self.checkpoint(model).save(path)
    }

    /// Reads what [`Trainer::save`] wrote: the model, the optimizer's state, the seed, and the
    /// places in the schedule and the data. Settings, such as the rate, stay as the code gave them.
    /// In a distributed job, every rank must call this, and gets rank 0's file.
    ///
    /// # Errors
    /// If the file is damaged, or is from another model or kind of optimizer. Nothing has then changed.
    #[track_caller]
    pub fn load<M: Module<T> + ?Sized>(
        &mut self,
        model: &mut M,
        path: impl AsRef<Path>,
    ) -> Result<(), CheckpointError> {
        #[cfg(feature = "mpi")]
        if self.replica.is_some() {
            return self.restore(model, &Checkpoint::open_shared(path.as_ref())?);
        }
        self.restore(model, &Checkpoint::open(path)?)
    }

    /// What [`Trainer::save`] writes, to add notes to.
    #[track_caller]
    pub fn checkpoint<M: Module<T> + ?Sized>(&self, model: &M) -> Checkpoint {
        let mut checkpoint = with_progress(Checkpoint::of(model), &self.progress)
            .with_note("tapegrad.optimizer", kind(self.optimizer).0);
        for (name, param) in model.named_params() {
            let Some(state) = self.slots.state(param.id()) else { continue };
            let mut add =
                |part, stored| checkpoint.contents.tensors.insert(key(&name, part), stored);
            let moments = state.moments.iter().filter_map(Tensor::as_slice);
            let others = [("pending", &*state.pending), ("best", &*state.best)];
            for (part, values) in
                self.moment_names(&name).iter().copied().zip(moments).chain(others)
            {
                if !values.is_empty() {
                    add(part, Stored::new(values, param.shape()));
                }
            }
            if state.moments.iter().any(|moment| !moment.is_empty())
                && self.moment_names(&name) == ADAM
            {
                add("beta_powers", Stored::new(&state.beta_powers, &[2]));
            }
        }
        checkpoint
    }

    /// [`Trainer::load`] from a checkpoint that is already open.
    #[track_caller]
    pub fn restore<M: Module<T> + ?Sized>(
        &mut self,
        model: &mut M,
        checkpoint: &Checkpoint,
    ) -> Result<(), CheckpointError> {
        let read = || {
            let progress = read_progress(checkpoint, self.optimizer)?;
            // A file from another model is best described by its weights.
            checkpoint.check_fits(&model.named_params())?;
            Ok((progress, self.read_states(model, checkpoint)?))
        };
        let (progress, states) = read().map_err(|e: Problem| e.in_file(&checkpoint.path))?;
        checkpoint.restore(model)?;
        let mut states = states.into_iter();
        model.visit(&ParamPath::ROOT, &mut |path, param| {
            self.slots.get(path, param.id()).state = states.next().unwrap_or_default();
        });
        self.progress = progress;
        Ok(())
    }

    fn moment_names(&self, param: &str) -> &'static [&'static str] {
        kind(self.slots.group_of(param).unwrap_or(self.optimizer)).1
    }

    fn read_states<M: Module<T> + ?Sized>(
        &self,
        model: &M,
        checkpoint: &Checkpoint,
    ) -> Result<Vec<State<T>>, Problem> {
        let keys = checkpoint.contents.tensors.keys();
        let mut unread: BTreeSet<_> = keys.filter(|key| key.starts_with(TRAINER)).collect();
        let mut states = Vec::new();
        for (name, param) in model.named_params() {
            let mut has = |part| unread.remove(&key(&name, part));
            let read = |part| checkpoint.values::<T>(&key(&name, part), param.shape());
            let (mut state, moments) = (State::default(), self.moment_names(&name));
            if moments.iter().filter(|part| has(part)).count() > 0 {
                for part in moments {
                    let mut moment = Tensor::zeros(param.shape());
                    moment.values_mut().copy_from_slice(&read(part)?);
                    state.moments.push(moment);
                }
                if moments == ADAM {
                    has("beta_powers");
                    let powers = checkpoint.values(&key(&name, "beta_powers"), &[2])?;
                    state.beta_powers = [powers[0], powers[1]];
                }
            }
            for (part, values) in [("pending", &mut state.pending), ("best", &mut state.best)] {
                if has(part) {
                    *values = read(part)?;
                }
            }
            states.push(state);
        }
        if let Some(key) = unread.first() {
            refuse!("this trainer's optimizers have no use for `{key}`");
        }
        Ok(states)
    }
}

fn key(param: &str, part: &str) -> String {
    format!("{TRAINER}{param}/{part}")
}

const ADAM: &[&str] = &["exp_avg", "exp_avg_sq"];

/// The name of an optimizer's kind of state, and PyTorch's names for its moments.
fn kind(optimizer: Optimizer) -> (&'static str, &'static [&'static str]) {
    match optimizer.0.rule {
        Rule::Sgd => ("SGD", &[]),
        Rule::Momentum { .. } => ("SGD with momentum", &["momentum_buffer"]),
        Rule::RootMeanSquare { keep: 1.0, .. } => ("Adagrad", &["sum"]),
        Rule::RootMeanSquare { .. } => ("RMSprop", &["square_avg"]),
        Rule::Adam { .. } => ("Adam", ADAM),
    }
}

// Rust prints a float with the digits that read back to the same bits.
fn with_progress(checkpoint: Checkpoint, progress: &Progress) -> Checkpoint {
    let Progress { seed, steps, updates, pending, rate, plateau, epochs, epoch, best } = *progress;
    let mut checkpoint = checkpoint
        .with_note("tapegrad.seed", seed)
        .with_note("tapegrad.steps", steps)
        .with_note("tapegrad.updates", updates)
        .with_note("tapegrad.pending", pending)
        .with_note("tapegrad.plateau.best", plateau.best)
        .with_note("tapegrad.plateau.stalled", plateau.stalled)
        .with_note("tapegrad.plateau.factor", plateau.factor)
        .with_note("tapegrad.epochs", epochs)
        .with_note("tapegrad.epoch.rows", epoch.rows)
        .with_note("tapegrad.epoch.rows_done", epoch.rows_done)
        .with_note("tapegrad.epoch.loss_sum", epoch.loss_sum);
    if let Some(rate) = rate {
        checkpoint = checkpoint.with_note("tapegrad.rate", rate);
    }
    if let Some(Best { epoch, loss }) = best {
        checkpoint = checkpoint
            .with_note("tapegrad.best.epoch", epoch)
            .with_note("tapegrad.best.loss", loss);
    }
    checkpoint
}

fn read_progress(file: &Checkpoint, optimizer: Optimizer) -> Result<Progress, Problem> {
    match (file.note("tapegrad.optimizer"), kind(optimizer).0) {
        (None, _) => refuse!("the file holds weights but no trainer: load it with `model.load`"),
        (Some(saved), own) if saved != own => {
            refuse!("the file's optimizer is {saved}, but this trainer's is {own}")
        }
        _ => {}
    }
    Ok(Progress {
        seed: required(file, "tapegrad.seed")?,
        steps: required(file, "tapegrad.steps")?,
        updates: required(file, "tapegrad.updates")?,
        pending: required(file, "tapegrad.pending")?,
        rate: optional(file, "tapegrad.rate")?,
        plateau: Plateau {
            best: required(file, "tapegrad.plateau.best")?,
            stalled: required(file, "tapegrad.plateau.stalled")?,
            factor: required(file, "tapegrad.plateau.factor")?,
        },
        epochs: required(file, "tapegrad.epochs")?,
        epoch: Epoch {
            rows: required(file, "tapegrad.epoch.rows")?,
            rows_done: required(file, "tapegrad.epoch.rows_done")?,
            loss_sum: required(file, "tapegrad.epoch.loss_sum")?,
        },
        best: match optional(file, "tapegrad.best.epoch")? {
            Some(epoch) => Some(Best { epoch, loss: required(file, "tapegrad.best.loss")? }),
            None => None,
        },
    })
}

fn optional<V: FromStr>(file: &Checkpoint, key: &str) -> Result<Option<V>, Problem> {
    file.note(key).map(|_| required(file, key)).transpose()
}

fn required<V: FromStr>(file: &Checkpoint, key: &str) -> Result<V, Problem> {
    match file.note(key).map(str::parse) {
        Some(Ok(value)) => Ok(value),
        _ => refuse!("the note `{key}` is missing or is not a number"),
    }
}
