//! Deals a contraction out to threads.

use super::scheme::Scheme;
use super::{C, Contract};
use crate::cpu::nest::{self, Pointers};
use crate::simd::Element;
use crate::threads;

impl<T: Element> Contract<T> {
    /// Shares the products among threads, cutting each up if there are few.
    #[inline(never)]
    pub(super) unsafe fn run_in_parts(&self, at: Pointers<T>) {
        let tasks = threads::tasks_for(self.scheme.cycles);
        if tasks == 1 {
            let Scheme { outer, m, n, .. } = &self.scheme;
            // SAFETY: the scheme visits the points of the caller's nest.
            let product = |at, scratch| unsafe {
                self.product(at, m.len, n.len, scratch);
                self.add_fringe(at, m.len);
            };
            return self.with_room(|scratch| nest::for_each(outer, at, |at| product(at, scratch)));
        }
        let Scheme { ref outer, m, n, k, panel, .. } = self.scheme;
        let products = nest::points(outer);
        let pieces =
            if products >= 4 * tasks || products.is_multiple_of(tasks) { 1 } else { tasks };
        // Cut the largest matrix as it lies in memory, which is how other instructions cut it too,
        // so that each part stays with one core.
        let by_rows = match (m.len * n.len, m.len * k.len, n.len * k.len) {
            (c, a, b) if c >= a.max(b) && m.len.min(n.len) >= 24 * pieces => {
                m.strides[C] > n.strides[C]
            }
            _ => m.len >= n.len,
        };
        let (cut, unit) = match by_rows {
            true => (m, if m.strides[C] == 1 { 16 } else { 2 }),
            false => (n, panel.clamp(16, 32)),
        };
        threads::for_each(tasks, &|task| {
            self.with_room(|scratch| {
                for job in threads::share(products * pieces, tasks, task) {
                    let part = threads::share(cut.len.div_ceil(unit), pieces, job % pieces);
                    let part = part.start * unit..cut.len.min(part.end * unit);
                    let (rows, cols) =
                        if by_rows { (part.len(), n.len) } else { (m.len, part.len()) };
                    let first = at.seek(outer, job / pieces);
                    let at = first.step(&cut, part.start);
                    if part.is_empty() {
                        continue;
                    }
                    // SAFETY: the parts are disjoint, and each result has a place of its own.
                    unsafe {
                        self.product(at, rows, cols, scratch);
                        if by_rows || part.end == n.len {
                            self.add_fringe(if by_rows { at } else { first }, rows);
                        }
                    }
                }
            });
        });
    }
}
