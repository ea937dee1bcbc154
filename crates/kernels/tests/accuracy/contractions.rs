//! Contractions of operands with any strides, against plain loops.

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, RngExt};
use tapegrad_kernels::math::Unary;
use tapegrad_kernels::threads::with_threads;
use tapegrad_kernels::{Epilogue, Float, Kind};

use crate::{execute, rng};

/// What an epilogue makes of a sum and a saved value.
type Finish = fn(f64, f64) -> f64;

/// Those that tiles apply themselves, and one that they do not.
const EPILOGUES: [(Epilogue, Finish); 6] = [
    (Epilogue::None, |sum, _| sum),
    (Epilogue::Unary(Unary::Relu), |sum, _| sum.max(0.0)),
    (Epilogue::Chain(Unary::Relu), |sum, y| if y > 0.0 { sum } else { 0.0 }),
    (Epilogue::Chain(Unary::Tanh), |sum, y| sum * (1.0 - y * y)),
    (Epilogue::Chain(Unary::Sigmoid), |sum, y| sum * y * (1.0 - y)),
    (Epilogue::Unary(Unary::Negate), |sum, _| -sum),
];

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
    compare::<T>(&extents, &lacking, rng);
}

fn compare<T: Float>(extents: &[usize], lacking: &[usize], rng: &mut impl Rng) {
    let [out, a, b] =
        [0, 1, 2].map(|operand| layout(extents, |axis| lacking[axis] != operand, rng));
    // An addend and a saved value lie like the result, or anyhow, or are constant along some loops.
    let [added, saved] = [0.4, 0.8].map(|alike| {
        let has: Vec<_> = lacking.iter().map(|&it| it != 0 && rng.random_bool(0.7)).collect();
        if rng.random_bool(alike) { out.clone() } else { layout(extents, |axis| has[axis], rng) }
    });
    // Small whole numbers add up exactly in any order.
    let [left, right, addends, values, mut ours] = [a.1, b.1, added.1, saved.1, out.1]
        .map(|len| Vec::from_iter((0..len).map(|_| T::of(rng.random_range(-4..=4).into()))));

    let mut offsets = vec![[0; 5]];
    for (axis, &len) in extents.iter().enumerate() {
        let steps = [&out, &a, &b, &added, &saved].map(|operand| operand.0[axis]);
        let along =
            |at: [usize; 5]| (0..len).map(move |k| std::array::from_fn(|i| at[i] + k * steps[i]));
        offsets = offsets.into_iter().flat_map(along).collect();
    }
    let (addend, (epilogue, finish)) = (rng.random(), *EPILOGUES.choose(rng).expect("epilogues"));
    let (mut sums, mut expected) = (vec![T::zero(); out.1], ours.clone());
    offsets.iter().for_each(|&[to, i, j, ..]| sums[to] += left[i] * right[j]);
    for &[to, _, _, i, j] in &offsets {
        let sum = sums[to] + if addend { addends[i] } else { T::zero() };
        expected[to] = T::of(finish(sum.as_f64(), values[j].as_f64()));
    }

    let sources = [(&a.0, &left), (&b.0, &right), (&added.0, &addends), (&saved.0, &values)];
    let used = [true, true, addend, matches!(epilogue, Epilogue::Chain(_))];
    let sources = sources.into_iter().zip(used).filter(|&(_, used)| used);
    let (mut strides, inputs): (Vec<&[usize]>, Vec<&[T]>) =
        sources.map(|((strides, numbers), _)| (&strides[..], &numbers[..])).unzip();
    strides.insert(0, &out.0);
    let kind = Kind::Contract { addend, epilogue, sparse: rng.random() };
    execute(kind, extents, &strides, &mut ours, &inputs);
    assert!(ours == expected, "{}: {kind:?}, extents {extents:?}, strides {strides:?}", T::NAME);
}

#[test]
fn strided_contractions_equal_plain_loops() {
    let mut rng = rng();
    for _ in 0..150 {
        check::<f32>(&mut rng);
        check::<f64>(&mut rng);
    }
}

/// Matrices that are narrow, a little over whole vectors wide, or too large for one chunk.
#[test]
fn matrix_products_of_awkward_sizes_equal_plain_loops() {
    let mut rng = rng();
    let shapes = [
        [3, 9, 1314],
        [15, 3, 301],
        [2, 40, 70],
        [96, 66, 120],
        [1300, 33, 20],
        [40, 130, 230],
        [349, 60, 9],
        [600, 30, 260],
    ];
    for extents in shapes {
        let layouts = (400_000 / extents.iter().product::<usize>()).clamp(1, 12);
        for lacking in [[0, 1, 2], [1, 0, 2], [1, 2, 0]].repeat(layouts) {
            compare::<f32>(&extents, &lacking, &mut rng);
            compare::<f64>(&extents, &lacking, &mut rng);
        }
    }
}

/// Threads cut a product by rows or by columns, and only one part of it has the last columns.
#[test]
fn ragged_products_have_the_same_bits_on_any_number_of_threads() {
    let mut rng = rng();
    for extents @ [m, k, n] in [[300, 200, 66], [60, 200, 531], [9, 349, 946]] {
        // Half zeros, for the sparse form.
        let [a, b] = [m * k, k * n]
            .map(|len| Vec::from_iter((0..len).map(|_| rng.random_range(-1.0..1.0_f32).max(0.0))));
        for (sparse, b_strides) in [(false, [0, n, 1]), (false, [0, 1, k]), (true, [0, n, 1])] {
            let kind =
                Kind::Contract { addend: false, epilogue: Epilogue::None, sparse: [sparse; 2] };
            let [one, many @ ..] = [1, 2, 5].map(|threads| {
                let (mut out, strides) =
                    (vec![0.0; m * n], [&[n, 0, 1][..], &[k, 1, 0], &b_strides]);
                with_threads(threads, || execute(kind, &extents, &strides, &mut out, &[&a, &b]));
                out
            });
            assert!(many.iter().all(|it| *it == one), "{extents:?}, {b_strides:?}, {kind:?}");
        }
    }
}
