//! A convolution's gradient by its input, done as a convolution with the weight turned around.
//!
//! The rules give that gradient as a product for every place in every window, and then add those
//! up into the image. That is also what a transposed convolution does. With few features, writing
//! and reading the products takes longer than making them.

use tapegrad_kernels::{Dims, Float};

use super::{Conv, Geometry};
use crate::graph::{Op, Pattern, Reindex};
use crate::ops::view::view_of;
use crate::ops::window::Window;
use crate::tape::Var;
use crate::tensor::shape::count;

/// Beyond this many features in a group, making the products outweighs moving them.
const MOST_FEATURES: usize = 48;
/// Fewer products than this for one image stay in cache.
const LEAST_PRODUCTS: usize = 64 << 10;

impl<T: Float> Var<'_, T> {
    /// The same as [`view`](Self::view), for a view that may cut the padding off an image.
    #[track_caller]
    pub(in crate::ops) fn crop(self, name: &str, crop: Reindex, shape: &[usize]) -> Self {
        match shape.len() {
            3 if let Some(it) = Spread::<T, 1>::of(self, &crop, shape) => it.turned(name, shape),
            4 if let Some(it) = Spread::<T, 2>::of(self, &crop, shape) => it.turned(name, shape),
            5 if let Some(it) = Spread::<T, 3>::of(self, &crop, shape) => it.turned(name, shape),
            _ => self.view(name, crop, shape),
        }
    }
}

/// A transposed convolution of stride one.
struct Spread<'t, T, const N: usize> {
    geometry: Geometry<N>,
    features: Var<'t, T>,
    weight: Var<'t, T>,
    places: [usize; N],
    /// The zeros around the features that let an ordinary convolution give the cropped image.
    widths: [(usize, usize); N],
}

impl<'t, T: Float, const N: usize> Spread<'t, T, N> {
    /// What a crop of `image` is, if it is that and would be quicker turned around.
    fn of(image: Var<'t, T>, crop: &Reindex, shape: &[usize]) -> Option<Self> {
        let (Op::Assemble(_), parts) = image.parts() else { return None };
        let &[products] = &parts[..] else { return None };
        let (Op::Contract(pattern), factors) = products.parts() else { return None };
        let (windows, own) = (view_of(image, 0), products.shape());

        // Read the geometry off the shapes, and then check that it gives these very nodes.
        let (rest, &places) = own.split_last_chunk::<N>()?;
        let (leading, &size) = rest.split_last_chunk::<N>()?;
        let (batch, groups, colours) = match *leading {
            [batch, colours] => (batch, 1, colours),
            [batch, groups, colours] => (batch, groups, colours),
            _ => return None,
        };
        let dilation = std::array::from_fn(|i| windows.steps[leading.len() + i].by);
        let window = Window { size, stride: [1; N], padding: [0; N], dilation };
        let features = *factors[0].shape().get(leading.len() - 1)?;
        let geometry = Geometry { window, batch, groups, features, colours };
        let [b, out, a] = geometry.labels();
        let is_spread = pattern == Pattern { a, b, out }
            && windows == geometry.windows(places).0
            && crop.steps == Reindex::identity(N + 2).steps
            && crop.start[..2] == [0, 0]
            && shape[..2] == [batch, groups * colours];
        // Each place of the image then costs what each place of the features did.
        let pays = features <= MOST_FEATURES
            && count(&own[1..]) >= LEAST_PRODUCTS
            && 8 * count(&shape[2..]) <= 9 * count(&places);
        if !(is_spread && pays) {
            return None;
        }
        let (reach, mut widths) = (window.reach().ok()?, [(0, 0); N]);
        for (i, (before, after)) in widths.iter_mut().enumerate() {
            *before = (reach[i] - 1).checked_sub(crop.start[2 + i])?;
            *after = (crop.start[2 + i] + shape[2 + i]).checked_sub(places[i])?;
        }
        Some(Self { geometry, features: factors[0], weight: factors[1], places, widths })
    }

    #[track_caller]
    fn turned(self, name: &str, shape: &[usize]) -> Var<'t, T> {
        let Geometry { window, batch, groups, features, colours } = self.geometry;
        let with = |leading: [usize; 2], last| leading.into_iter().chain(last).collect::<Dims>();
        let weight = self.weight.reshape([groups, features, colours, count(&window.size)]);
        let weight = weight.reversed(3).transpose(1, 2);
        let input = self.features.reshape(with([batch, groups * features], self.places));
        input.pad(self.widths).convolve(
            name,
            weight.reshape(with([shape[1], features], window.size)),
            Conv::new().dilation(window.dilation).groups(groups),
        )
    }
}
