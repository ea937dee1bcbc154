//! Pooling.

use tapegrad_autodiff::{Float, Pool, Var};

use crate::{Layer, Module};

macro_rules! poolings {
    ($($Name:ident $N:literal $op:ident;)*) => {$(
        #[doc = concat!("[`Var::", stringify!($op), "`] as a layer.")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Module)]
        pub struct $Name(#[module(skip)] Pool<$N>);

        impl $Name {
            /// Takes a size, for windows that lie side by side, or a [`Pool`].
            pub fn new(windows: impl Into<Pool<$N>>) -> Self {
                Self(windows.into())
            }
        }

        impl<T: Float> Layer<T> for $Name {
            #[track_caller]
            fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
                x.$op(self.0)
            }
        }
    )*};
}

poolings! {
    MaxPool1d 1 max_pool1d;
    MaxPool2d 2 max_pool2d;
    MaxPool3d 3 max_pool3d;
    AvgPool1d 1 avg_pool1d;
    AvgPool2d 2 avg_pool2d;
    AvgPool3d 3 avg_pool3d;
}

/// The mean of each channel: from `[batch, channels, ..]` to `[batch, channels]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Module)]
pub struct GlobalAvgPool;

impl<T: Float> Layer<T> for GlobalAvgPool {
    #[track_caller]
    fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        let shape = x.shape();
        assert!(shape.len() > 2, "GlobalAvgPool: {shape:?} has no axis after [batch, channels]");
        x.mean_over(Vec::from_iter(2..shape.len()).as_slice())
    }
}
