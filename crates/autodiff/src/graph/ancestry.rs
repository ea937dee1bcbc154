//! The part of a graph that some nodes depend on, found in time that does not grow with the rest.

use std::collections::BinaryHeap;

use super::Id;

/// A set of nodes in the order of the tape.
pub(crate) struct Ancestry {
    pub ids: Vec<Id>,
    /// Each node's position in `ids`, counted from the first member. Empty if they are sparse.
    positions: Vec<u32>,
}

impl Ancestry {
    /// The `roots` and all that they reach. `parents` pushes the nodes to go on to.
    pub fn of(
        roots: impl IntoIterator<Item = Id>,
        mut parents: impl FnMut(Id, &mut Vec<Id>),
    ) -> Self {
        let (mut waiting, mut ids, mut found) = (BinaryHeap::from_iter(roots), vec![], vec![]);
        // Taking the latest node first brings its duplicates together, so no marks are needed.
        while let Some(&id) = waiting.peek()
            && (id as usize / 64 > ids.len() || ids.last() == Some(&id))
        {
            waiting.pop();
            if ids.last() != Some(&id) {
                ids.push(id);
                parents(id, &mut found);
                waiting.extend(found.drain(..));
            }
        }
        // Marks are far faster, and a bit for each earlier node now costs less than the work so far.
        let mut marks = vec![0_u64; waiting.peek().map_or(0, |&id| id as usize / 64 + 1)];
        let mark = |marks: &mut [u64], id: Id| marks[id as usize / 64] |= 1 << (id % 64);
        waiting.into_iter().for_each(|id| mark(&mut marks, id));
        for word in (0..marks.len()).rev() {
            // Trying each bit lets the processor run ahead, which finding the next one would not.
            for bit in (0..marks[word].bit_width()).rev() {
                if marks[word] >> bit & 1 == 0 {
                    continue;
                }
                let id = word as Id * 64 + bit;
                ids.push(id);
                parents(id, &mut found);
                while let Some(parent) = found.pop() {
                    mark(&mut marks, parent);
                }
            }
        }
        ids.reverse();
        Self { ids, positions: Vec::new() }
    }

    /// Makes `position` take constant time, where that costs little memory.
    pub fn indexed(mut self) -> Self {
        if let [first, .., last] = self.ids[..]
            && ((last - first) as usize) < 8 * self.ids.len()
        {
            self.positions = vec![u32::MAX; (last - first) as usize + 1];
            for (position, id) in self.ids.iter().enumerate() {
                self.positions[(id - first) as usize] = position as u32;
            }
        }
        self
    }

    #[inline]
    pub fn position(&self, id: Id) -> Option<usize> {
        if self.positions.is_empty() {
            return self.ids.binary_search(&id).ok();
        }
        let position = *self.positions.get(id.checked_sub(self.ids[0])? as usize)?;
        (position != u32::MAX).then_some(position as usize)
    }
}
