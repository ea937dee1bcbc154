//! Plain loops over whole slices, which the compiler vectorises for each level.

use crate::simd::{Element, Routine, Vector};

struct Dot;

impl<T: Element> Routine<T> for Dot {
    type Args = (*const [T], *const [T], *mut f64);

    #[inline(always)]
    unsafe fn run<V: Vector<Element = T>>(&(a, b, result): &Self::Args) {
        const SUMS: usize = 32;
        // SAFETY: the caller vouches for the three pointers.
        let (a, b, result) = unsafe { (&*a, &*b, &mut *result) };
        let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<SUMS>(), b.as_chunks::<SUMS>());
        let mut sums = [0.0; SUMS];
        for (a, b) in a.iter().zip(b) {
            for i in 0..SUMS {
                sums[i] += a[i].as_f64() * b[i].as_f64();
            }
        }
        let rest = a_rest.iter().zip(b_rest).map(|(a, b)| a.as_f64() * b.as_f64());
        *result = sums.into_iter().chain(rest).sum();
    }
}

pub(super) fn dot<T: Element>(a: &[T], b: &[T]) -> f64 {
    assert_eq!(a.len(), b.len(), "a dot product needs equal lengths");
    let mut result = 0.0;
    // SAFETY: the pointers come from live references.
    unsafe { <Dot as Routine<T>>::entry()(&(a, b, &raw mut result)) };
    result
}

struct Positions;

impl<T: Element> Routine<T> for Positions {
    type Args = (*const [usize], *mut [T], *mut usize);

    #[inline(always)]
    unsafe fn run<V: Vector<Element = T>>(&(indices, numbers, largest): &Self::Args) {
        // SAFETY: the caller vouches for the three pointers.
        let (indices, numbers, largest) = unsafe { (&*indices, &mut *numbers, &mut *largest) };
        let mut most = 0;
        for (number, &index) in numbers.iter_mut().zip(indices) {
            (*number, most) = (T::of(index as i64 as f64), most.max(index));
        }
        *largest = most;
    }
}

pub(super) fn positions<T: Element>(indices: &[usize], numbers: &mut [T]) -> usize {
    let mut largest = 0;
    // SAFETY: the pointers come from live references.
    unsafe { <Positions as Routine<T>>::entry()(&(indices, numbers, &raw mut largest)) };
    largest
}
