//! Means and sums over the processes that share a batch.
//!
//! Each process differentiates its own loss, and the gradients are averaged afterwards, weighted by
//! rows. Under those weights, the mean over processes is its own derivative rule.

use std::sync::{Arc, OnceLock};

use tapegrad_kernels::Float;

use crate::graph::Op;
use crate::tape::{Context, External, Gradients, Peers, Shard, Var, own_shard};
use crate::tensor::Shape;

impl<T: Float> Var<'_, T> {
    /// Turns a mean over this process's [shard](crate::Tape::shard) into the mean over the whole
    /// batch. Unless training is distributed, it changes nothing.
    #[track_caller]
    #[inline]
    pub fn mean_over_shards(self) -> Self {
        match own_shard(self.tape) {
            Some(shard) => self.exchange(shard),
            None => self,
        }
    }

    /// The same for a sum.
    #[track_caller]
    #[inline]
    pub fn sum_over_shards(self) -> Self {
        match own_shard(self.tape) {
            Some(shard) => (self * self.tape.shard_factor()).exchange(shard),
            None => self,
        }
    }

    /// A plan orders its ops by their shapes, which differ between processes. So each exchange takes
    /// the one before as an input, and all run in the order in which they were recorded.
    #[track_caller]
    fn exchange(self, shard: Shard) -> Self {
        let sharing = || {
            let bindings = self.tape.bindings.borrow_mut();
            std::cell::RefMut::map(bindings, |all| all.sharing.as_mut().expect("a shard has peers"))
        };
        let peers = sharing().peers.clone();
        let earlier = sharing().latest.map_or(self, |id| self.tape.var(id));
        let exchange = Arc::new(Exchange { peers, shard, mean: OnceLock::new() });
        let mean = self.tape.external(Op::Call, exchange, &[self, earlier.detach()], &self.shape());
        sharing().latest = Some(mean.id);
        mean
    }
}

struct Exchange {
    peers: Arc<dyn Peers>,
    shard: Shard,
    /// Kept, because one process alone may compute a value again: to print it or to trace a NaN.
    mean: OnceLock<Vec<f64>>,
}

impl<T: Float> External<T> for Exchange {
    fn name(&self) -> &'static str {
        "mean_over_shards"
    }

    fn is_repeatable(&self) -> bool {
        false
    }

    fn compute(&self, inputs: &[&[T]], _: &[Shape], output: &mut [T]) {
        let mean = self.mean.get_or_init(|| {
            let mut values: Vec<f64> = inputs[0].iter().map(|value| value.as_f64()).collect();
            self.peers.average(&mut values, self.shard);
            values
        });
        output.iter_mut().zip(mean).for_each(|(output, &mean)| *output = T::of(mean));
    }

    fn rule<'t>(&self, it: Context<'_, 't, T>) -> Gradients<'t, T> {
        vec![Some(it.upstream.mean_over_shards()), None]
    }
}
