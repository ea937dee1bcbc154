//! Pooling: a reduction over a view of the input's windows.

use tapegrad_kernels::Float;

use super::window::{PerAxis, Window};
use crate::graph::{AxisSet, Reduction, Step};
use crate::tape::Var;
use crate::tensor::shape::or_refuse;

/// The windows of a pooling over `N` axes: `Pool::new(3).stride(2).padding(1)`.
///
/// A bare size converts to windows that do not overlap, so `x.max_pool2d(2)` halves an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool<const N: usize>(Window<N>);

impl<const N: usize> Pool<N> {
    /// Windows of `size` that lie side by side.
    pub fn new(size: impl PerAxis<N>) -> Self {
        let size = size.per_axis();
        Self(Window { size, stride: size, padding: [0; N], dilation: [1; N] })
    }

    /// Sets how far the window moves between outputs.
    pub fn stride(self, stride: impl PerAxis<N>) -> Self {
        Self(Window { stride: stride.per_axis(), ..self.0 })
    }

    /// Sets the padding on both sides, at most half the size. It never wins a maximum, and it
    /// counts as zeros in an average.
    pub fn padding(self, padding: impl PerAxis<N>) -> Self {
        Self(Window { padding: padding.per_axis(), ..self.0 })
    }

    /// Sets the distance between the elements of a window.
    pub fn dilation(self, dilation: impl PerAxis<N>) -> Self {
        Self(Window { dilation: dilation.per_axis(), ..self.0 })
    }
}

impl<const N: usize> From<usize> for Pool<N> {
    fn from(size: usize) -> Self {
        Self::new(size)
    }
}

impl<const N: usize> From<[usize; N]> for Pool<N> {
    fn from(size: [usize; N]) -> Self {
        Self::new(size)
    }
}

macro_rules! poolings {
    ($($N:literal $max:ident $avg:ident $axes:literal;)*) => {$(
        #[doc = concat!("The largest element of each window over the last ", $axes, ".")]
        /// In a tie the first gets the gradient.
        #[track_caller]
        pub fn $max(self, pool: impl Into<Pool<$N>>) -> Self {
            self.pool(stringify!($max), Reduction::FirstMax, pool.into().0)
        }

        #[doc = concat!("The mean of each window over the last ", $axes, ".")]
        #[track_caller]
        pub fn $avg(self, pool: impl Into<Pool<$N>>) -> Self {
            let window = pool.into().0;
            let sums = self.pool(stringify!($avg), Reduction::Sum, window);
            sums * self.tape.constant(1.0 / window.size.iter().product::<usize>() as f64)
        }
    )*};
}

impl<T: Float> Var<'_, T> {
    poolings! {
        1 max_pool1d avg_pool1d "axis";
        2 max_pool2d avg_pool2d "two axes";
        3 max_pool3d avg_pool3d "three axes";
    }

    #[track_caller]
    fn pool<const N: usize>(self, name: &str, by: Reduction, window: Window<N>) -> Self {
        let (own, Window { size, padding, .. }) = (self.shape(), window);
        let Some(leading) = own.len().checked_sub(N) else {
            panic!("{name}: the shape {own:?} has fewer than {N} axes");
        };
        let places = or_refuse(name, window.places(&own));
        assert!(
            (0..N).all(|i| padding[i] <= size[i] / 2),
            "{name}: the padding {padding:?} is more than half the window {size:?}"
        );
        let padded = match by {
            Reduction::Sum => self.pad(window.widths()),
            _ => self.pad_with(window.widths(), self.tape.constant(f64::NEG_INFINITY)),
        };
        let (view, shape) =
            window.view(own.len(), (0..leading).map(|axis| (Step::along(axis), own[axis])), places);
        let within: AxisSet = (leading..own.len()).collect();
        padded.view(name, view, &shape).reduce(by, within, false)
    }
}
