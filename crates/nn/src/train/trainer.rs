//! One step of training.

use tapegrad_autodiff::internal::{held_gradient, keep_factors, same_threads};
use tapegrad_autodiff::{Float, Runner, Tape, Tensor, Var};
use tapegrad_kernels::Update;

use super::gradients::{self, commit, dot};
use super::optimizer::not_negative;
use super::progress::Progress;
use super::slots::{Group, Slot, Slots};
use super::{Optimizer, Schedule, TrainError};
#[cfg(feature = "mpi")]
use crate::distributed::{Replica, World};
use crate::{Module, ParamPath};

/// Trains models a step at a time, and holds the optimizer's state and the compiled plans.
///
/// State is kept for each parameter, so one trainer may serve several models. A clone of a model
/// is a new model and starts with none.
pub struct Trainer<T = f32> {
    runner: Runner<T>,
    pub(crate) optimizer: Optimizer,
    schedule: Schedule,
    max_norm: Option<f64>,
    steps_per_update: u64,
    allow_unused: bool,
    pub(crate) slots: Slots<T>,
    pub(crate) progress: Progress,
    #[cfg(feature = "mpi")]
    pub(crate) replica: Option<Replica<T>>,
}

impl<T: Float> Trainer<T> {
    /// A trainer that compiles plans, with a constant rate and a seed of zero.
    pub fn new(optimizer: impl Into<Optimizer>) -> Self {
        Self {
            runner: Runner::new(),
            optimizer: optimizer.into(),
            schedule: Schedule::constant(),
            max_norm: None,
            steps_per_update: 1,
            allow_unused: false,
            slots: Slots::default(),
            progress: Progress::default(),
            #[cfg(feature = "mpi")]
            replica: None,
        }
    }

    /// Evaluates one op at a time, with no plans. See [`Runner::direct`].
    pub fn direct(self) -> Self {
        Self { runner: Runner::direct(), ..self }
    }

    /// Shares every step with the other ranks of `world`. A model's first step gives it rank 0's
    /// values.
    ///
    /// [`Trainer::fit`] deals out the rows by itself. A closure for [`Trainer::step`] must take the
    /// rows that [`Tape::shard`] names, and return their mean loss.
    #[cfg(feature = "mpi")]
    pub fn distributed(self, _world: &World) -> Self {
        Self { replica: Some(Replica::default()), ..self }
    }

    /// Sets the seed of dropout, shuffling and [`Tape::rand`].
    pub fn seed(mut self, seed: u64) -> Self {
        self.progress.seed = seed;
        self
    }

    /// Accepts a loss that does not reach every trainable parameter, as in a model that branches.
    /// A step leaves such a parameter and its optimizer state alone.
    pub fn allow_unused(self) -> Self {
        Self { allow_unused: true, ..self }
    }

    /// Scales every learning rate as training goes on.
    pub fn schedule(self, schedule: Schedule) -> Self {
        Self { schedule, ..self }
    }

    /// Scales the gradients down whenever the norm of them all together is above `max_norm`.
    #[track_caller]
    pub fn clip_norm(self, max_norm: f64) -> Self {
        assert!(max_norm > 0.0, "clip_norm: the norm must be positive: {max_norm}");
        Self { max_norm: Some(max_norm), ..self }
    }

    /// Updates only on every `steps`th step, by the mean of the gradients since the last update.
    /// The steps of one update must all be given the same model.
    #[track_caller]
    pub fn accumulate(self, steps: u64) -> Self {
        assert!(steps > 0, "accumulate: an update needs at least one step");
        Self { steps_per_update: steps, ..self }
    }

    /// Gives the parameters whose paths `includes` accepts an optimizer of their own. The first
    /// group that accepts a parameter has it.
    ///
    /// # Panics
    /// If the trainer has already stepped or loaded a checkpoint.
    #[track_caller]
    pub fn group(
        mut self,
        includes: impl Fn(&str) -> bool + Send + 'static,
        optimizer: impl Into<Optimizer>,
    ) -> Self {
        assert!(self.slots.is_empty(), "group: groups must be made before training starts");
        self.slots.groups.push(Group { includes: Box::new(includes), optimizer: optimizer.into() });
        self
    }

    /// Computes the scalar that `loss` records, moves the model against its gradient, and returns
    /// the loss from before the move. The closure runs on every step, in training mode.
    ///
    /// # Errors
    /// If the loss or a gradient is not finite, or the loss does not reach a trainable parameter.
    /// Neither the model nor the trainer's state has then changed.
    #[track_caller]
    #[inline]
    pub fn step<M: Module<T> + ?Sized>(
        &mut self,
        model: &mut M,
        loss: impl for<'t> FnOnce(&M, &'t Tape<T>) -> Var<'t, T>,
    ) -> Result<T, TrainError> {
        // An odd multiplier sets the streams of neighbouring seeds far apart.
        let stream = self.progress.seed.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let seed = stream.wrapping_add(self.progress.steps);
        #[cfg(feature = "mpi")]
        if self.replica.is_some() {
            return self.shared_step(model, seed, loss);
        }
        // Clipping and accumulation read the gradients whole.
        keep_factors(&mut self.runner, self.max_norm.is_none() && self.steps_per_update == 1);
        let results = gradients::compute(&mut self.runner, model, seed, self.allow_unused, loss)?;
        let loss = results.value().item();
        // Up to here nothing has changed, and from here on nothing can fail.
        self.apply(model);
        Ok(loss)
    }

    #[cfg(feature = "mpi")]
    #[track_caller]
    #[inline(never)]
    fn shared_step<M: Module<T> + ?Sized>(
        &mut self,
        model: &mut M,
        seed: u64,
        loss: impl for<'t> FnOnce(&M, &'t Tape<T>) -> Var<'t, T>,
    ) -> Result<T, TrainError> {
        let (rate, Progress { steps, seed: own_seed, .. }) = (self.rate(), self.progress);
        let groups: Vec<_> = self.slots.groups.iter().map(|group| group.optimizer).collect();
        let Self { optimizer, max_norm, steps_per_update, allow_unused, .. } = *self;
        let replica = self.replica.as_mut().expect("the trainer is distributed");
        replica.adopt(
            model,
            format_args!(
                "has the {optimizer:?}\nhas the groups {groups:?}\nclips at {max_norm:?}\n\
                 accumulates {steps_per_update} steps\nhas allow_unused {allow_unused}"
            ),
        )?;
        let place = format!("is at step {steps}\nhas the seed {own_seed}\nhas the rate {rate}");
        let results = replica.compute(&mut self.runner, model, seed, allow_unused, &place, loss)?;
        let loss = results.value().item();
        self.apply(model);
        Ok(loss)
    }

    /// Uses the gradients and buffers in the runner's results.
    #[track_caller]
    #[inline]
    fn apply<M: Module<T> + ?Sized>(&mut self, model: &mut M) {
        if self.progress.pending > 0 {
            self.slots.check_none_waits_outside(model);
        }
        self.progress.steps += 1;
        self.progress.pending += 1;
        let summed = self.steps_per_update > 1 || self.progress.pending > 1;
        if summed {
            self.add_to_pending(model);
            if self.progress.pending < self.steps_per_update {
                return;
            }
        }
        let mut gradient_scale = if summed { 1.0 / self.progress.pending as f64 } else { 1.0 };
        if let Some(max_norm) = self.max_norm {
            let norm = gradient_scale * self.gradient_norm(model, summed);
            gradient_scale *= (max_norm / (norm + 1e-6)).min(1.0);
        }
        let _threads = same_threads(&self.runner);
        let (factor, results) = (self.factor(), self.runner.results());
        let scaled = |it: Update| Update { rate: it.rate * factor, gradient_scale, ..it };
        let mut common = scaled(Update { rate: self.base_rate(), ..self.optimizer.0 });
        model.visit_mut(&ParamPath::ROOT, &mut |path, param| {
            let Slot { own, state, .. } = self.slots.get(path, param.id());
            let fresh = if summed { None } else { held_gradient(results, param.id()) };
            if !param.is_trainable() {
                state.pending.clear();
                commit(param, results);
            } else if fresh.is_some() || !state.pending.is_empty() {
                let mut own = own.as_ref().map(|own| scaled(own.0));
                state.update(own.as_mut().unwrap_or(&mut common), param, fresh);
            }
        });
        self.progress.updates += 1;
        self.progress.pending = 0;
    }

    #[inline(never)]
    fn add_to_pending<M: Module<T> + ?Sized>(&mut self, model: &mut M) {
        let results = self.runner.results();
        model.visit_mut(&ParamPath::ROOT, &mut |path, param| {
            let slot = self.slots.get(path, param.id());
            match results.gradient(param.id()) {
                Some(gradient) => slot.state.accumulate(&gradient.values()),
                None => commit(param, results),
            }
        });
    }

    #[inline(never)]
    fn gradient_norm<M: Module<T> + ?Sized>(&mut self, model: &M, summed: bool) -> f64 {
        let (results, mut squares) = (self.runner.results(), 0.0);
        model.visit(&ParamPath::ROOT, &mut |path, param| {
            let gradient = match summed {
                true => &self.slots.get(path, param.id()).state.pending,
                false => results.gradient(param.id()).and_then(Tensor::as_slice).unwrap_or(&[]),
            };
            squares += dot(gradient, gradient);
        });
        squares.sqrt()
    }

    /// The values that the latest step gave to [`Tape::output`], such as metrics.
    ///
    /// # Panics
    /// Before the first step.
    #[track_caller]
    pub fn outputs(&self) -> &[Tensor<T>] {
        self.runner.results().outputs()
    }

    /// How many steps have succeeded.
    pub fn steps(&self) -> u64 {
        self.progress.steps
    }

    /// How many epochs [`Trainer::fit`] has finished, over all calls.
    pub fn epochs(&self) -> usize {
        self.progress.epochs
    }

    /// The learning rate of the next update, for parameters in no group.
    pub fn rate(&self) -> f64 {
        self.base_rate() * self.factor()
    }

    /// Replaces the learning rate of the parameters in no group. The schedule still scales it.
    #[track_caller]
    pub fn set_rate(&mut self, rate: f64) {
        self.progress.rate = Some(not_negative("the learning rate", rate));
    }

    /// Tells a [`Schedule::plateau`] the latest loss. Other schedules take no notice.
    pub fn report_loss(&mut self, loss: f64) {
        self.schedule.observe(loss, &mut self.progress.plateau);
    }

    /// What runs the steps: it has the latest gradients, the plan's text and its cost.
    pub fn runner(&self) -> &Runner<T> {
        &self.runner
    }

    /// The same, to profile it.
    pub fn runner_mut(&mut self) -> &mut Runner<T> {
        &mut self.runner
    }

    #[inline]
    fn base_rate(&self) -> f64 {
        self.progress.rate.unwrap_or(self.optimizer.0.rate)
    }

    #[inline]
    fn factor(&self) -> f64 {
        self.schedule.factor(self.progress.updates, &self.progress.plateau)
    }
}
