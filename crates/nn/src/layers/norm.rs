//! The norms that treat each row of a batch by itself.

use tapegrad_autodiff::{Float, Param, Tensor, Var};

use crate::{Layer, Module};

/// PyTorch's guard against a variance of zero.
pub(super) const EPSILON: f64 = 1e-5;

/// Gives the last axis a mean of zero and a variance of one, then a learned scale and shift.
#[derive(Clone, Debug, Module)]
pub struct LayerNorm<T: Float = f32> {
    /// The scale, of the shape of the axes that are normalised.
    pub weight: Param<T>,
    /// The shift, of the same shape.
    pub bias: Option<Param<T>>,
    /// Added to the variance.
    pub epsilon: f64,
}

impl<T: Float> LayerNorm<T> {
    /// A norm over a last axis of this length, with an epsilon of 1e-5.
    #[track_caller]
    pub fn new(width: usize) -> Self {
        Self::over([width])
    }

    /// A norm over several last axes, of this shape.
    #[track_caller]
    pub fn over(shape: impl AsRef<[usize]>) -> Self {
        let (weight, bias) = (Param::new(Tensor::ones(&shape)), Param::new(Tensor::zeros(&shape)));
        Self { weight, bias: Some(bias), epsilon: EPSILON }
    }

    /// The same layer with no shift.
    pub fn without_bias(self) -> Self {
        Self { bias: None, ..self }
    }
}

impl<T: Float> Layer<T> for LayerNorm<T> {
    #[track_caller]
    fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        let axes = last_axes("LayerNorm", x, &self.weight);
        let scaled = x.layer_norm(axes.as_slice(), self.epsilon) * &self.weight;
        match &self.bias {
            Some(bias) => scaled + bias,
            None => scaled,
        }
    }
}

/// Gives the last axis a root mean square of one, then a learned scale.
#[derive(Clone, Debug, Module)]
pub struct RmsNorm<T: Float = f32> {
    /// The scale, of the shape of the axes that are normalised.
    pub weight: Param<T>,
    /// Added to the mean square.
    pub epsilon: f64,
}

impl<T: Float> RmsNorm<T> {
    /// A norm over a last axis of this length, with the machine epsilon of `T`.
    #[track_caller]
    pub fn new(width: usize) -> Self {
        Self { weight: Param::new(Tensor::ones([width])), epsilon: T::epsilon().as_f64() }
    }
}

impl<T: Float> Layer<T> for RmsNorm<T> {
    #[track_caller]
    fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        let axes = last_axes("RmsNorm", x, &self.weight);
        x.rms_norm(axes.as_slice(), self.epsilon) * &self.weight
    }
}

/// Normalises each group of channels of `[batch, channels, ..]`, then scales and shifts each
/// channel. With a group for each channel it is instance norm.
#[derive(Clone, Debug, Module)]
pub struct GroupNorm<T: Float = f32> {
    /// The scale, of shape `[channels]`.
    pub weight: Param<T>,
    /// The shift, of shape `[channels]`.
    pub bias: Param<T>,
    /// Added to the variance.
    pub epsilon: f64,
    groups: usize,
}

impl<T: Float> GroupNorm<T> {
    /// A norm with an epsilon of 1e-5.
    ///
    /// # Panics
    /// If the channels do not divide into the groups.
    #[track_caller]
    pub fn new(groups: usize, channels: usize) -> Self {
        assert!(
            groups > 0 && channels.is_multiple_of(groups),
            "GroupNorm: {channels} channels do not divide into {groups} groups"
        );
        let [weight, bias] = [Tensor::ones([channels]), Tensor::zeros([channels])].map(Param::new);
        Self { weight, bias, epsilon: EPSILON, groups }
    }
}

impl<T: Float> Layer<T> for GroupNorm<T> {
    #[track_caller]
    fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        let (shape, per_channel) = (x.shape(), channel_shape("GroupNorm", x, &self.weight));
        let grouped = [&[shape[0], self.groups, shape[1] / self.groups], &shape[2..]].concat();
        let within = Vec::from_iter(2..grouped.len());
        let normal = x.reshape(grouped).layer_norm(within.as_slice(), self.epsilon).reshape(shape);
        (normal * x.tape().param(&self.weight).reshape(per_channel)).add_channel_bias(&self.bias)
    }
}

/// The last axes of `x`, which must have the shape of `weight`.
#[track_caller]
fn last_axes<T: Float>(name: &str, x: Var<'_, T>, weight: &Param<T>) -> Vec<usize> {
    let (shape, own) = (x.shape(), weight.shape());
    assert!(shape.ends_with(own), "{name}: the shape {shape:?} does not end in {own:?}");
    (shape.len() - own.len()..shape.len()).collect()
}

/// The shape in which `weight`, with a number for each channel, lines up with axis 1 of `x`.
#[track_caller]
pub(super) fn channel_shape<T: Float>(name: &str, x: Var<'_, T>, weight: &Param<T>) -> Vec<usize> {
    let (shape, channels) = (x.shape(), weight.value().len());
    assert!(
        shape.get(1) == Some(&channels),
        "{name}: the shape {shape:?} is not [batch, {channels}, ..]"
    );
    (0..shape.len()).map(|axis| if axis == 1 { channels } else { 1 }).collect()
}
