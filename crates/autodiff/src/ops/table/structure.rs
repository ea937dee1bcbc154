//! The rows of reductions, views, indexing and products.

use super::plain::*;
use super::{Row, Shapes, row};
use crate::{Order, Var};

const FULL: &[Shapes] = &[&[&[2, 5, 3]]];
/// Axis 1 is never empty.
const BLOCKS: &[Shapes] = &[&[&[2, 5, 3]], &[&[0, 5, 3]]];
const ANY_BLOCKS: &[Shapes] =
    &[&[&[2, 5, 3]], &[&[2, 7, 1]], &[&[0, 5, 3]], &[&[2, 0, 3]], &[&[1, 1, 1]]];
const PICKS: [usize; 6] = [4, 0, 0, 2, 1, 4];

fn ascending(line: &[f64]) -> Vec<f64> {
    let mut sorted = line.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
}

fn descending(line: &[f64]) -> Vec<f64> {
    ascending(line).into_iter().rev().collect()
}

fn position(line: &[f64], value: f64) -> f64 {
    line.iter().position(|&x| x == value).expect("an element") as f64
}

fn running(line: &[f64], f: fn(&[f64]) -> f64) -> Vec<f64> {
    (1..=line.len()).map(|len| f(&line[..len])).collect()
}

fn product(line: &[f64]) -> f64 {
    line.iter().product()
}

fn matmul(a: &Array, b: &Array) -> Array {
    let ([left @ .., m, k], [right @ .., _, n]) = (a.shape(), b.shape()) else { unreachable!() };
    let batch = zip(&Array::zeros(left), &Array::zeros(right), f64::max);
    build(&[batch.shape(), &[*m, *n]].concat(), |index| {
        let [batch @ .., i, j] = index else { unreachable!() };
        sum(*k, |l| at(a, &[batch, &[*i, l]].concat()) * at(b, &[batch, &[l, *j]].concat()))
    })
}

#[rustfmt::skip]
pub(super) fn rows() -> Vec<Row> {
    vec![
        row!(ANY_BLOCKS, |x| x.sum(), whole(x, total)),
        row!(ANY_BLOCKS, |x| x.sum_over(1),
            over(x, 1, total)).refusing(&[&[3]], "sum_over: the shape [3] has no axis 1"),
        row!(ANY_BLOCKS, |x| x.sum_keep([0, -1]), keep(&keep(x, 0, total), 2, total))
            .refusing(&[&[3]], "sum_keep: axis 0 of [3] is named twice"),
        row!(BLOCKS, |x| x.mean_over(1), over(x, 1, mean)),
        row!(FULL, |x| x.prod(), whole(x, product)),
        row!(ANY_BLOCKS, |x| x.prod_over(1), over(x, 1, product)),
        row!(BLOCKS, |x| (x * x.gt(-1.0)).prod_keep(1),
            keep(&x.map(|x| if x > -1.0 { x } else { 0.0 }), 1, product)),
        row!(BLOCKS, |x| x.max_over(1),
            over(x, 1, largest)).refusing(&[&[2, 0]], "max: an empty axis of [2, 0] has no max"),
        row!(BLOCKS, |x| x.min_keep(1), keep(x, 1, |line| ascending(line)[0])),
        row!(FULL, |x| x.var(), whole(x, |line| variance(line, 1.0))),
        row!(BLOCKS, |x| x.var_keep(1, 0.0), keep(x, 1, |line| variance(line, 0.0))),
        row!(BLOCKS, |x| x.std_over(1, 1.0), over(x, 1, |line| variance(line, 1.0).sqrt())),
        row!(FULL, |x| x.norm(), whole(x, |line| norm(line, 2.0))),
        row!(BLOCKS, |x| x.norm_over(1, 1.0), over(x, 1, |line| norm(line, 1.0))),
        row!(BLOCKS, |x| x.norm_keep(1, 3.0), keep(x, 1, |line| norm(line, 3.0))),
        row!(BLOCKS, |x| x.norm_over(1, f64::INFINITY), over(&x.map(f64::abs), 1, largest)),
        row!(BLOCKS, |x| x.logsumexp_over(1), over(x, 1, logsumexp)),
        row!(FULL, |x| x.logsumexp_keep([0, 2]), keep(&keep(x, 0, logsumexp), 2, logsumexp)),
        row!(ANY_BLOCKS, |x| x.cumsum(1), lines(x, 1, |line| running(line, total))),
        row!(ANY_BLOCKS, |x| x.cumprod(1), lines(x, 1, |line| running(line, product))),
        row!(BLOCKS, |x| (x * x.gt(-1.0)).cumprod(-1),
            lines(&x.map(|x| if x > -1.0 { x } else { 0.0 }), 2, |line| running(line, product))),
        row!(FULL, |x| x.cumprod(1).square().sum().grad(x), build(x.shape(), |i| {
            let running = lines(x, 1, |line| running(line, product));
            sum(5 - i[1], |later| 2.0 * at(&running, &[i[0], i[1] + later, i[2]]).powi(2) / at(x, i))
        })).within(0.5, 1.5),

        row!(BLOCKS, |x| x.argmax(1), over(x, 1, |line| position(line, largest(line))))
            .refusing(&[&[2, 0]], "argmax: axis 1 of [2, 0] has fewer than 1 elements"),
        row!(BLOCKS, |x| x.argmin(-1), over(x, 2, |line| position(line, ascending(line)[0]))),
        row!(ANY_BLOCKS, |x| x.sort(1, Order::Ascending), lines(x, 1, ascending)),
        row!(BLOCKS, |x| x.argsort(1, Order::Descending),
            lines(x, 1, |line| each(&descending(line), |x| position(line, x)))),
        row!(BLOCKS, |x| x.topk(1, 2).0, lines(x, 1, |line| descending(line)[..2].to_vec()))
            .refusing(&[&[2, 1]], "topk: axis 1 of [2, 1] has fewer than 2 elements"),

        row!(FULL, |x| x.reshape([6, 5]),
            shaped(x, &[6, 5])).refusing(&[&[7]], "reshape: the shapes [7] and [6, 5] differ in size"),
        row!(ANY_BLOCKS, |x| x.flatten(), shaped(x, &[x.len()])),
        row!(BLOCKS, |x| x.flatten_from(1), shaped(x, &[x.shape()[0], 15])),
        row!(&[&[&[2, 1, 3]]], |x| x.squeeze(1).unsqueeze(-1), shaped(x, &[2, 3, 1]))
            .refusing(&[&[2, 2]], "squeeze: axis 1 of [2, 2] does not have length 1"),
        row!(FULL, |x| x.permute([2, 0, 1]), build(&[3, 2, 5], |i| at(x, &[i[1], i[2], i[0]]))),
        row!(FULL, |x| x.t(), build(&[2, 3, 5], |i| at(x, &[i[0], i[2], i[1]]))),
        row!(&[&[&[3, 1]], &[&[]]], |x| x.broadcast_to([2, 3, 4]), build(&[2, 3, 4], |i| at(x, i)))
            .refusing(&[&[2]], "broadcast_to: [2] does not stretch to [2, 3, 4]"),
        row!(&[&[&[2, 3]]], |x| x.repeat([2, 1, 2]),
            build(&[2, 2, 6], |i| at(x, &[i[1], i[2] % 3]))),
        row!(BLOCKS, |x| x.narrow(1, 1, 3), lines(x, 1, |line| line[1..4].to_vec()))
            .refusing(&[&[2, 3]], "narrow: 1..4 is outside axis 1 of [2, 3]"),
        row!(BLOCKS, |x| x.slice(1, ..-2), lines(x, 1, |line| line[..3].to_vec()))
            .refusing(&[&[2, 1]], "slice: ..-2 is outside axis 1 of [2, 1]"),
        row!(BLOCKS, |x| x.slice_by(1, 1..=4, 2), lines(x, 1, |line| vec![line[1], line[3]])),
        row!(BLOCKS, |x| x.at(1, -2),
            over(x, 1, |line| line[3])).refusing(&[&[2, 1]], "at: index -2 is outside axis 1 of [2, 1]"),
        row!(BLOCKS, |x| x.split(1, [2, 0, 3])[2], lines(x, 1, |line| line[2..].to_vec()))
            .refusing(&[&[2, 4]], "split: the lengths [2, 0, 3] do not add up to axis 1 of [2, 4]"),
        row!(BLOCKS, |x| { let [a, _, c] = x.chunk(-1); a * c },
            keep(x, 2, |line| line[0] * line[2]))
            .refusing(&[&[4]], "chunk: axis 0 of [4] does not divide into 3 equal pieces"),
        row!(FULL, |x| x.diagonal(1, 2), build(&[2, 3], |i| at(x, &[i[0], i[1], i[1]]))),
        row!(ANY_BLOCKS, |x| x.flip(1), lines(x, 1, |line| line.iter().rev().copied().collect())),
        row!(ANY_BLOCKS, |x| x.flip(-1), lines(x, 2, |line| line.iter().rev().copied().collect())),
        row!(BLOCKS, |x| x.roll(1, -3), lines(x, 1, |line| [&line[3..], &line[..3]].concat())),
        row!(ANY_BLOCKS, |x| x.pad([(1, 2), (0, 0)]),
            lines(x, 1, |line| [&[0.0], line, &[0.0; 2]].concat()))
            .refusing(&[&[3]], "pad: the shape [3] has fewer than 2 axes"),
        row!(&[&[&[2, 3], &[]]], |x, fill| x.pad_with([(0, 1)], fill),
            lines(x, 1, |line| [line, &[fill.item()]].concat())),
        row!(&[&[&[2, 3], &[2, 1]], &[&[2, 3], &[2, 0]]], |a, b| Var::concat(&[a, b], 1),
            build(&[2, 3 + b.shape()[1]], |i| if i[1] < 3 { at(a, i) } else { at(b, &[i[0], i[1] - 3]) }))
            .refusing(&[&[2, 3], &[3, 3]], "concat: the shapes [2, 3] and [3, 3] differ outside axis 1"),
        row!(&[&[&[3], &[3]], &[&[0], &[0]]], |a, b| Var::stack(&[a, b, a], -1),
            build(&[a.len(), 3], |i| at([a, b, a][i[1]], &i[..1])))
            .refusing(&[&[2], &[3]], "stack: the shapes [2] and [3] differ"),

        row!(BLOCKS, |x| x.index_select(1, &PICKS),
            lines(x, 1, |line| PICKS.map(|i| line[i]).to_vec()))
            .refusing(&[&[2, 4]], "index_select: index 4 is not below the bound 4"),
        row!(&[&[&[5, 2]]], |x| x.embedding(x.tape().indices(&PICKS, [2, 3])),
            build(&[2, 3, 2], |i| at(x, &[PICKS[3 * i[0] + i[1]], i[2]])))
            .refusing(&[&[3, 2]], "embedding: index 4 is not a whole number below the bound 3"),
        row!(&[&[&[2, 5]]], |x| x.gather(1, x.tape().indices(&PICKS, [2, 3])),
            build(&[2, 3], |i| at(x, &[i[0], PICKS[3 * i[0] + i[1]]])))
            .refusing(&[&[3, 5]], "gather: the index shape [2, 3] does not fit [3, 5]"),
        row!(&[&[&[2, 5], &[2, 3]]], |x, v| x.scatter_add(1, x.tape().indices(&PICKS, [2, 3]), v),
            build(&[2, 5], |i| at(x, i) + sum(3, |j| at(v, &[i[0], j]) * f64::from(PICKS[3 * i[0] + j] == i[1]))))
            .refusing(&[&[2, 5], &[3]], "scatter_add: indices [2, 3] and values [3] do not fit axis 1 of [2, 5]"),
        row!(&[&[&[5, 2], &[6, 2]]], |x, v| x.index_add(0, &PICKS, v),
            build(&[5, 2], |i| at(x, i) + sum(6, |j| at(v, &[j, i[1]]) * f64::from(PICKS[j] == i[0]))))
            .refusing(&[&[5, 2], &[5, 2]], "index_add: indices [6] and values [5, 2] do not fit axis 0 of [5, 2]"),
        row!(&[&[&[2, 5, 3], &[2, 6, 3]], &[&[1, 5, 0], &[1, 6, 0]]],
            |x, v| x.index_max(1, &PICKS, v),
            build(x.shape(), |i| (0..6).filter(|&j| PICKS[j] == i[1]).map(|j| at(v, &[i[0], j, i[2]])).fold(at(x, i), f64::max)))
            .refusing(&[&[2, 5], &[2, 5]], "index_max: indices [6] and values [2, 5] do not fit axis 1 of [2, 5]"),
        row!(&[&[&[5]]], |x| x * x.tape().one_hot(&PICKS, 5),
            build(&[6, 5], |i| at(x, i) * f64::from(PICKS[i[0]] == i[1]))),

        row!(&[&[&[3, 4], &[4, 2]], &[&[2, 1, 2, 3], &[3, 3, 2]], &[&[2, 0], &[0, 3]]],
            |a, b| a.matmul(b), matmul(a, b))
            .refusing(&[&[2, 0], &[5, 3]], "matmul: the shapes [2, 0] and [5, 3] do not fit"),
        row!(&[&[&[2, 3, 4], &[2, 4]]], |x, w| x.linear(w),
            matmul(x, &build(&[4, 2], |i| at(w, &[i[1], i[0]]))))
            .refusing(&[&[3, 4], &[4, 2]], "linear: the shapes [3, 4] and [4, 2] do not fit"),
        row!(&[&[&[2, 3], &[3, 4], &[4, 1]], &[&[2, 0], &[0, 4], &[4, 2]]],
            |a, b, c| Var::einsum("ij,jk,kl", &[a, b, c]), matmul(&matmul(a, b), c))
            .refusing(&[&[2, 3], &[4, 4], &[4, 1]], "einsum: in \"ij,jk,kl\" on the shapes [[2, 3], [4, 4], [4, 1]], two axes with one name differ in length"),
        row!(&[&[&[2, 3, 3], &[3, 4]], &[&[2, 3, 3], &[1, 4]]],
            |a, b| Var::einsum("...ii,ik->k...", &[a, b]),
            build(&[4, 2], |o| sum(3, |i| at(a, &[o[1], i, i]) * at(b, &[i, o[0]])))),
        row!(&[&[&[3, 3], &[2]]], |a, b| Var::einsum("ii,j->", &[a, b]),
            whole(b, |b| total(b) * sum(3, |i| at(a, &[i, i])))),
    ]
}
