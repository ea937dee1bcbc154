//! NumPy's formats. The header is read here because `npyz` overflows on a damaged shape.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::Path;

use tapegrad_autodiff::{Float, Tensor};
use zip::write::SimpleFileOptions;

use super::element::{Element, read_header, unsupported};
use crate::error::{DataError, Result, quoted};
use crate::file;

const MAGIC: &[u8; 6] = b"\x93NUMPY";

/// Reads a `.npy` file of floats, integers or booleans, in either byte order and axis order.
pub fn read_npy<T: Float>(path: impl AsRef<Path>) -> Result<Tensor<T>> {
    file::read(path.as_ref(), read_npy_from)
}

/// Like [`read_npy`], from any source of bytes.
pub fn read_npy_from<T: Float>(mut source: impl Read) -> Result<Tensor<T>> {
    let header = header_text(&mut source)?;
    let damaged = || DataError::new(format!("the header is damaged: {}", quoted(&header)));
    let element = element(value_of(&header, "descr").ok_or_else(damaged)?)?;
    let mut shape = value_of(&header, "shape").and_then(shape).ok_or_else(damaged)?;
    match value_of(&header, "fortran_order") {
        Some(order) if order.starts_with("False") => element.read(source, &shape),
        Some(order) if order.starts_with("True") => {
            shape.reverse();
            let reversed_axes: Vec<usize> = (0..shape.len()).rev().collect();
            let view = element.read::<T>(source, &shape)?.permute(reversed_axes);
            Ok(Tensor::from_vec(view.to_vec(), view.shape()))
        }
        _ => Err(damaged()),
    }
}

fn header_text(source: &mut impl Read) -> Result<String> {
    let mut start = [0; 8];
    read_header(source, &mut start)?;
    let mut length = [0; 4];
    match start.strip_prefix(MAGIC) {
        Some([1, _]) => read_header(source, &mut length[..2])?,
        Some([2 | 3, _]) => read_header(source, &mut length)?,
        _ => return Err(DataError::new("this is not a .npy file of version 1, 2 or 3")),
    }
    let length = u16::try_from(u32::from_le_bytes(length))
        .map_err(|_| DataError::new("the header is longer than the limit of 64 KiB"))?;
    let mut text = vec![0; length.into()];
    read_header(source, &mut text)?;
    Ok(String::from_utf8_lossy(&text).replace('"', "'"))
}

/// What follows `'key':` in the header, which is a Python dictionary.
fn value_of<'a>(header: &'a str, key: &str) -> Option<&'a str> {
    let (_, rest) = header.split_once(&format!("'{key}'"))?;
    Some(rest.trim_start().strip_prefix(':')?.trim_start())
}

fn element(value: &str) -> Result<Element> {
    let name = value.strip_prefix('\'').and_then(|rest| rest.split('\'').next()).unwrap_or(value);
    match *name.as_bytes() {
        [order @ (b'<' | b'>' | b'|'), family, size @ b'1'..=b'8'] => {
            Ok(Element { family, bytes: (size - b'0').into(), big_endian: order == b'>' })
        }
        _ => Err(unsupported(name)),
    }
}

fn shape(value: &str) -> Option<Vec<usize>> {
    let (lengths, _) = value.strip_prefix('(')?.split_once(')')?;
    // Python 2 wrote long integers as `3L`.
    let length = |text: &str| text.trim().trim_end_matches('L').parse().ok();
    lengths.trim().split_terminator(',').map(length).collect()
}

/// Reads every array of a `.npz` file, compressed or not, by name.
pub fn read_npz<T: Float>(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor<T>>> {
    file::read(path.as_ref(), |file| read_npz_from(BufReader::new(file)))
}

/// Like [`read_npz`], from any source of bytes.
pub fn read_npz_from<T: Float>(source: impl Read + Seek) -> Result<BTreeMap<String, Tensor<T>>> {
    let mut archive = zip::ZipArchive::new(source).map_err(io::Error::from)?;
    let mut arrays = BTreeMap::new();
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(io::Error::from)?;
        let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
        let name = name.strip_suffix(".npy").unwrap_or(&name);
        let tensor = read_npy_from(entry)
            .map_err(|cause| DataError::new(format!("array {}: {cause}", quoted(name))))?;
        arrays.insert(name.to_owned(), tensor);
    }
    Ok(arrays)
}

/// Writes a `.npy` file. If that fails, an earlier file at `path` stays as it was.
pub fn write_npy<T: Float>(path: impl AsRef<Path>, tensor: &Tensor<T>) -> Result<()> {
    file::replace(path.as_ref(), |out| encode(tensor, out))
}

/// Writes named tensors as a `.npz` file. If that fails, an earlier file stays as it was.
pub fn write_npz<'a, T: Float>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, &'a Tensor<T>)>,
) -> Result<()> {
    let stored = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    file::replace(path.as_ref(), |out| {
        let mut archive = zip::ZipWriter::new(out);
        for (name, tensor) in tensors {
            archive.start_file(format!("{}.npy", name.as_ref()), stored.large_file(true))?;
            encode(tensor, &mut archive)?;
        }
        archive.finish()?;
        Ok(())
    })
}

fn encode<T: Float>(tensor: &Tensor<T>, out: &mut impl Write) -> io::Result<()> {
    let size = size_of::<T>();
    let shape: String = tensor.shape().iter().map(|len| format!("{len},")).collect();
    let header = format!("{{'descr': '<f{size}', 'fortran_order': False, 'shape': ({shape})}}");
    // Ten bytes precede the header, a line end closes it, and the values start at a multiple of 64.
    let padded = (header.len() + 11).next_multiple_of(64) - 11;
    let length = u16::try_from(padded + 1).map_err(io::Error::other)?;
    out.write_all(&[&MAGIC[..], &[1, 0], &length.to_le_bytes()].concat())?;
    writeln!(out, "{header:padded$}")?;
    tensor.values().chunks(1 << 14).try_for_each(|block| {
        let values = block.iter().map(|value| value.as_f64());
        out.write_all(&match size {
            4 => values.flat_map(|value| (value as f32).to_le_bytes()).collect::<Vec<u8>>(),
            _ => values.flat_map(f64::to_le_bytes).collect(),
        })
    })
}
