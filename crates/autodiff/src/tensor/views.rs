//! Other ways to look at the same numbers.

use tapegrad_kernels::{Dims, Float};

use super::shape::{self, checked_count, or_refuse};
use super::{Layout, Tensor};

impl<T: Float> Tensor<T> {
    pub(crate) fn with_layout(&self, layout: Layout) -> Self {
        Self::new(self.data.clone(), layout)
    }

    /// The same elements in the same order under another shape. It copies only when it must.
    #[track_caller]
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Self {
        let shape = shape.as_ref();
        let fits = or_refuse("reshape", checked_count(shape)) == self.len();
        assert!(fits, "reshape: the shapes {:?} and {shape:?} differ in size", self.shape());
        match self.layout.reshaped(shape) {
            Some(layout) => self.with_layout(layout),
            None => self.deep_clone().reshape(shape),
        }
    }

    /// A view whose axis `i` is this tensor's axis `axes[i]`.
    #[track_caller]
    pub fn permute(&self, axes: impl AsRef<[usize]>) -> Self {
        let axes = axes.as_ref();
        let complete =
            axes.len() == self.rank() && (0..self.rank()).all(|axis| axes.contains(&axis));
        assert!(complete, "permute: {axes:?} is not an order of the axes of {:?}", self.shape());
        let ordered = |dims: &Dims| axes.iter().map(|&axis| dims[axis]).collect();
        let Layout { shape, strides, offset } = &self.layout;
        self.with_layout(Layout {
            shape: ordered(shape),
            strides: ordered(strides),
            offset: *offset,
        })
    }

    /// A view with two axes exchanged.
    #[track_caller]
    pub fn transpose(&self, a: usize, b: usize) -> Self {
        assert!(
            a.max(b) < self.rank(),
            "transpose: the shape {:?} has no axis {}",
            self.shape(),
            a.max(b)
        );
        let mut axes: Dims = (0..self.rank()).collect();
        axes.swap(a, b);
        self.permute(axes)
    }

    /// A view of `len` positions along `axis`, from `start`.
    #[track_caller]
    pub fn narrow(&self, axis: usize, start: usize, len: usize) -> Self {
        let end = start.saturating_add(len);
        let inside = self.shape().get(axis).is_some_and(|&bound| end <= bound);
        assert!(inside, "narrow: {start}..{end} is outside axis {axis} of {:?}", self.shape());
        let mut layout = self.layout.clone();
        layout.shape[axis] = len;
        layout.offset += start * layout.strides[axis];
        self.with_layout(layout)
    }

    /// A view that repeats the elements to fill `shape`.
    #[track_caller]
    pub fn broadcast_to(&self, shape: impl AsRef<[usize]>) -> Self {
        let shape = Dims::from(shape.as_ref());
        or_refuse("broadcast_to", checked_count(&shape));
        let fits = shape::stretches_to(self.shape(), &shape);
        assert!(fits, "broadcast_to: {:?} does not stretch to {shape:?}", self.shape());
        let strides = self.layout.broadcast_strides(shape.len());
        self.with_layout(Layout { shape, strides, offset: self.layout.offset })
    }

    /// A copy of the given positions along the first axis.
    #[track_caller]
    pub fn select_rows(&self, rows: &[usize]) -> Self {
        assert!(self.rank() > 0, "select_rows: a scalar has no rows");
        let mut shape = self.layout.shape.clone();
        let bound = std::mem::replace(&mut shape[0], rows.len());
        if let Some(row) = rows.iter().find(|&&row| row >= bound) {
            panic!("select_rows: row {row} is outside the {bound} rows of {:?}", self.shape());
        }
        let width = shape::count(&shape[1..]);
        let mut values = Vec::with_capacity(or_refuse("select_rows", checked_count(&shape)));
        match self.as_slice() {
            Some(all) => {
                rows.iter().for_each(|row| values.extend_from_slice(&all[row * width..][..width]))
            }
            None => rows
                .iter()
                .for_each(|&row| values.extend_from_slice(&self.narrow(0, row, 1).values())),
        }
        Self::from_vec(values, shape)
    }
}
