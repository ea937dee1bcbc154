//! What a runner tells about its plans.

use std::sync::atomic::Ordering;
use std::time::Duration;

use tapegrad_kernels::Float;

use super::Runner;
use crate::graph::Graph;
use crate::plan::{Cost, Listing, Timing};

impl<T: Float> Runner<T> {
    /// How many plans it has compiled. A count that keeps rising means that the graph keeps changing.
    pub fn plans_compiled(&self) -> usize {
        self.compiled
    }

    /// The size of the latest plan.
    pub fn cost(&self) -> Option<Cost> {
        self.cache.first().map(|cached| cached.plan.listing.cost)
    }

    /// The instructions of the latest plan, a line each.
    pub fn plan_text(&self) -> Option<String> {
        self.cache.first().map(|cached| cached.plan.listing.to_text(&cached.graph))
    }

    pub(crate) fn latest_plan(&self) -> Option<(&Graph, &Listing)> {
        self.cache.first().map(|cached| (&*cached.graph, &cached.plan.listing))
    }

    /// Starts timing each instruction, which slows small ones down.
    pub fn start_profile(&mut self) {
        self.profile = Some((Vec::new(), 0));
    }

    /// Stops timing, and returns the mean time of each of the latest plan's instructions.
    pub fn finish_profile(&mut self) -> Vec<Timing> {
        let (Some((totals, runs)), Some(cached)) = (self.profile.take(), self.cache.first()) else {
            return Vec::new();
        };
        let times =
            totals.iter().map(|total| Duration::from_nanos(total.load(Ordering::Relaxed)) / runs);
        cached.plan.listing.timings(&cached.graph, &cached.external_names, times)
    }
}
