//! A batch whose rows are dealt among several processes, each with a tape of its own.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use tapegrad_kernels::Float;

use super::Tape;
use crate::graph::{Id, Op};

/// One process's part of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    /// Its first row.
    pub start: usize,
    /// How many rows it has, which is its weight in every mean. It may have none.
    pub len: usize,
    /// The rows of the whole batch.
    pub total: usize,
}

impl Shard {
    /// The rows to compute on. An empty shard borrows the batch's first and gives it no weight, so
    /// that every process records the same ops and none takes the mean of nothing.
    pub(crate) fn rows(self) -> Range<usize> {
        if self.len == 0 { 0..1 } else { self.start..self.start + self.len }
    }
}

/// The processes that share a batch, as one of them sees them.
pub trait Peers: Send + Sync {
    /// This process's part of a batch of `total` rows.
    fn shard(&self, total: usize) -> Shard;

    /// Replaces `values` by their mean over the processes, weighted by rows. All of them call this
    /// in the same order.
    fn average(&self, values: &mut [f64], own: Shard);
}

/// What a tape knows of its peers during one run.
pub(crate) struct Sharing {
    pub peers: Arc<dyn Peers>,
    pub shard: Option<Shard>,
    /// The latest node that exchanges values with the peers.
    pub latest: Option<Id>,
}

impl<T: Float> Tape<T> {
    /// The rows that this process should take from a batch of `rows`: all of them, unless training
    /// is distributed.
    ///
    /// # Panics
    /// If training is distributed, and the batch is empty or this step already has one.
    #[track_caller]
    #[inline]
    pub fn shard(&self, rows: usize) -> Range<usize> {
        let Some(sharing) = &mut self.bindings.borrow_mut().sharing else { return 0..rows };
        assert!(rows > 0, "shard: the batch has no rows");
        assert!(sharing.shard.is_none(), "shard: this step has already taken its shard");
        sharing.shard.insert(sharing.peers.shard(rows)).rows()
    }

    /// The rows of the whole batch over those that [`Tape::shard`] gave this process.
    #[inline]
    pub fn shard_factor(&self) -> f64 {
        own_shard(self).map_or(1.0, |shard| shard.total as f64 / shard.rows().len() as f64)
    }

    /// How many numbers of a random tensor belong to the rows before this shard, if its own rows
    /// take `len`.
    #[inline]
    pub(super) fn numbers_before_shard(&self, len: usize) -> u64 {
        let rows = own_shard(self).map(Shard::rows);
        rows.map_or(0, |rows| rows.start as u64 * len.div_ceil(rows.len()) as u64)
    }
}

/// Makes [`Tape::shard`] deal among `peers`, until the end of this run.
pub fn share_with<T>(tape: &Tape<T>, peers: Arc<dyn Peers>) {
    let sharing = Sharing { peers, shard: None, latest: None };
    tape.bindings.borrow_mut().sharing = Some(Box::new(sharing));
}

/// What [`Tape::shard`] took, if there are peers.
#[inline]
pub fn own_shard<T>(tape: &Tape<T>) -> Option<Shard> {
    tape.bindings.borrow().sharing.as_ref()?.shard
}

/// The elementwise functions recorded. Unlike the other ops, they do not vary with a shard's size.
pub fn functions_on<T: Float>(tape: &Tape<T>) -> BTreeSet<&'static str> {
    let ops = (0..tape.len() as Id).map(|id| tape.with_graph(|graph| graph.op(id)));
    ops.filter(|op| matches!(op, Op::Unary(_))).map(Op::name).collect()
}
