//! The numbers that follow an array's header.

use std::io::{self, Read};

use tapegrad_autodiff::{Float, Tensor};

use crate::error::{DataError, Result};

const MAX_VALUES: u64 = 1 << 32;
const MAX_AXES: usize = 16;
const BLOCK_BYTES: u64 = 1 << 16;

/// A stored number type, in NumPy's terms.
#[derive(Clone, Copy)]
pub(super) struct Element {
    /// `b'f'` for floats, `b'i'` and `b'u'` for integers, `b'b'` for booleans.
    pub family: u8,
    pub bytes: usize,
    pub big_endian: bool,
}

impl Element {
    /// Reads the rest of `source`, which must be exactly the values of `shape`.
    pub fn read<T: Float>(self, mut source: impl Read, shape: &[usize]) -> Result<Tensor<T>> {
        let count = value_count(shape)?;
        let (mut values, mut block) = (Vec::new(), Vec::new());
        let mut bytes_left = count * self.bytes as u64;
        while bytes_left > 0 {
            block.clear();
            let wanted = bytes_left.min(BLOCK_BYTES);
            let got = source.by_ref().take(wanted).read_to_end(&mut block)? as u64;
            self.decode(&block, &mut values)?;
            if got < wanted {
                return Err(DataError::new(format!(
                    "the header promises shape {shape:?}, which is {count} values, but the file \
                     ends after {}",
                    values.len()
                )));
            }
            bytes_left -= got;
        }
        // Reading on to the end also makes gzip and zip verify their checksums.
        if io::copy(&mut source.take(1), &mut io::sink())? > 0 {
            return Err(DataError::new(format!(
                "the file holds more than the shape {shape:?} that its header gives"
            )));
        }
        Ok(Tensor::from_vec(values, shape))
    }

    fn decode<T: Float>(self, block: &[u8], values: &mut Vec<T>) -> Result<()> {
        match (self.family, self.bytes) {
            (b'b' | b'u', 1) => self.each(block, values, |b| u8::from_le_bytes(b).into()),
            (b'u', 2) => self.each(block, values, |b| u16::from_le_bytes(b).into()),
            (b'u', 4) => self.each(block, values, |b| u32::from_le_bytes(b).into()),
            (b'u', 8) => self.each(block, values, |b| u64::from_le_bytes(b) as f64),
            (b'i', 1) => self.each(block, values, |b| i8::from_le_bytes(b).into()),
            (b'i', 2) => self.each(block, values, |b| i16::from_le_bytes(b).into()),
            (b'i', 4) => self.each(block, values, |b| i32::from_le_bytes(b).into()),
            (b'i', 8) => self.each(block, values, |b| i64::from_le_bytes(b) as f64),
            (b'f', 2) => self.each(block, values, |b| half::f16::from_le_bytes(b).into()),
            (b'f', 4) => self.each(block, values, |b| f32::from_le_bytes(b).into()),
            (b'f', 8) => self.each(block, values, f64::from_le_bytes),
            (family, bytes) => Err(unsupported(&format!("{}{bytes}", char::from(family)))),
        }
    }

    fn each<T: Float, const N: usize>(
        self,
        block: &[u8],
        values: &mut Vec<T>,
        from_little_endian: impl Fn([u8; N]) -> f64,
    ) -> Result<()> {
        let mut overflowed = false;
        values.extend(block.as_chunks::<N>().0.iter().map(|&(mut bytes)| {
            if self.big_endian {
                bytes.reverse();
            }
            let stored = from_little_endian(bytes);
            overflowed |= stored.is_finite() && !T::of(stored).is_finite();
            T::of(stored)
        }));
        if overflowed {
            return Err(DataError::new("a value is too large for f32; read the array as f64"));
        }
        Ok(())
    }
}

pub(super) fn unsupported(number_type: &str) -> DataError {
    DataError::new(format!(
        "the array has type {}; only floats, integers and booleans can be read",
        crate::error::quoted(number_type)
    ))
}

/// Fills `bytes` from a header, in which an early end has a plainer name than the system's.
pub(super) fn read_header(source: &mut impl Read, bytes: &mut [u8]) -> Result<()> {
    source.read_exact(bytes).map_err(|cause| match cause.kind() {
        io::ErrorKind::UnexpectedEof => DataError::new("the file ends inside its header"),
        _ => cause.into(),
    })
}

fn value_count(shape: &[usize]) -> Result<u64> {
    // An empty axis must not hide other axes whose strides would overflow.
    let bound = shape.iter().fold(1, |count: u64, &len| count.saturating_mul(len.max(1) as u64));
    if bound >= MAX_VALUES || shape.len() > MAX_AXES {
        return Err(DataError::new(format!(
            "the header promises shape {shape:?}, past the limit of 2³² values in {MAX_AXES} axes"
        )));
    }
    Ok(if shape.contains(&0) { 0 } else { bound })
}
