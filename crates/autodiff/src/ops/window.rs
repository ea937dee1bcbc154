//! The sliding windows that convolution and pooling share.

use tapegrad_kernels::Dims;

use crate::graph::{AxisSet, Reindex, Step};

/// A number for each of `N` spatial axes: an array, or one number for all.
pub trait PerAxis<const N: usize> {
    /// The number for each axis.
    fn per_axis(self) -> [usize; N];
}

impl<const N: usize> PerAxis<N> for usize {
    fn per_axis(self) -> [usize; N] {
        [self; N]
    }
}

impl<const N: usize> PerAxis<N> for [usize; N] {
    fn per_axis(self) -> [usize; N] {
        self
    }
}

/// How a window moves over the last `N` axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Window<const N: usize> {
    pub size: [usize; N],
    pub stride: [usize; N],
    pub padding: [usize; N],
    pub dilation: [usize; N],
}

impl<const N: usize> Window<N> {
    pub fn widths(&self) -> [(usize, usize); N] {
        self.padding.map(|width| (width, width))
    }

    /// How many positions one window spans along each axis.
    pub fn reach(&self) -> Result<[usize; N], String> {
        for (name, values) in
            [("window size", self.size), ("stride", self.stride), ("dilation", self.dilation)]
        {
            if values.contains(&0) {
                return Err(format!("the {name} {values:?} has a zero"));
            }
        }
        let reach =
            |i: usize| (self.size[i] - 1).saturating_mul(self.dilation[i]).saturating_add(1);
        Ok(std::array::from_fn(reach))
    }

    /// How many windows fit along each of the last axes of `shape`, once it is padded.
    pub fn places(&self, shape: &[usize]) -> Result<[usize; N], String> {
        let mut places = self.reach()?;
        for (i, &len) in shape[shape.len() - N..].iter().enumerate() {
            let room = len.saturating_add(self.padding[i].saturating_mul(2)).checked_sub(places[i]);
            let Some(room) = room else {
                let Self { size, padding, dilation, .. } = self;
                return Err(format!(
                    "a window of {size:?} with dilation {dilation:?} does not fit \
                     the shape {shape:?} with padding {padding:?}"
                ));
            };
            places[i] = room / self.stride[i] + 1;
        }
        Ok(places)
    }

    /// The view `[leading.., size.., places..]` of a padded source of `rank` axes, and its shape.
    pub fn view(
        &self,
        rank: usize,
        leading: impl IntoIterator<Item = (Step, usize)>,
        places: [usize; N],
    ) -> (Reindex, Dims) {
        let (mut view, mut shape) = (Reindex::new(rank, []), Dims::new());
        let spatial = |by: [usize; N], lens: [usize; N]| {
            (0..N).map(move |i| {
                // A step that is never taken could be large enough to overflow a stride.
                let by = if lens[i] > 1 { by[i] } else { 1 };
                (Step { source: AxisSet::only(rank - N + i), by }, lens[i])
            })
        };
        let within = spatial(self.dilation, self.size);
        for (step, len) in leading.into_iter().chain(within).chain(spatial(self.stride, places)) {
            view.steps.push(step);
            shape.push(len);
        }
        (view, shape)
    }
}
