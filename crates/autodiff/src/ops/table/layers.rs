//! The rows of what networks are made of.

use super::plain::*;
use super::{Row, Shapes, row};
use crate::{Attention, Conv, CrossEntropy, Pool, Tensor};

const LINES: &[Shapes] = &[&[&[3, 4]], &[&[0, 4]]];
const IMAGES: &[Shapes] = &[&[&[2, 1, 5, 4]], &[&[0, 1, 5, 4]]];
const TARGETS: &[Shapes] = &[&[&[3, 4], &[3, 4]]];
const LABELS: [usize; 3] = [3, 0, 1];

const SIGNAL: Conv<1> = Conv { stride: [2], padding: [1], dilation: [2], ..Conv::new() };
const IMAGE: Conv<2> = Conv { stride: [2, 1], padding: [1, 0], groups: 2, ..Conv::new() };

/// Adds up every product of a convolution or of its transpose, into zeros of `shape`.
fn convolve<const N: usize>(
    x: &Array,
    w: &Array,
    conv: Conv<N>,
    shape: &[usize],
    transposed: bool,
) -> Array {
    let (image, features) = if transposed { (shape, x.shape()) } else { (x.shape(), shape) };
    let mut result = Tensor::zeros(shape);
    for feature in indices(features) {
        for tap in indices(&w.shape()[1..]) {
            let group = feature[1] / (features[1] / conv.groups);
            let place = |i: usize| {
                (feature[2 + i] * conv.stride[i] + tap[1 + i] * conv.dilation[i])
                    .wrapping_sub(conv.padding[i])
            };
            let pixel: Vec<usize> = [feature[0], group * w.shape()[1] + tap[0]]
                .into_iter()
                .chain((0..N).map(place))
                .collect();
            if pixel.iter().zip(image).all(|(i, len)| i < len) {
                let (from, to) = if transposed { (&feature, &pixel) } else { (&pixel, &feature) };
                let flat = to.iter().zip(shape).fold(0, |flat, (i, len)| flat * len + i);
                result.values_mut()[flat] += at(x, from) * at(w, &[&feature[1..2], &tap].concat());
            }
        }
    }
    result
}

/// Windows of 3, two apart, over a line with `fill` at both ends.
fn pooled(line: &[f64], fill: f64, f: fn(&[f64]) -> f64) -> Vec<f64> {
    [&[fill], line, &[fill]].concat().windows(3).step_by(2).map(f).collect()
}

fn pooled_image(x: &Array, fill: f64, f: fn(&[f64]) -> f64) -> Array {
    lines(&lines(x, 2, |line| pooled(line, fill, f)), 3, |line| pooled(line, fill, f))
}

fn attend(
    q: &Array,
    k: &Array,
    v: &Array,
    scale: f64,
    bias: impl Fn(usize, usize) -> f64,
) -> Array {
    build(&[q.shape()[0], q.shape()[1], v.shape()[2]], |o| {
        let score =
            |j| scale * sum(q.shape()[2], |d| at(q, &[o[0], o[1], d]) * at(k, &[o[0], j, d]));
        let (weight, keys) = (|j| (score(j) + bias(o[1], j)).exp(), k.shape()[1]);
        sum(keys, |j| weight(j) * at(v, &[o[0], j, o[2]]))
            / sum(keys, weight).max(f64::MIN_POSITIVE)
    })
}

fn log_softmax(x: &Array) -> Array {
    lines(x, 1, |line| each(line, |x| x - logsumexp(line)))
}

/// The cross-entropy of each row against `target(row, class)`.
fn entropies(x: &Array, target: impl Fn(usize, usize) -> f64) -> Array {
    let logs = log_softmax(x);
    build(&[3], |i| -sum(4, |class| target(i[0], class) * at(&logs, &[i[0], class])))
}

fn hot(row: usize, class: usize) -> f64 {
    f64::from(LABELS[row] == class)
}

fn logistic(x: f64, target: f64, positive_weight: f64) -> f64 {
    -positive_weight * target * sigmoid(x).ln() - (1.0 - target) * sigmoid(-x).ln()
}

fn huber(error: f64) -> f64 {
    if error.abs() < 1.5 { 0.5 * error * error } else { 1.5 * (error.abs() - 0.75) }
}

#[rustfmt::skip]
pub(super) fn rows() -> Vec<Row> {
    vec![
        row!(LINES, |x| x.softmax(1),
            log_softmax(x).map(f64::exp)).refusing(&[&[3]], "softmax: the shape [3] has no axis 1"),
        row!(LINES, |x| x.log_softmax(-1), log_softmax(x)),
        row!(LINES, |x| x.layer_norm(-1, 0.1),
            lines(x, 1, |line| each(line, |x| (x - mean(line)) / (variance(line, 0.0) + 0.1).sqrt()))),
        row!(LINES, |x| x.rms_norm(-1, 0.1),
            lines(x, 1, |line| each(line, |x| x / (norm(line, 2.0).powi(2) / 4.0 + 0.1).sqrt()))),
        row!(LINES, |x| x.normalize(-1, 2.0),
            lines(x, 1, |line| each(line, |x| x / norm(line, 2.0).max(2.0)))),

        row!(&[&[&[2, 2, 7], &[3, 2, 2]], &[&[0, 2, 7], &[3, 2, 2]]], |x, w| x.conv1d(w, SIGNAL),
            convolve(x, w, SIGNAL, &[x.shape()[0], 3, 4], false))
            .refusing(&[&[1, 2, 2], &[3, 2, 3]], "conv1d: a window of [3] with dilation [2] does not fit the shape [1, 2, 2] with padding [1]"),
        row!(&[&[&[1, 4, 3, 3], &[2, 2, 2, 2]]], |x, w| x.conv2d(w, IMAGE),
            convolve(x, w, IMAGE, &[1, 2, 2, 2], false))
            .refusing(&[&[1, 3, 3, 3], &[2, 2, 2, 2]], "conv2d: an input of shape [1, 3, 3, 3] does not fit a weight of shape [2, 2, 2, 2] with groups = 2"),
        row!(&[&[&[1, 1, 3, 2, 3], &[2, 1, 2, 1, 2]]], |x, w| x.conv3d(w, Conv::new()),
            convolve(x, w, Conv::<3>::new(), &[1, 2, 2, 2, 2], false)),
        row!(&[&[&[2, 3, 4], &[3, 2, 2]]], |x, w| x.conv_transpose1d(w, SIGNAL.output_padding(1)),
            convolve(x, w, SIGNAL, &[2, 2, 8], true)),
        row!(&[&[&[1, 4, 2, 2], &[4, 2, 3, 2]]], |x, w| x.conv_transpose2d(w, IMAGE),
            convolve(x, w, IMAGE, &[1, 4, 3, 3], true))
            .refusing(&[&[1, 2, 1, 1], &[2, 1, 2, 2]], "conv_transpose2d: the shapes [1, 2, 1, 1] and [2, 1, 2, 2] leave no output with padding [1, 0]"),
        row!(&[&[&[1, 2, 1, 2, 2], &[2, 1, 2, 1, 2]]], |x, w| x.conv_transpose3d(w, Conv::new()),
            convolve(x, w, Conv::<3>::new(), &[1, 1, 2, 2, 3], true)),
        row!(&[&[&[2, 3, 3], &[3]]], |x, b| x.add_channel_bias(b),
            zip(x, &shaped(b, &[3, 1]), |x, b| x + b))
            .refusing(&[&[2, 3, 4], &[4]], "add_channel_bias: a bias of shape [4] does not fit axis 1 of [2, 3, 4]"),
        row!(IMAGES, |x| x.max_pool2d(Pool::new(3).stride(2).padding(1)),
            pooled_image(x, f64::NEG_INFINITY, largest))
            .refusing(&[&[4]], "max_pool2d: the shape [4] has fewer than 2 axes"),
        row!(IMAGES, |x| x.avg_pool2d(Pool::new(3).stride(2).padding(1)),
            pooled_image(x, 0.0, mean)),
        row!(LINES, |x| x.max_pool1d(Pool::new(2).stride(1).dilation(2)),
            lines(x, 1, |l| vec![l[0].max(l[2]), l[1].max(l[3])])),
        row!(LINES, |x| x.avg_pool1d(2), lines(x, 1, |line| line.chunks(2).map(mean).collect())),
        row!(&[&[&[2, 2, 3]]], |x| x.max_pool3d([2, 2, 3]) + x.avg_pool3d([2, 2, 3]),
            shaped(&whole(x, |x| largest(x) + mean(x)), &[1, 1, 1])),

        row!(&[&[&[2, 2, 4], &[2, 3, 4], &[2, 3, 2]], &[&[1, 2, 4], &[1, 0, 4], &[1, 0, 2]]],
            |q, k, v| q.attention(k, v, Attention::new().causal(true)),
            attend(q, k, v, 0.5, |i, j| f64::from(j <= i).ln()))
            .refusing(&[&[2, 4], &[3, 4], &[2, 4]], "attention: queries [2, 4], keys [3, 4] and values [2, 4] do not fit"),
        row!(&[&[&[2, 2, 2], &[1, 3, 2], &[1, 3, 2], &[2, 3]]],
            |q, k, v, b| q.attention(k, v, Attention::new().scale(0.3).bias(b).mask(b.gt(0.0))),
            attend(q, k, v, 0.3, |i, j| at(b, &[i, j]) + f64::from(at(b, &[i, j]) > 0.0).ln()))
            .refusing(&[&[2, 4], &[3, 4], &[3, 4], &[3, 2]], "attention: a mask of shape [3, 2] does not stretch to the scores, [2, 3]"),

        row!(TARGETS, |x, t| x.mse(t), whole(&zip(x, t, |x, t| (x - t).powi(2)), mean))
            .refusing(&[&[3, 1], &[3]], "mse: the prediction has shape [3, 1] but the target has shape [3]"),
        row!(TARGETS, |x, t| x.l1_loss(t), whole(&zip(x, t, |x, t| (x - t).abs()), mean)),
        row!(TARGETS, |x, t| x.huber_loss(t, 1.5), whole(&zip(x, t, |x, t| huber(x - t)), mean)),
        row!(TARGETS, |x, t| x.squared_error_cost(t),
            whole(&zip(x, t, |x, t| (x - t).powi(2) / 6.0), total)),
        row!(TARGETS, |x, t| x.bce_with_logits_each(t), zip(x, t, |x, t| logistic(x, t, 1.0))),
        row!(TARGETS, |x, t| x.logistic_cost(t),
            whole(&zip(x, t, |x, t| logistic(x, t, 1.0) / 3.0), total)),
        row!(TARGETS, |x, t| x.weighted_bce_with_logits_each(t, 3.0),
            zip(x, t, |x, t| logistic(x, t, 3.0))),
        row!(&[&[&[3, 4]]], |x| x.cross_entropy(&LABELS), whole(&entropies(x, hot), mean))
            .refusing(&[&[2, 4]], "cross_entropy: logits of shape [2, 4] do not fit 3 labels"),
        row!(&[&[&[3, 4]]], |x| x.cross_entropy_each(&LABELS, CrossEntropy::new().ignore(0)),
            entropies(x, |i, c| hot(i, c) * f64::from(i != 1)))
            .refusing(&[&[3, 3]], "cross_entropy: index 3 is not below the bound 3"),
        row!(&[&[&[3, 4], &[4]]],
            |x, w| x.cross_entropy_with(&LABELS, CrossEntropy::new().weights(w).ignore(0).smoothing(0.2)),
            whole(&entropies(x, |i, c| at(w, &[c]) * (0.8 * hot(i, c) + 0.05) * f64::from(i != 1)), |each| total(each) / (at(w, &[3]) + at(w, &[1]))))
            .within(0.3, 3.0)
            .refusing(&[&[3, 4], &[3]], "cross_entropy: weights of shape [3] do not fit logits of shape [3, 4]"),
        row!(&[&[&[3, 4]]], |x| x.cross_entropy(x.tape().indices(&LABELS, [3]) + 0.0),
            whole(&entropies(x, hot), mean)),
        row!(&[&[&[3, 4]]],
            |x| x.cross_entropy_each(x.tape().indices(&LABELS, [3]), CrossEntropy::new().ignore(0)),
            entropies(x, |i, c| hot(i, c) * f64::from(i != 1))),
        row!(TARGETS, |x, t| x.soft_cross_entropy(t),
            whole(&entropies(x, |i, c| at(t, &[i, c])), mean)),
        row!(TARGETS, |x, t| x.soft_cross_entropy_each(t, CrossEntropy::new().smoothing(0.2)),
            entropies(x, |i, c| 0.8 * at(t, &[i, c]) + 0.05)),
    ]
}
