//! Data-parallel training on MPI. Every rank runs the same program on its own rows of each batch.

pub(crate) mod link;
mod replica;

use std::marker::PhantomData;
use std::time::Duration;

pub(crate) use replica::Replica;

use crate::TrainError;

/// This process's place in a job that `mpirun` started.
///
/// Keep it until training is over. Dropping it leaves the job, and a panic that drops it ends every
/// rank.
///
/// ```no_run
/// use tapegrad_autodiff::seeded;
/// use tapegrad_data::datasets;
/// use tapegrad_nn::{Activation, Adam, Layer, Mlp, Trainer, World};
///
/// let world = World::join();
/// let mut model: Mlp = Mlp::new([400, 25, 10], Activation::Relu, &mut seeded(0));
/// Trainer::new(Adam::new(1e-2))
///     .distributed(&world)
///     .fit(&mut model, &datasets::digits())
///     .batch_size(500)
///     .run(|model, inputs, labels| model.forward(inputs).cross_entropy(labels))?;
/// # Ok::<(), tapegrad_nn::TrainError>(())
/// ```
#[derive(Debug)]
#[must_use = "the job ends when this is dropped"]
pub struct World {
    /// MPI must end on the thread that started it.
    on_this_thread: PhantomData<std::sync::MutexGuard<'static, ()>>,
}

impl World {
    /// Starts MPI.
    ///
    /// # Panics
    /// If this process has started it before.
    #[track_caller]
    pub fn join() -> Self {
        link::open();
        Self { on_this_thread: PhantomData }
    }

    /// This process's number, from zero.
    pub fn rank(&self) -> usize {
        link::with(|link| link.rank)
    }

    /// How many processes the job has.
    pub fn size(&self) -> usize {
        link::with(|link| link.size)
    }

    /// Replaces each value by its sum over the ranks, all of which must call this.
    ///
    /// # Errors
    /// If another rank is doing something else.
    pub fn sum(&self, values: &mut [f64]) -> Result<(), TrainError> {
        link::sum("of the program's numbers", values)
    }

    /// The time that this rank has spent talking to the others, and waiting for them.
    pub fn time_communicating(&self) -> Duration {
        link::with(|link| link.time)
    }
}

impl Drop for World {
    fn drop(&mut self) {
        link::close();
    }
}
