//! The stretches of a tape whose values a direct run lets go of, once it has used them.

use std::collections::HashMap;
use std::ops::Range;

use crate::graph::{Graph, Id};

/// Disjoint, and in the order of the tape.
#[derive(Default)]
pub(crate) struct Transient(Vec<Range<Id>>);

impl Transient {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Adds a stretch that ends where the tape does. It takes in those that are nested in it.
    pub fn add(&mut self, stretch: Range<Id>) {
        self.0.truncate(self.0.partition_point(|earlier| earlier.start < stretch.start));
        self.0.push(stretch);
    }

    /// The tensors to let go of while `needed` are computed in order, each after the node beside
    /// it, the latest first. What is read from outside its stretch stays, so that a later read
    /// never has to compute more than one stretch again.
    pub fn last_uses(&self, graph: &Graph, needed: &[Id], roots: &[Id]) -> Vec<(Id, Id)> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let sources = |&id: &Id| graph.sources(id).iter().map(move |&source| (source, id));
        let tensors = needed.iter().flat_map(sources).filter(|&(it, _)| !graph.is_scalar(it));
        let mut last_reader: HashMap<Id, Id> = tensors.collect();
        for root in roots {
            last_reader.remove(root);
        }
        let inside_one = |&(reader, source): &(Id, Id)| {
            let stretch = self.0.get(self.0.partition_point(|stretch| stretch.end <= reader));
            stretch.is_some_and(|stretch| stretch.start <= source)
        };
        let pairs = last_reader.into_iter().map(|(source, reader)| (reader, source));
        let mut uses: Vec<_> = pairs.filter(inside_one).collect();
        uses.sort_unstable_by(|a, b| b.cmp(a));
        uses
    }
}
