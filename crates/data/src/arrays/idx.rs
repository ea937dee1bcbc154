//! MNIST's IDX format.

use std::io::Read;
use std::path::Path;

use tapegrad_autodiff::{Float, Tensor};

use super::element::{Element, read_header};
use crate::error::{DataError, Result};
use crate::{Dataset, file};

/// Reads an IDX file, plain or gzip. The values are not scaled: pixels run from 0 to 255.
pub fn read_idx<T: Float>(path: impl AsRef<Path>) -> Result<Tensor<T>> {
    file::read(path.as_ref(), read_idx_from)
}

/// Like [`read_idx`], from any source of bytes.
pub fn read_idx_from<T: Float>(source: impl Read) -> Result<Tensor<T>> {
    let mut source = file::gunzipped(source)?;
    let mut word = [0; 4];
    read_header(&mut source, &mut word)?;
    let (family, bytes) = match word {
        [0, 0, 0x08, _] => (b'u', 1),
        [0, 0, 0x09, _] => (b'i', 1),
        [0, 0, 0x0b, _] => (b'i', 2),
        [0, 0, 0x0c, _] => (b'i', 4),
        [0, 0, 0x0d, _] => (b'f', 4),
        [0, 0, 0x0e, _] => (b'f', 8),
        _ => return Err(DataError::new("this is not an IDX file")),
    };
    let mut shape = vec![0; word[3].into()];
    for len in &mut shape {
        read_header(&mut source, &mut word)?;
        *len = u32::from_be_bytes(word) as usize;
    }
    Element { family, bytes, big_endian: true }.read(source, &shape)
}

/// Reads a pair of IDX files as MNIST has them: images and their class labels.
pub fn read_idx_dataset<T: Float>(
    images: impl AsRef<Path>,
    labels: impl AsRef<Path>,
) -> Result<Dataset<T>> {
    let images = read_idx::<T>(images)?;
    file::read(labels.as_ref(), |file| {
        let labels = super::to_labels(&read_idx_from::<T>(file)?)?;
        if images.shape().first() != Some(&labels.len()) {
            let (count, shape) = (labels.len(), images.shape());
            return Err(DataError::new(format!("{count} labels for images of shape {shape:?}")));
        }
        Ok(Dataset::new(images, labels))
    })
}
