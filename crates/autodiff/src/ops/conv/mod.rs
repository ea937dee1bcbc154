//! Convolution: the contraction of a weight with a view of the input's windows.

mod turned;

use tapegrad_kernels::{Dims, Float};

use super::window::{PerAxis, Window};
use crate::graph::{AxisSet, Pattern, Reindex, Step};
use crate::tape::{Operand, Var};
use crate::tensor::shape::or_refuse;

/// The settings of a convolution over `N` spatial axes: `Conv::new().stride(2).padding([1, 0])`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conv<const N: usize> {
    /// How far the kernel moves between outputs.
    pub stride: [usize; N],
    /// The zeros added on both sides of the input.
    pub padding: [usize; N],
    /// The distance between the inputs that one kernel reads.
    pub dilation: [usize; N],
    /// The number of equal groups of channels that do not mix.
    pub groups: usize,
    /// The positions added at the end of a transposed convolution's output.
    pub output_padding: [usize; N],
}

impl<const N: usize> Default for Conv<N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const N: usize> Conv<N> {
    /// Stride and dilation one, no padding and one group.
    pub const fn new() -> Self {
        Self {
            stride: [1; N],
            padding: [0; N],
            dilation: [1; N],
            groups: 1,
            output_padding: [0; N],
        }
    }

    /// Sets the stride.
    pub fn stride(self, stride: impl PerAxis<N>) -> Self {
        Self { stride: stride.per_axis(), ..self }
    }

    /// Sets the padding.
    pub fn padding(self, padding: impl PerAxis<N>) -> Self {
        Self { padding: padding.per_axis(), ..self }
    }

    /// Sets the dilation.
    pub fn dilation(self, dilation: impl PerAxis<N>) -> Self {
        Self { dilation: dilation.per_axis(), ..self }
    }

    /// Sets the number of groups.
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Sets the output padding, which picks among the input sizes that a stride cannot tell apart.
    pub fn output_padding(self, output_padding: impl PerAxis<N>) -> Self {
        Self { output_padding: output_padding.per_axis(), ..self }
    }
}

/// What a convolution and its transpose have in common. A convolution goes from an image to
/// features, and its transpose from features to an image, by the same weight.
struct Geometry<const N: usize> {
    window: Window<N>,
    batch: usize,
    groups: usize,
    /// The channels in each group.
    features: usize,
    colours: usize,
}

impl<const N: usize> Geometry<N> {
    fn new(
        conv: Conv<N>,
        input: &[usize],
        weight: &[usize],
        transposed: bool,
    ) -> Result<Self, String> {
        let Conv { stride, padding, dilation, groups, .. } = conv;
        let misfit = || {
            format!(
                "an input of shape {input:?} does not fit a weight of shape {weight:?} with groups = {groups}"
            )
        };
        if input.len() != N + 2 || weight.len() != N + 2 {
            return Err(format!("{}: both need {} axes", misfit(), N + 2));
        }
        let channels = if transposed { weight[0] } else { weight[1].saturating_mul(groups) };
        if groups == 0 || !weight[0].is_multiple_of(groups) || input[1] != channels {
            return Err(misfit());
        }
        let window =
            Window { size: std::array::from_fn(|i| weight[2 + i]), stride, padding, dilation };
        Ok(Self {
            window,
            batch: input[0],
            groups,
            features: weight[0] / groups,
            colours: weight[1],
        })
    }

    /// A single group gets no axis, so that nothing stands between the product and its bias.
    fn group(&self) -> Option<usize> {
        (self.groups > 1).then_some(self.groups)
    }

    /// The labels of the weight, the windows and the features, out of
    /// batch, group, feature, colour, position in the window and place of the window.
    fn labels(&self) -> [AxisSet; 3] {
        let (batch, feature, colour) = (AxisSet::only(0), AxisSet::only(2), AxisSet::only(3));
        let group: AxisSet = self.group().map(|_| 1).into_iter().collect();
        let (within, places): (AxisSet, AxisSet) =
            ((4..4 + N).collect(), (4 + N..4 + 2 * N).collect());
        [
            group | feature | colour | within,
            batch | group | colour | within | places,
            batch | group | feature | places,
        ]
    }

    fn weight_shape(&self) -> Dims {
        self.group()
            .into_iter()
            .chain([self.features, self.colours])
            .chain(self.window.size)
            .collect()
    }

    fn windows(&self, places: [usize; N]) -> (Reindex, Dims) {
        let group = self.group().map(|len| (Step { by: self.colours, ..Step::along(1) }, len));
        let leading =
            [Some((Step::along(0), self.batch)), group, Some((Step::along(1), self.colours))];
        self.window.view(N + 2, leading.into_iter().flatten(), places)
    }
}

macro_rules! convolutions {
    ($($N:literal $forward:ident $transposed:ident $axes:literal $kernel:literal;)*) => {$(
        #[doc = concat!("Convolves `[batch, in, ", $axes, "]` with a weight `[out, in / groups, ", $kernel, "]`.")]
        /// As in other neural-network libraries, the kernel is not flipped.
        #[track_caller]
        pub fn $forward(self, weight: impl Operand<'t, T>, conv: Conv<$N>) -> Self {
            self.convolve(stringify!($forward), weight.on(self.tape), conv)
        }

        #[doc = concat!("The transpose of [`", stringify!($forward), "`](Self::", stringify!($forward), "), ")]
        #[doc = concat!("with a weight `[in, out / groups, ", $kernel, "]`.")]
        #[track_caller]
        pub fn $transposed(self, weight: impl Operand<'t, T>, conv: Conv<$N>) -> Self {
            self.convolve_transposed(stringify!($transposed), weight.on(self.tape), conv)
        }
    )*};
}

impl<'t, T: Float> Var<'t, T> {
    convolutions! {
        1 conv1d conv_transpose1d "length" "size";
        2 conv2d conv_transpose2d "height, width" "kh, kw";
        3 conv3d conv_transpose3d "depth, height, width" "kd, kh, kw";
    }

    /// Adds one number to each channel of `[batch, channels, ..]`.
    #[track_caller]
    pub fn add_channel_bias(self, bias: impl Operand<'t, T>) -> Self {
        let (bias, own) = (bias.on(self.tape), self.shape());
        let mut shape = bias.shape().0;
        assert!(
            own.get(1..2) == Some(&shape[..]),
            "add_channel_bias: a bias of shape {shape:?} does not fit axis 1 of {own:?}"
        );
        shape.resize(own.len() - 1, 1);
        self + bias.reshape(shape)
    }

    #[track_caller]
    fn convolve<const N: usize>(self, name: &str, weight: Self, conv: Conv<N>) -> Self {
        let (own, kernel) = (self.shape(), weight.shape());
        let geometry = or_refuse(name, Geometry::new(conv, &own, &kernel, false));
        assert!(
            conv.output_padding == [0; N],
            "{name}: only a transposed convolution has output padding"
        );
        let places = or_refuse(name, geometry.window.places(&own));
        let ((view, shape), [b, a, out]) = (geometry.windows(places), geometry.labels());
        let windows = self.pad(geometry.window.widths()).view(name, view, &shape);
        let shape: Dims = [own[0], kernel[0]].into_iter().chain(places).collect();
        windows
            .contract(name, weight.reshape(geometry.weight_shape()), Pattern { a, b, out })
            .reshape(shape)
    }

    #[track_caller]
    fn convolve_transposed<const N: usize>(self, name: &str, weight: Self, conv: Conv<N>) -> Self {
        let (own, kernel) = (self.shape(), weight.shape());
        let geometry = or_refuse(name, Geometry::new(conv, &own, &kernel, true));
        let (reach, places) =
            (or_refuse(name, geometry.window.reach()), std::array::from_fn(|i| own[2 + i]));
        let mut padded = Dims::from([own[0], kernel[1] * conv.groups]);
        for i in 0..N {
            let len =
                places[i].saturating_sub(1).saturating_mul(conv.stride[i]).saturating_add(reach[i]);
            padded.push(len.saturating_add(conv.output_padding[i]));
            assert!(
                places[i] > 0 && padded[2 + i] > conv.padding[i].saturating_mul(2),
                "{name}: the shapes {own:?} and {kernel:?} leave no output with padding {:?}",
                conv.padding
            );
        }
        let ((view, _), [b, out, a]) = (geometry.windows(places), geometry.labels());
        let grouped: Dims = [own[0]]
            .into_iter()
            .chain(geometry.group())
            .chain([geometry.features])
            .chain(places)
            .collect();
        let weight = weight.reshape(geometry.weight_shape());
        let windows = self.reshape(grouped).contract(name, weight, Pattern { a, b, out });
        let (mut crop, mut shape) = (Reindex::identity(N + 2), padded.clone());
        for (axis, width) in (2..).zip(conv.padding) {
            (crop.start[axis], shape[axis]) = (width, padded[axis] - 2 * width);
        }
        self.tape.assemble(name, &[windows], &[view], &padded).crop(name, crop, &shape)
    }
}
