//! Times and profiles a training step.

use std::fmt;
use std::time::{Duration, Instant};

use tapegrad_autodiff::{Float, Runner, Tape, Timing, Var};
use tapegrad_kernels::{peak_gflops, threads};

use crate::train::gradients;
use crate::{Module, TrainError, Trainer};

const BLOCKS: usize = 7;
const STEP_BLOCK: Duration = Duration::from_millis(80);
/// The passes alone only explain the step's time, so they are given less.
const PASS_BLOCK: Duration = Duration::from_millis(15);

/// What [`Trainer::benchmark`] measured. Each time is the median of seven blocks, in seconds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Benchmark {
    /// A whole [`Trainer::step`]: recording, both passes and the update.
    pub step: f64,
    /// Recording and computing the loss alone.
    pub forward: f64,
    /// What the gradients add to that, without the update.
    pub backward: f64,
    /// The floating-point operations in a step's matrix products and convolutions.
    pub flops: f64,
    /// The multiply-add peak of the threads in use, measured just afterwards.
    pub peak_gflops: f64,
    /// How many threads were available.
    pub threads: usize,
    /// The plan's memory for intermediate values, on all threads. A direct run has no plan.
    pub plan_bytes: Option<usize>,
    /// Each instruction of the plan, slowest first, with the source line that recorded it.
    pub profile: Vec<Timing>,
}

impl Benchmark {
    /// The rate of a whole step.
    pub fn gflops(&self) -> f64 {
        self.flops / self.step / 1e9
    }

    /// That rate over the peak, from 0 to 1.
    pub fn share_of_peak(&self) -> f64 {
        self.gflops() / self.peak_gflops
    }

    /// The cost of the backward pass, in forward passes.
    pub fn backward_over_forward(&self) -> f64 {
        self.backward / self.forward
    }
}

/// One line of figures. The alternate form, `{:#}`, adds the profile.
impl fmt::Display for Benchmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "step {:.2} µs, forward {:.2} µs, ", self.step * 1e6, self.forward * 1e6)?;
        write!(f, "backward {:.1}× forward, ", self.backward_over_forward())?;
        write!(f, "{:.1} GFLOP/s ({:.0}% of peak)", self.gflops(), 100.0 * self.share_of_peak())?;
        if let Some(bytes) = self.plan_bytes {
            write!(f, ", plan {:.1} kB", bytes as f64 / 1e3)?;
        }
        if f.alternate() {
            self.profile.iter().try_for_each(|timing| write!(f, "\n{timing}"))?;
        }
        Ok(())
    }
}

impl<T: Float> Trainer<T> {
    /// Times [`Trainer::step`] in a plain loop for about a second, and profiles its plan. `loss`
    /// also gets a rising count, by which it may cycle through batches of one shape.
    ///
    /// The steps are real, so this takes the trainer and the model: pass a clone to keep yours.
    ///
    /// ```no_run
    /// use tapegrad_autodiff::{Tensor, seeded};
    /// use tapegrad_nn::{Activation, Adam, Layer, Mlp, Trainer};
    ///
    /// let model: Mlp = Mlp::new([30, 20, 1], Activation::Relu, &mut seeded(0));
    /// let inputs = Tensor::randn([200, 30], &mut seeded(1));
    /// let benchmark = Trainer::new(Adam::new(1e-4))
    ///     .benchmark(model, |model, tape, _| model.forward(tape.input(&inputs)).square().mean())?;
    /// println!("{benchmark:#}");
    /// # Ok::<(), tapegrad_nn::TrainError>(())
    /// ```
    ///
    /// # Errors
    /// If a step is refused.
    pub fn benchmark<M: Module<T>>(
        mut self,
        mut model: M,
        loss: impl for<'t> Fn(&M, &'t Tape<T>, usize) -> Var<'t, T>,
    ) -> Result<Benchmark, TrainError> {
        let mut train = |trainer: &mut Self, count: usize| {
            trainer.step(&mut model, |model, tape| loss(model, tape, count)).map(drop)
        };
        let step = median_seconds(STEP_BLOCK, |count| train(&mut self, count))?;

        self.runner_mut().start_profile();
        let profiled = (STEP_BLOCK.as_secs_f64() / 2.0 / step).clamp(1.0, 10_000.0) as usize;
        (0..profiled).try_for_each(|count| train(&mut self, count))?;
        let mut profile = self.runner_mut().finish_profile();
        profile.sort_by_key(|timing| std::cmp::Reverse(timing.time));

        let (runner, model) = (self.runner_mut(), &model);
        let plan = runner.cost();
        let differentiate = |runner: &mut Runner<T>, count: usize| {
            gradients::compute(runner, model, 0, true, |model, tape| loss(model, tape, count))
                .map(drop)
        };
        let both = median_seconds(PASS_BLOCK, |count| differentiate(runner, count))?;
        let forward = median_seconds(PASS_BLOCK, |count| {
            runner.run(|tape| {
                tape.set_training(true);
                loss(model, tape, count)
            });
            Ok(())
        })?;

        // Only a plan counts operations, so a direct run borrows the count from one.
        let mut counter = Runner::new();
        if plan.is_none() {
            differentiate(&mut counter, 0)?;
        }
        let threads = threads::available();
        Ok(Benchmark {
            step,
            forward,
            backward: (both - forward).max(0.0),
            flops: plan.or(counter.cost()).unwrap_or_default().flops,
            peak_gflops: peak_gflops::<T>(),
            threads,
            plan_bytes: plan.map(|cost| cost.arena_bytes + threads * cost.block_bytes),
            profile,
        })
    }
}

/// The time of one call, over blocks that each last about `block`.
fn median_seconds(
    block: Duration,
    mut call: impl FnMut(usize) -> Result<(), TrainError>,
) -> Result<f64, TrainError> {
    let mut counts = 0..;
    let mut seconds_each = |calls: usize| {
        let start = Instant::now();
        counts.by_ref().take(calls).try_for_each(&mut call)?;
        Ok(start.elapsed().as_secs_f64() / calls as f64)
    };
    // The first call compiles. Those that size the blocks are the warm-up.
    seconds_each(1)?;
    let (block, mut calls) = (block.as_secs_f64(), 1);
    let estimate = loop {
        let seconds = seconds_each(calls)?;
        if seconds * calls as f64 > block / 4.0 {
            break seconds;
        }
        calls *= 2;
    };
    let calls = (block / estimate).ceil() as usize;
    let mut blocks = (0..BLOCKS).map(|_| seconds_each(calls)).collect::<Result<Vec<_>, _>>()?;
    blocks.sort_by(f64::total_cmp);
    Ok(blocks[BLOCKS / 2])
}
