//! Working memory that each thread keeps, so that kernels allocate only while warming up.

use std::cell::RefCell;

/// A cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "read through pointers")] [u8; 64]);

thread_local! {
    static SPARE: RefCell<Vec<Vec<Line>>> = const { RefCell::new(Vec::new()) };
}

/// Calls `work` with aligned room for `len` floats, which hold whatever was last left there.
#[inline]
pub(super) fn with_scratch<T, R>(len: usize, work: impl FnOnce(*mut T) -> R) -> R {
    let mut lines = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
    let needed = len.div_ceil(size_of::<Line>() / size_of::<T>());
    if lines.len() < needed {
        lines = vec![Line([0; 64]); needed];
    }
    let result = work(lines.as_mut_ptr().cast());
    SPARE.with_borrow_mut(|spare| spare.push(lines));
    result
}
