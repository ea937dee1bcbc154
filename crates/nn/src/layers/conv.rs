//! Convolutions and their transposes.

use tapegrad_autodiff::{Conv, Float, Param, PerAxis, Rng, Var};

use crate::{Init, Layer, Module};

/// A weight `[first, second / groups, kernel..]` and a bias `[outputs]`, both uniform within
/// `±1 / √fan_in`.
#[track_caller]
fn draw<T: Float>(
    name: &str,
    [first, second]: [usize; 2],
    outputs: usize,
    kernel: &[usize],
    groups: usize,
    rng: &mut Rng,
) -> (Param<T>, Param<T>) {
    assert!(
        groups > 0 && first.is_multiple_of(groups) && second.is_multiple_of(groups),
        "{name}: {first} and {second} channels do not both divide into {groups} groups"
    );
    let shape = [&[first, second / groups], kernel].concat();
    let weight = Init::FanIn.param(&shape, rng);
    let fan_in = shape[1..].iter().product::<usize>().max(1) as f64;
    (weight, Init::Uniform(fan_in.sqrt().recip()).param([outputs], rng))
}

macro_rules! convolutions {
    ($($Name:ident $N:literal $op:ident $what:literal $axes:literal
        |$inputs:ident, $outputs:ident| [$first:ident, $second:ident] $($extra:ident)?;)*) => {$(
        #[doc = concat!("A ", $what, " from `[batch, inputs, ", $axes, "]` to `[batch, outputs, ..]`.")]
        #[derive(Clone, Debug, Module)]
        pub struct $Name<T: Float = f32> {
            #[doc = concat!(
                "Of shape `[", stringify!($first), ", ", stringify!($second), " / groups, kernel..]`."
            )]
            pub weight: Param<T>,
            /// Of shape `[outputs]`.
            pub bias: Option<Param<T>>,
            /// The stride, padding, dilation and groups.
            #[module(skip)]
            pub settings: Conv<$N>,
        }

        impl<T: Float> $Name<T> {
            /// A layer with stride one and no padding. `kernel` is one size, or one for each axis.
            #[track_caller]
            pub fn new(
                inputs: usize,
                outputs: usize,
                kernel: impl PerAxis<$N>,
                rng: &mut Rng,
            ) -> Self {
                Self::grouped(inputs, outputs, kernel, 1, rng)
            }

            /// The same, with the channels in `groups` equal groups that do not mix.
            #[track_caller]
            pub fn grouped(
                $inputs: usize,
                $outputs: usize,
                kernel: impl PerAxis<$N>,
                groups: usize,
                rng: &mut Rng,
            ) -> Self {
                let (name, kernel) = (stringify!($Name), kernel.per_axis());
                let (weight, bias) = draw(name, [$first, $second], $outputs, &kernel, groups, rng);
                Self { weight, bias: Some(bias), settings: Conv::new().groups(groups) }
            }

            /// The same layer with no bias, as suits one before a norm.
            pub fn without_bias(self) -> Self {
                Self { bias: None, ..self }
            }

            setters!($N stride padding dilation $($extra)?);
        }

        impl<T: Float> Layer<T> for $Name<T> {
            #[track_caller]
            fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
                let product = x.$op(&self.weight, self.settings);
                match &self.bias {
                    Some(bias) => product.add_channel_bias(bias),
                    None => product,
                }
            }
        }
    )*};
}

macro_rules! setters {
    ($N:literal $($setting:ident)*) => {$(
        #[doc = concat!("Sets [`", stringify!($setting), "`](field@Conv::", stringify!($setting), ").")]
        pub fn $setting(self, $setting: impl PerAxis<$N>) -> Self {
            Self { settings: self.settings.$setting($setting), ..self }
        }
    )*};
}

convolutions! {
    Conv1d 1 conv1d "convolution" "length" |inputs, outputs| [outputs, inputs];
    Conv2d 2 conv2d "convolution" "height, width" |inputs, outputs| [outputs, inputs];
    Conv3d 3 conv3d "convolution" "depth, height, width" |inputs, outputs| [outputs, inputs];
    ConvTranspose1d 1 conv_transpose1d "transposed convolution" "length"
        |inputs, outputs| [inputs, outputs] output_padding;
    ConvTranspose2d 2 conv_transpose2d "transposed convolution" "height, width"
        |inputs, outputs| [inputs, outputs] output_padding;
    ConvTranspose3d 3 conv_transpose3d "transposed convolution" "depth, height, width"
        |inputs, outputs| [inputs, outputs] output_padding;
}
