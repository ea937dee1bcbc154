//! The process's one connection to MPI.
//!
//! MPI hangs or mixes up numbers when ranks make different calls. So each exchange begins with
//! [`Link::agree`], which is the same call whatever follows it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use mpi::collective::SystemOperation;
use mpi::environment::{Threading, Universe};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Equivalence, Root};
use tapegrad_autodiff::internal::{Peers, Shard};

use crate::TrainError;

/// The most numbers in one message: enough to hide the latency, and far below MPI's limit.
const BUCKET: usize = 1 << 22;
/// The exit status of a Rust program that panics.
const PANIC_STATUS: i32 = 101;

static LINK: Mutex<Option<Link>> = Mutex::new(None);

pub(crate) struct Link {
    universe: Universe,
    pub rank: usize,
    pub size: usize,
    pub time: Duration,
    /// Ranks that have once disagreed exchange nothing more.
    disagreement: Option<TrainError>,
}

fn lock() -> MutexGuard<'static, Option<Link>> {
    LINK.lock().unwrap_or_else(PoisonError::into_inner)
}

#[track_caller]
pub(super) fn open() {
    // A plan may reach an exchange on any thread, but the lock lets in one at a time.
    let (universe, threading) = mpi::initialize_with_threading(Threading::Serialized)
        .expect("World::join: this process has already started MPI");
    assert!(threading >= Threading::Serialized, "World::join: this MPI does not support threads");
    let (rank, size) = (universe.world().rank() as usize, universe.world().size() as usize);
    *lock() = Some(Link { universe, rank, size, time: Duration::ZERO, disagreement: None });
}

pub(super) fn close() {
    if std::thread::panicking() {
        SimpleCommunicator::world().abort(PANIC_STATUS);
    }
    if let Some(mut link) = lock().take() {
        // A rank that is still training gets the error, and reports it.
        _ = link.agree("has left the job");
    }
}

#[track_caller]
pub(crate) fn with<R>(act: impl FnOnce(&mut Link) -> R) -> R {
    act(lock().as_mut().expect("distributed training: the `World` has been dropped"))
}

/// Sums `values` over the ranks. `what` describes them in an error.
pub(crate) fn sum(what: &str, values: &mut [f64]) -> Result<(), TrainError> {
    with(|link| {
        link.agree(&format!("sums {} {what}", values.len()))?;
        link.sum(values);
        Ok(())
    })
}

/// The file that rank 0 finds at `path`, or its error, on every rank.
#[cfg(feature = "files")]
pub(crate) fn read_file(path: &std::path::Path) -> std::io::Result<Vec<u8>> {
    use std::io::Error;
    with(|link| {
        link.agree("loads a checkpoint").map_err(Error::other)?;
        let read = if link.rank == 0 { std::fs::read(path) } else { Ok(Vec::new()) };
        let code = read.as_ref().err().map(Error::raw_os_error);
        let mut failure = [code.is_some().into(), code.flatten().unwrap_or(0)];
        link.broadcast(0, &mut failure);
        match (read, failure) {
            (Err(error), _) => Err(error),
            (Ok(bytes), [0, _]) => Ok(link.bytes_of(0, bytes)),
            (Ok(_), [_, code]) => Err(Error::from_raw_os_error(code)),
        }
    })
}

impl Link {
    /// Checks that every rank is about to do the same. Each line of `intent` goes on from "rank 0".
    pub fn agree(&mut self, intent: &str) -> Result<(), TrainError> {
        if self.disagreement.is_none() {
            let mut hasher = DefaultHasher::new();
            intent.hash(&mut hasher);
            // The largest hash and the largest complement match only if all hashes are equal.
            let (own, mut largest) = ([hasher.finish(), !hasher.finish()], [0_u64; 2]);
            self.timed(|world| world.all_reduce_into(&own, &mut largest, SystemOperation::max()));
            if largest[0] != !largest[1] {
                self.disagreement = Some(TrainError::Ranks { difference: self.difference(intent) });
            }
        }
        self.disagreement.clone().map_or(Ok(()), Err)
    }

    /// The first line in which some rank's intent is not rank 0's.
    #[cold]
    fn difference(&mut self, own: &str) -> String {
        let ranks = 0..self.size;
        let intent = |rank| String::from_utf8_lossy_owned(self.bytes_of(rank, own.into()));
        let intents: Vec<String> = ranks.map(intent).collect();
        let differing = intents.iter().enumerate().find_map(|(rank, intent)| {
            let (first, other) = intents[0].lines().zip(intent.lines()).find(|(a, b)| a != b)?;
            Some(format!("rank 0 {first}, but rank {rank} {other}"))
        });
        differing.unwrap_or_else(|| "they run different builds of the program".to_owned())
    }

    pub fn sum<N: Equivalence + Copy>(&mut self, values: &mut [N]) {
        for bucket in values.chunks_mut(BUCKET) {
            let own = bucket.to_vec();
            self.timed(|world| world.all_reduce_into(&own[..], bucket, SystemOperation::sum()));
        }
    }

    /// The mean over ranks, weighted by rows. Whole numbers that all ranks share come out exact.
    pub fn average(&mut self, values: &mut [f64], own: Shard) {
        // Not a product, since an empty shard's values need not be finite.
        let weighted = |value: f64| if own.len == 0 { 0.0 } else { value * own.len as f64 };
        values.iter_mut().for_each(|value| *value = weighted(*value));
        self.sum(values);
        values.iter_mut().for_each(|value| *value /= own.total as f64);
    }

    pub fn broadcast<N: Equivalence>(&mut self, from: usize, values: &mut [N]) {
        for bucket in values.chunks_mut(BUCKET) {
            self.timed(|world| world.process_at_rank(from as i32).broadcast_into(bucket));
        }
    }

    /// The bytes that the rank `from` passes.
    fn bytes_of(&mut self, from: usize, mut bytes: Vec<u8>) -> Vec<u8> {
        let mut len = [bytes.len() as u64];
        self.broadcast(from, &mut len);
        bytes.resize(len[0] as usize, 0);
        self.broadcast(from, &mut bytes);
        bytes
    }

    fn timed(&mut self, call: impl FnOnce(SimpleCommunicator)) {
        let start = Instant::now();
        call(self.universe.world());
        self.time += start.elapsed();
    }
}

/// The ranks, as a tape sees them.
pub(super) struct Ranks;

impl Peers for Ranks {
    fn shard(&self, total: usize) -> Shard {
        let (rank, size) = with(|link| (link.rank, link.size));
        let start = |rank: usize| rank * (total / size) + rank.min(total % size);
        Shard { start: start(rank), len: start(rank + 1) - start(rank), total }
    }

    fn average(&self, values: &mut [f64], own: Shard) {
        let intent = format!("averages {} numbers over {} rows", values.len(), own.total);
        with(|link| {
            // A plan cannot stop halfway. The disagreement is kept, and fails the step at its end.
            if link.agree(&intent).is_ok() {
                link.average(values, own);
            }
        });
    }
}
