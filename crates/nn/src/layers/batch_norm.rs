//! Batch normalisation.

use tapegrad_autodiff::{Float, Param, Tensor, Var};

use super::norm::{EPSILON, channel_shape};
use crate::{Layer, Module};

/// Normalises each channel of `[batch, channels, ..]`, then scales and shifts it.
///
/// In training it uses the batch's statistics and proposes new running ones, which a
/// [`Trainer`](crate::Trainer) commits if the step succeeds. In evaluation it uses the running ones.
#[derive(Clone, Debug, Module)]
pub struct BatchNorm<T: Float = f32> {
    /// The scale, of shape `[channels]`.
    pub weight: Param<T>,
    /// The shift.
    pub bias: Param<T>,
    /// A buffer: the moving average of the batches' means.
    pub running_mean: Param<T>,
    /// A buffer: the moving average of their variances, with `n - 1` as the divisor.
    pub running_var: Param<T>,
    /// A buffer that counts the batches, as a PyTorch `state_dict` does. Nothing depends on it.
    pub num_batches_tracked: Param<T>,
    /// The share of each batch in the running statistics.
    pub momentum: f64,
    /// Added to the variance.
    pub epsilon: f64,
}

impl<T: Float> BatchNorm<T> {
    /// A norm with a momentum of 0.1 and an epsilon of 1e-5.
    #[track_caller]
    pub fn new(channels: usize) -> Self {
        Self {
            weight: Param::new(Tensor::ones([channels])),
            bias: Param::new(Tensor::zeros([channels])),
            running_mean: Param::buffer(Tensor::zeros([channels])),
            running_var: Param::buffer(Tensor::ones([channels])),
            num_batches_tracked: Param::buffer(Tensor::zeros([])),
            momentum: 0.1,
            epsilon: EPSILON,
        }
    }

    #[track_caller]
    fn blend(&self, running: &Param<T>, fresh: Var<'_, T>) {
        let tape = fresh.tape();
        let kept = tape.latest(running) * (1.0 - self.momentum);
        tape.assign(running, kept + fresh.detach() * self.momentum);
    }
}

impl<T: Float> Layer<T> for BatchNorm<T> {
    #[track_caller]
    fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        let (tape, shape) = (x.tape(), x.shape());
        let per_channel = channel_shape("BatchNorm", x, &self.weight);
        if !tape.is_training() {
            let scale = (tape.latest(&self.running_var) + self.epsilon).rsqrt() * &self.weight;
            let centred = x - tape.latest(&self.running_mean).reshape(&per_channel);
            return (centred * scale.reshape(&per_channel)).add_channel_bias(&self.bias);
        }
        let (mean, count) = batch_mean(x);
        assert!(
            count > 1.0,
            "BatchNorm: training needs two or more values of each channel, but the shape is {shape:?}"
        );
        // Centring by a fixed copy of the mean keeps the mean's gradient out of the large values,
        // which saves a sweep over the batch. `drift` is zero, and carries that gradient exactly.
        let (centred, drift) = (x - mean.detach().reshape(&per_channel), mean - mean.detach());
        let variance = batch_mean(centred.square()).0 - drift.square();

        self.blend(&self.running_mean, mean);
        self.blend(&self.running_var, variance * (count / (count - 1.0)));
        tape.assign(&self.num_batches_tracked, tape.latest(&self.num_batches_tracked) + 1.0);

        let scale = (variance + self.epsilon).rsqrt() * &self.weight;
        let shift = tape.param(&self.bias) - drift * scale;
        (centred * scale.reshape(&per_channel)).add_channel_bias(shift)
    }
}

/// The mean of each channel over the batch on all ranks, and how many values are in each mean. Rows
/// meet nowhere else in this layer.
#[track_caller]
fn batch_mean<T: Float>(x: Var<'_, T>) -> (Var<'_, T>, f64) {
    let others = Vec::from_iter((0..x.rank()).filter(|&axis| axis != 1));
    let count = others.iter().map(|&axis| x.shape()[axis]).product::<usize>() as f64;
    (x.mean_over(others.as_slice()).mean_over_shards(), count * x.tape().shard_factor())
}
