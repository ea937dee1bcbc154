//! What loops and checkpoints ask of the other ranks. A trainer that is not distributed is rank 0 of 1.

use tapegrad_autodiff::Float;

use super::{TrainError, Trainer};
#[cfg(feature = "mpi")]
use crate::distributed::link;

impl<T: Float> Trainer<T> {
    pub(crate) fn rank_and_ranks(&self) -> (usize, usize) {
        #[cfg(feature = "mpi")]
        if self.replica.is_some() {
            return link::with(|link| (link.rank, link.size));
        }
        (0, 1)
    }

    #[inline]
    #[cfg_attr(not(feature = "mpi"), expect(unused_variables))]
    pub(super) fn sum_over_ranks(&self, what: &str, own: f64) -> Result<f64, TrainError> {
        #[cfg(feature = "mpi")]
        if self.replica.is_some() {
            let mut sum = [own];
            return link::sum(what, &mut sum).map(|()| sum[0]);
        }
        Ok(own)
    }

    /// A callback may go by the clock, or exist on one rank alone.
    #[inline]
    pub(super) fn any_rank_stops(&self, own: bool) -> Result<bool, TrainError> {
        Ok(self.sum_over_ranks("wish to stop", f64::from(own))? > 0.0)
    }
}
