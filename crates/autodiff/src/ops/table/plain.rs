//! Plain loops over indices, in which the table's references are written.

use crate::Tensor;

pub(super) type Array = Tensor<f64>;

/// The element at `index`, with the tensor stretched by NumPy's rule.
pub(super) fn at(x: &Array, index: &[usize]) -> f64 {
    let own = x.shape().iter().zip(&index[index.len() - x.rank()..]);
    x.values()[own.fold(0, |flat, (&len, &i)| flat * len + if len == 1 { 0 } else { i })]
}

/// Every index of `shape`, row by row.
pub(super) fn indices(shape: &[usize]) -> Vec<Vec<usize>> {
    let longer = |index: Vec<usize>, len| (0..len).map(move |i| [&index[..], &[i]].concat());
    shape.iter().fold(vec![vec![]], |all, &len| {
        all.into_iter().flat_map(|index| longer(index, len)).collect()
    })
}

pub(super) fn build(shape: &[usize], element: impl Fn(&[usize]) -> f64) -> Array {
    Tensor::from_vec(indices(shape).iter().map(|index| element(index)).collect(), shape)
}

pub(super) fn sum(len: usize, term: impl Fn(usize) -> f64) -> f64 {
    (0..len).map(term).sum()
}

/// A function of two numbers on tensors that broadcast.
pub(super) fn zip(a: &Array, b: &Array, f: impl Fn(f64, f64) -> f64) -> Array {
    let len = |x: &Array, from_end| x.shape().iter().rev().nth(from_end).copied().unwrap_or(1);
    let both = |i| if len(a, i) == 1 { len(b, i) } else { len(a, i) };
    let shape: Vec<usize> = (0..a.rank().max(b.rank())).rev().map(both).collect();
    build(&shape, |index| f(at(a, index), at(b, index)))
}

/// Replaces each line along `axis` with the line that `f` makes of it.
pub(super) fn lines(x: &Array, axis: usize, f: impl Fn(&[f64]) -> Vec<f64>) -> Array {
    let (mut shape, len) = (x.shape().to_vec(), x.shape()[axis]);
    shape[axis] = f(&vec![0.0; len]).len();
    build(&shape, |index| {
        let element = |i| at(x, &[&index[..axis], &[i], &index[axis + 1..]].concat());
        f(&(0..len).map(element).collect::<Vec<_>>())[index[axis]]
    })
}

/// Replaces each line along `axis` with one number. The axis stays.
pub(super) fn keep(x: &Array, axis: usize, f: impl Fn(&[f64]) -> f64) -> Array {
    lines(x, axis, |line| vec![f(line)])
}

/// Replaces each line along `axis` with one number. The axis goes.
pub(super) fn over(x: &Array, axis: usize, f: impl Fn(&[f64]) -> f64) -> Array {
    shaped(&keep(x, axis, f), &[&x.shape()[..axis], &x.shape()[axis + 1..]].concat())
}

pub(super) fn whole(x: &Array, f: impl Fn(&[f64]) -> f64) -> Array {
    Tensor::scalar(f(&x.values()))
}

pub(super) fn shaped(x: &Array, shape: &[usize]) -> Array {
    Tensor::from_vec(x.to_vec(), shape)
}

pub(super) fn total(line: &[f64]) -> f64 {
    line.iter().sum()
}

pub(super) fn mean(line: &[f64]) -> f64 {
    total(line) / line.len() as f64
}

pub(super) fn largest(line: &[f64]) -> f64 {
    line.iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

pub(super) fn variance(line: &[f64], correction: f64) -> f64 {
    line.iter().map(|x| (x - mean(line)).powi(2)).sum::<f64>() / (line.len() as f64 - correction)
}

pub(super) fn norm(line: &[f64], p: f64) -> f64 {
    line.iter().map(|x| x.abs().powf(p)).sum::<f64>().powf(p.recip())
}

pub(super) fn logsumexp(line: &[f64]) -> f64 {
    line.iter().map(|x| x.exp()).sum::<f64>().ln()
}

pub(super) fn each(line: &[f64], f: impl Fn(f64) -> f64) -> Vec<f64> {
    line.iter().map(|&x| f(x)).collect()
}

pub(super) fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}
