//! Models and trainers in safetensors files.

mod error;
mod format;
mod trainer;

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

pub use error::CheckpointError;
use error::{Problem, refuse};
use format::{Contents, Stored};
use tapegrad_autodiff::{Float, Param, Tensor};

use crate::Module;

const VERSION_KEY: &str = "tapegrad.version";
const VERSION: u32 = 1;
/// The most axes that a [`Tensor`] has.
const MAX_RANK: usize = 16;
/// Starts the names of a trainer's tensors, which loading a model alone passes over.
const TRAINER: &str = "trainer/";

/// The named tensors and text notes of a safetensors file, in memory.
///
/// [`Module::save`], [`Module::load`], [`Trainer::save`](crate::Trainer::save) and
/// [`Trainer::load`](crate::Trainer::load) cover the usual cases. Use this type to keep notes
/// with a model, to look into a file before making the model, or to load a part.
#[derive(Clone)]
pub struct Checkpoint {
    /// What errors name.
    path: PathBuf,
    contents: Contents,
}

impl Checkpoint {
    /// A copy of the model's parameters and buffers.
    ///
    /// # Panics
    /// If two of them have the same path.
    #[track_caller]
    pub fn of<T: Float, M: Module<T> + ?Sized>(model: &M) -> Self {
        let mut contents = Contents::default();
        for (name, param) in uniquely_named(model) {
            contents.tensors.insert(name, Stored::new(&param.value().values(), param.shape()));
        }
        Self { path: "the checkpoint".into(), contents }.with_note(VERSION_KEY, VERSION)
    }

    /// Reads a file. Its tensors may be f64, f32, f16 or bf16, or PyTorch's i64 and bool buffers.
    ///
    /// # Errors
    /// If it is missing, damaged, of another kind, or from a later version of the format.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, CheckpointError> {
        Self::checked(path.as_ref(), Contents::read(path.as_ref()))
    }

    /// Reads rank 0's file on every rank, so that machines need no common disk.
    #[cfg(feature = "mpi")]
    fn open_shared(path: &Path) -> Result<Self, CheckpointError> {
        let bytes = crate::distributed::link::read_file(path).map_err(Problem::from);
        Self::checked(path, bytes.and_then(|bytes| Contents::parse(bytes.len() as u64, &*bytes)))
    }

    fn checked(path: &Path, contents: Result<Contents, Problem>) -> Result<Self, CheckpointError> {
        let check = |contents: Contents| match contents.notes.get(VERSION_KEY) {
            Some(version) if version.parse() != Ok(VERSION) => {
                refuse!("the format's version is {version}, and this release reads {VERSION}")
            }
            _ => Ok(Self { path: path.to_owned(), contents }),
        };
        contents.and_then(check).map_err(|problem| problem.in_file(path))
    }

    /// Writes a new file beside `path`, flushes it to the disk and renames it.
    ///
    /// # Errors
    /// If that fails. An older file at `path` is then still whole, as it is if the process dies.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), CheckpointError> {
        tapegrad_data::replace_file(path.as_ref(), |file| self.contents.write(file))
            .map_err(|error| Problem::from(error).in_file(path.as_ref()))
    }

    /// Adds text to the file's metadata. Keys that start with `tapegrad.` are the library's.
    pub fn with_note(mut self, key: &str, value: impl ToString) -> Self {
        self.contents.notes.insert(key.to_owned(), value.to_string());
        self
    }

    /// Text from the file's metadata.
    pub fn note(&self, key: &str) -> Option<&str> {
        self.contents.notes.get(key).map(String::as_str)
    }

    /// The name and shape of each of the model's tensors, sorted by name.
    pub fn shapes(&self) -> impl Iterator<Item = (&str, &[usize])> {
        let all = self.contents.tensors.iter().map(|(name, stored)| (&**name, &*stored.shape));
        all.filter(|(name, _)| !name.starts_with(TRAINER))
    }

    /// One tensor.
    ///
    /// # Errors
    /// If it is absent, or `T` cannot hold its values.
    pub fn tensor<T: Float>(&self, name: &str) -> Result<Tensor<T>, CheckpointError> {
        let read = || {
            let stored = self.stored(name)?;
            // With no elements, the file's size puts no bound on the other axes.
            let size = stored
                .shape
                .iter()
                .try_fold(1_u32, |size, &len| size.checked_mul(len.max(1).try_into().ok()?));
            if stored.shape.len() > MAX_RANK || stored.shape.contains(&0) && size.is_none() {
                refuse!("the tensor `{name}` has the unsupported shape {:?}", stored.shape);
            }
            Ok(Tensor::from_vec(stored.values(name)?, &stored.shape))
        };
        read().map_err(|problem| problem.in_file(&self.path))
    }

    /// Keeps the tensors for which `rename` returns a name, under that name: to load a part of a
    /// model, or a file whose names differ. A trainer's state is dropped.
    ///
    /// # Panics
    /// If two tensors get the same name.
    #[track_caller]
    pub fn renamed(mut self, mut rename: impl FnMut(&str) -> Option<String>) -> Self {
        self.contents.notes.retain(|key, _| key == VERSION_KEY || !key.starts_with("tapegrad."));
        for (old, stored) in std::mem::take(&mut self.contents.tensors) {
            if let Some(new) =
                Some(&*old).filter(|old| !old.starts_with(TRAINER)).and_then(&mut rename)
            {
                let earlier = self.contents.tensors.insert(new, stored);
                assert!(earlier.is_none(), "renamed: the new name of `{old}` is already taken");
            }
        }
        self
    }

    /// Gives each of the model's parameters and buffers the tensor of its name.
    ///
    /// # Errors
    /// If either side has a tensor that the other lacks, or a shape differs. Nothing has then changed.
    #[track_caller]
    pub fn restore<T: Float, M: Module<T> + ?Sized>(
        &self,
        model: &mut M,
    ) -> Result<(), CheckpointError> {
        let values = self.values_for(&uniquely_named(model));
        let values = values.map_err(|problem| problem.in_file(&self.path))?;
        for (param, values) in model.params_mut().into_iter().zip(values) {
            param.values_mut().copy_from_slice(&values);
        }
        Ok(())
    }

    fn values_for<T: Float>(&self, params: &[(String, &Param<T>)]) -> Result<Vec<Vec<T>>, Problem> {
        self.check_fits(params)?;
        params.iter().map(|(name, param)| self.values(name, param.shape())).collect()
    }

    fn check_fits<T: Float>(&self, params: &[(String, &Param<T>)]) -> Result<(), Problem> {
        let wanted: BTreeSet<&str> = params.iter().map(|(name, _)| &**name).collect();
        let present: BTreeSet<&str> = self.shapes().map(|(name, _)| name).collect();
        let differences = [("file", &wanted - &present), ("model", &present - &wanted)];
        let differences: Vec<_> = differences
            .iter()
            .filter(|(_, names)| !names.is_empty())
            .map(|(side, names)| format!("the {side} has no {}", listed(names)))
            .collect();
        if !differences.is_empty() {
            refuse!("{}", differences.join(", and "));
        }
        params.iter().try_for_each(|(name, param)| self.shaped(name, param.shape()).map(drop))
    }

    fn stored(&self, name: &str) -> Result<&Stored, Problem> {
        let Some(stored) = self.contents.tensors.get(name) else {
            refuse!("the file has no `{name}`");
        };
        Ok(stored)
    }

    fn shaped(&self, name: &str, shape: &[usize]) -> Result<&Stored, Problem> {
        let stored = self.stored(name)?;
        if stored.shape != shape {
            refuse!("`{name}` has shape {:?} in the file but {shape:?} in the model", stored.shape);
        }
        Ok(stored)
    }

    fn values<T: Float>(&self, name: &str, shape: &[usize]) -> Result<Vec<T>, Problem> {
        self.shaped(name, shape)?.values(name)
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.shapes()).finish()
    }
}

#[track_caller]
fn uniquely_named<T: Float, M: Module<T> + ?Sized>(model: &M) -> Vec<(String, &Param<T>)> {
    let (params, mut seen) = (model.named_params(), BTreeSet::new());
    if let Some((name, _)) = params.iter().find(|(name, _)| !seen.insert(name.clone())) {
        panic!("checkpoint: two parameters of the model have the path `{name}`");
    }
    params
}

fn listed(names: &BTreeSet<&str>) -> String {
    const SHOWN: usize = 5;
    let shown = names.iter().copied().take(SHOWN).collect::<Vec<_>>().join("`, `");
    match names.len().saturating_sub(SHOWN) {
        0 => format!("`{shown}`"),
        more => format!("`{shown}` and {more} more"),
    }
}
