//! Shapes, and NumPy's rule for combining them.

use std::fmt;
use std::ops::Deref;

use tapegrad_kernels::Dims;

/// The most axes that a tensor or a contraction may have.
pub(crate) const MAX_RANK: usize = 16;

/// The length of each axis. It derefs to `[usize]`.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Shape(pub(crate) Dims);

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.0
    }
}

impl AsRef<[usize]> for Shape {
    #[inline]
    fn as_ref(&self) -> &[usize] {
        &self.0
    }
}

impl From<&[usize]> for Shape {
    #[inline]
    fn from(lens: &[usize]) -> Self {
        Self(Dims::from(lens))
    }
}

impl FromIterator<usize> for Shape {
    fn from_iter<I: IntoIterator<Item = usize>>(lens: I) -> Self {
        Self(lens.into_iter().collect())
    }
}

impl<const N: usize> PartialEq<[usize; N]> for Shape {
    fn eq(&self, other: &[usize; N]) -> bool {
        **self == *other
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", &**self)
    }
}

/// Whether two short lists, such as shapes, are equal. `==` on slices would call `memcmp`.
#[inline]
pub(crate) fn same<N: PartialEq>(a: &[N], b: &[N]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a == b)
}

/// A shape in one word, if it fits. Replays compare a leaf's shape by it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Key(pub u64);

impl Key {
    /// Stands for every shape that does not fit.
    pub const VAGUE: Self = Self(u64::MAX);

    #[inline]
    pub fn of(shape: &[usize]) -> Self {
        // The rank goes above 60 bits that the lengths share.
        let bits = 60 / shape.len().max(1);
        let pack =
            |key: u64, &len: &usize| (len as u64 >> bits == 0).then(|| key << bits | len as u64);
        let lens = shape.iter().try_fold(0, pack).filter(|_| shape.len() < 15);
        lens.map_or(Self::VAGUE, |lens| Self((shape.len() as u64) << 60 | lens))
    }
}

/// The number of elements in a shape that has been checked.
#[inline]
pub(crate) fn count(shape: &[usize]) -> usize {
    shape.iter().product()
}

/// The number of elements, or why no tensor can have this shape.
pub(crate) fn checked_count(shape: &[usize]) -> Result<usize, String> {
    if shape.len() > MAX_RANK {
        return Err(format!("the shape {shape:?} has more than {MAX_RANK} axes"));
    }
    // Empty axes count as one, so that strides cannot overflow either.
    let bytes = shape.iter().try_fold(size_of::<f64>(), |size, &len| size.checked_mul(len.max(1)));
    match bytes.map(isize::try_from) {
        Some(Ok(_)) => Ok(count(shape)),
        _ => Err(format!("the size of the shape {shape:?} overflows")),
    }
}

/// The shape that two shapes stretch to, aligned at their last axes.
pub(crate) fn broadcast(a: &[usize], b: &[usize]) -> Result<Dims, String> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Dims::from(long);
    for (len, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *len == 1 {
            *len = other;
        } else if other != 1 && other != *len {
            return Err(format!("the shapes {a:?} and {b:?} do not broadcast"));
        }
    }
    Ok(shape)
}

/// Whether broadcasting can give `source` this shape.
pub(crate) fn stretches_to(source: &[usize], shape: &[usize]) -> bool {
    let mut pairs = source.iter().rev().zip(shape.iter().rev());
    source.len() <= shape.len() && pairs.all(|(&own, &len)| own == len || own == 1)
}

/// Unwraps the result of a check, or panics at the user's line with the name of the op.
#[track_caller]
#[inline]
pub(crate) fn or_refuse<R>(op: &str, checked: Result<R, String>) -> R {
    match checked {
        Ok(value) => value,
        Err(reason) => panic!("{op}: {reason}"),
    }
}
