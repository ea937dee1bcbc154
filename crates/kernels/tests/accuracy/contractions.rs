//! Contractions of operands with any strides, against plain loops.

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, RngExt};
use tapegrad_kernels::{Epilogue, Float, Kind};

use crate::{execute, rng};

/// Strides over the loops that an operand `has`, in any order and with gaps, and its length.
fn layout(
    extents: &[usize],
    has: impl Fn(usize) -> bool,
    rng: &mut impl Rng,
) -> (Vec<usize>, usize) {
    let mut order: Vec<usize> = (0..extents.len()).filter(|&axis| has(axis)).collect();
    order.shuffle(rng);
    let (mut strides, mut len) = (vec![0; extents.len()], if rng.random_bool(0.2) { 2 } else { 1 });
    for axis in order {
        strides[axis] = len;
        len = len * extents[axis] + if rng.random_bool(0.3) { 3 } else { 0 };
    }
    (strides, len)
}

fn check<T: Float>(rng: &mut impl Rng) {
    // For each loop, the operand of `[out, a, b]` that lacks it, or 3 if all have it.
    let (mut lacking, mut extents) = (Vec::new(), Vec::new());
    for role in [0, 1, 2, rng.random_range(0..4), rng.random_range(0..4)] {
        let len = *[1, 2, 3, 5, 8, 13, 16, 17, 31, 50, 75, 130, 300].choose(rng).expect("lengths");
        if extents.iter().product::<usize>() * len <= 50_000 {
            lacking.push(role);
            extents.push(len);
        }
    }
    let [out, a, b] =
        [0, 1, 2].map(|operand| layout(&extents, |axis| lacking[axis] != operand, rng));
    // Small whole numbers add up exactly in any order.
    let mut fill =
        |len| -> Vec<T> { (0..len).map(|_| T::of(rng.random_range(-4..=4).into())).collect() };
    let (left, right, mut ours) = (fill(a.1), fill(b.1), fill(out.1));

    let mut offsets = vec![[0; 3]];
    for (axis, &len) in extents.iter().enumerate() {
        let (to, i, j) = (out.0[axis], a.0[axis], b.0[axis]);
        let along =
            |at: [usize; 3]| (0..len).map(move |k| [at[0] + k * to, at[1] + k * i, at[2] + k * j]);
        offsets = offsets.into_iter().flat_map(along).collect();
    }
    let mut expected = ours.clone();
    offsets.iter().for_each(|&[to, ..]| expected[to] = T::zero());
    offsets.iter().for_each(|&[to, i, j]| expected[to] += left[i] * right[j]);

    let kind = Kind::Contract { addend: false, epilogue: Epilogue::None, sparse: rng.random() };
    execute(kind, &extents, &[&out.0, &a.0, &b.0], &mut ours, &[&left, &right]);
    assert!(ours == expected, "{}: extents {extents:?}, strides {:?}", T::NAME, [out.0, a.0, b.0]);
}

#[test]
fn strided_contractions_equal_plain_loops() {
    let mut rng = rng();
    for _ in 0..150 {
        check::<f32>(&mut rng);
        check::<f64>(&mut rng);
    }
}
