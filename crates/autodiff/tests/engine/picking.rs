//! Indexing, pooling and ranking against plain loops, at sizes that take the kernels' long routes.

use rand::RngExt;
use tapegrad_autodiff::{Order, Runner, Tape, Tensor, Var, seeded};

use crate::support::{assert_close, evaluated, random};

fn positions(len: usize, bound: usize, seed: u64) -> Vec<usize> {
    let rng = &mut seeded(seed);
    (0..len).map(|_| rng.random_range(0..bound)).collect()
}

#[test]
fn messages_pass_along_edges() {
    for [nodes, edges, width] in [[50, 3000, 1], [300, 5000, 3], [900, 7000, 70]] {
        let (from, to) = (positions(edges, nodes, 0), positions(edges, nodes, 1));
        let (x, weights) = (random(&[nodes, width], 2), random(&[edges, 1], 3));
        let mut expected = x.to_vec();
        for (edge, feature) in (0..edges).flat_map(|edge| (0..width).map(move |it| (edge, it))) {
            expected[to[edge] * width + feature] += x[[from[edge], feature]] * weights[[edge, 0]];
        }
        let passed = evaluated(|tape| {
            let x = tape.input(&x);
            x.index_add(0, &to, x.index_select(0, &from) * &weights)
        });
        assert_close(&passed, &Tensor::from_vec(expected, [nodes, width]));
    }
}

#[test]
fn long_rows_are_gathered_and_scattered() {
    let [rows, cols] = [60, 1100];
    let (x, picks) = (random(&[rows, cols], 0), positions(rows * cols, cols, 1));
    let place = |i: usize| i / cols * cols + picks[i];
    let gathered = evaluated(|tape| tape.input(&x).gather(1, tape.indices(&picks, [rows, cols])));
    assert_eq!(gathered, Tensor::from_fn([rows, cols], |i| x.values()[place(i)]));

    let mut expected = x.to_vec();
    x.values().iter().enumerate().for_each(|(i, value)| expected[place(i)] += value);
    let scattered =
        evaluated(|tape| tape.input(&x).scatter_add(1, tape.indices(&picks, [rows, cols]), &x));
    assert_close(&scattered, &Tensor::from_vec(expected, [rows, cols]));
}

#[test]
fn pooling_takes_every_window() {
    for [height, width] in [[4, 9], [6, 32], [3, 75]] {
        let upright = random(&[5, height, width], 0);
        for x in [upright, random(&[5, width, height], 1).transpose(1, 2)] {
            let shape = [5, height / 2, width / 2];
            let largest = Tensor::from_fn(shape, |i| {
                let [image, row, col] =
                    [i / shape[2] / shape[1], i / shape[2] % shape[1], i % shape[2]];
                (0..4)
                    .map(|j| x[[image, 2 * row + j / 2, 2 * col + j % 2]])
                    .fold(f64::MIN, f64::max)
            });
            assert_eq!(evaluated(|tape| tape.input(&x).max_pool2d(2)), largest);
        }
    }
}

#[test]
fn long_lines_rank_as_a_stable_sort_does() {
    let mut tied = random(&[500], 0).map(|x| (4.0 * x).round());
    let rising = Tensor::linspace(0.0, 1.0, 500);
    let clean = tied.clone();
    tied.values_mut()[321] = f64::NAN;
    for line in [clean, tied, rising] {
        let key = |i: &usize| if line[[*i]].is_nan() { f64::MAX } else { line[[*i]] };
        let mut order: Vec<usize> = (0..line.len()).collect();
        order.sort_by(|a, b| key(b).partial_cmp(&key(a)).expect("keys are numbers"));
        let order: Vec<f64> = order.into_iter().map(|i| i as f64).collect();

        let tape = Tape::new();
        let (x, columns) = (tape.input(&line), Var::stack(&[tape.input(&line); 2], 1));
        assert_eq!(x.argsort(0, Order::Descending).to_vec(), order);
        assert_eq!((x.argmax(0).item(), (-x).argmin(0).item()), (order[0], order[0]));
        for k in [1, 5, 40] {
            assert_eq!(x.topk(0, k).1.to_vec(), order[..k]);
            assert_eq!(columns.topk(0, k).1.at(1, 1).to_vec(), order[..k]);
        }
    }
}

#[test]
fn a_result_that_is_part_of_an_input_keeps_its_numbers() {
    let (mut x, mut runner) = (random(&[3, 5000], 0), Runner::new());
    for _ in 0..2 {
        let before = x.to_vec();
        let results = runner.run(|tape| {
            tape.output(tape.input(&x).at(0, 1));
            tape.output(-tape.input(&x).at(0, 2));
            tape.input(&x).sum()
        });
        x.values_mut().iter_mut().for_each(|value| *value += 1.0);
        assert_eq!(results.outputs()[0].to_vec(), before[5000..10_000]);
        assert_eq!(results.outputs()[1].map(|it| -it).to_vec(), before[10_000..]);
    }
}
