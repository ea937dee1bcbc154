//! Tensors to and from the bytes of a safetensors file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use half::{bf16, f16};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use tapegrad_autodiff::Float;

use super::error::{Problem, refuse};

/// The format's own limit.
const MAX_HEADER: u64 = 100_000_000;

#[derive(Clone, Default)]
pub(super) struct Contents {
    pub tensors: BTreeMap<String, Stored>,
    pub notes: BTreeMap<String, String>,
}

/// A tensor as a file holds it.
#[derive(Clone)]
pub(super) struct Stored {
    dtype: Dtype,
    pub shape: Vec<usize>,
    bytes: Vec<u8>,
}

impl Stored {
    pub fn new<T: Float>(values: &[T], shape: &[usize]) -> Self {
        let wide = values.iter().map(|value| value.as_f64());
        let (dtype, bytes) = match size_of::<T>() {
            4 => (Dtype::F32, wide.flat_map(|value| (value as f32).to_le_bytes()).collect()),
            _ => (Dtype::F64, wide.flat_map(f64::to_le_bytes).collect()),
        };
        Self { dtype, shape: shape.to_vec(), bytes }
    }

    pub fn values<T: Float>(&self, name: &str) -> Result<Vec<T>, Problem> {
        match self.dtype {
            Dtype::F64 => self.decode(name, f64::from_le_bytes),
            Dtype::F32 => self.decode(name, |bytes| f32::from_le_bytes(bytes).into()),
            Dtype::F16 => self.decode(name, |bytes| f16::from_le_bytes(bytes).into()),
            Dtype::BF16 => self.decode(name, |bytes| bf16::from_le_bytes(bytes).into()),
            // PyTorch keeps counters and masks among its buffers.
            Dtype::I64 => self.decode(name, |bytes| i64::from_le_bytes(bytes) as f64),
            Dtype::BOOL => self.decode(name, |[byte]| f64::from(byte != 0)),
            other => refuse!("the tensor `{name}` holds {other} values, which cannot be loaded"),
        }
    }

    fn decode<T: Float, const N: usize>(
        &self,
        name: &str,
        number: impl Fn([u8; N]) -> f64,
    ) -> Result<Vec<T>, Problem> {
        let numbers = self.bytes.as_chunks().0.iter().map(|&bytes| number(bytes));
        if let Some(large) = numbers.clone().find(|&x| x.is_finite() && T::of(x).is_infinite()) {
            refuse!("the tensor `{name}` holds {large:e}, which is too large for {}", T::NAME);
        }
        Ok(numbers.map(T::of).collect())
    }
}

impl Contents {
    pub fn read(path: &Path) -> Result<Self, Problem> {
        let file = File::open(path)?;
        Self::parse(file.metadata()?.len(), BufReader::new(file))
    }

    /// Every size that the header states is checked against the file's before memory is taken.
    pub fn parse(file_len: u64, mut file: impl Read) -> Result<Self, Problem> {
        let (header, data_len) = read_header(&mut file, file_len)?;
        let mut infos: Vec<_> = header.tensors().into_iter().collect();
        infos.sort_by_key(|(_, info)| info.data_offsets);
        if let Some((name, _)) =
            infos.iter().find(|(_, info)| info.data_offsets.1 as u64 > data_len)
        {
            refuse!("the file is cut short in the tensor `{name}`");
        }
        if data_len > header.data_len() as u64 {
            refuse!("{} bytes follow the last tensor", data_len - header.data_len() as u64);
        }
        let mut tensors = BTreeMap::new();
        for (name, TensorInfo { dtype, shape, data_offsets: (start, end) }) in infos {
            let mut bytes = vec![0; end - start];
            file.read_exact(&mut bytes)?;
            tensors.insert(name, Stored { dtype: *dtype, shape: shape.clone(), bytes });
        }
        Ok(Self { tensors, notes: header.metadata().clone().into_iter().flatten().collect() })
    }

    pub fn write(&self, file: &mut impl Write) -> io::Result<()> {
        // The widest numbers go first, so that every tensor is aligned.
        let mut tensors: Vec<_> = self.tensors.iter().collect();
        tensors.sort_by_key(|(_, stored)| std::cmp::Reverse(stored.dtype));
        let mut end = 0;
        let infos = tensors.iter().map(|&(name, Stored { dtype, shape, bytes })| {
            end += bytes.len();
            let data_offsets = (end - bytes.len(), end);
            (name.clone(), TensorInfo { dtype: *dtype, shape: shape.clone(), data_offsets })
        });
        let header = Metadata::new(Some(self.notes.clone().into_iter().collect()), infos.collect());
        // Sorted keys give equal contents equal bytes.
        let mut header = serde_json::to_value(header.map_err(io::Error::other)?)?;
        header.sort_all_objects();
        let mut header = header.to_string().into_bytes();
        header.resize(header.len().next_multiple_of(8), b' ');
        if header.len() as u64 > MAX_HEADER {
            return Err(io::Error::other("the names and notes exceed the format's 100 MB"));
        }
        file.write_all(&(header.len() as u64).to_le_bytes())?;
        file.write_all(&header)?;
        tensors.iter().try_for_each(|(_, stored)| file.write_all(&stored.bytes))
    }
}

/// The header, and how many bytes follow it.
fn read_header(file: &mut impl Read, file_len: u64) -> Result<(Metadata, u64), Problem> {
    let Some(after_prefix) = file_len.checked_sub(8) else {
        refuse!("{file_len} bytes are too few for a safetensors file");
    };
    let mut prefix = [0; 8];
    file.read_exact(&mut prefix)?;
    let len = u64::from_le_bytes(prefix);
    if len > MAX_HEADER {
        refuse!("this is not a safetensors file (from PyTorch, use `safetensors.torch.save_file`)");
    }
    let Some(data_len) = after_prefix.checked_sub(len) else {
        refuse!("the file is cut short in its header, or is not a safetensors file");
    };
    match serde_json::from_reader(file.take(len)) {
        Ok(header) => Ok((header, data_len)),
        Err(error) => refuse!("the safetensors header is not valid: {error}"),
    }
}
