//! Remembers the kernels chosen for an op on given layouts. Choosing them takes longer than
//! running them on small tensors, and loops meet the same few again and again.

use std::any::Any;
use std::cell::RefCell;
use std::hash::{Hash, Hasher};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tapegrad_kernels::{Float, Prepared};

use crate::plan::lower::{Located, Work, lower};
use crate::tensor::Layout;

/// Each thread starts afresh once it has met this many.
const REMEMBERED: usize = 2048;

type Kernels<T> = Vec<Box<dyn Prepared<T>>>;

/// Everything that decides the kernels, as words. `Hash` spells values out without ambiguity.
#[derive(Default)]
struct Signature(SmallVec<[u64; 32]>);

impl Hasher for Signature {
    fn write(&mut self, bytes: &[u8]) {
        for chunk in bytes.chunks(8) {
            self.0.push(chunk.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)));
        }
    }

    fn write_usize(&mut self, word: usize) {
        self.0.push(word as u64);
    }

    fn finish(&self) -> u64 {
        unreachable!("a signature is compared whole")
    }
}

thread_local! {
    static KNOWN: RefCell<FxHashMap<Box<[u64]>, Box<dyn Any>>> = RefCell::default();
}

/// Computes `work` into the dense `output` of `shape`. Each input's slice starts at its first element.
pub(super) fn run<T: Float>(
    work: Work<'_>,
    shape: &[usize],
    layouts: &[&Layout],
    output: &mut [T],
    inputs: &[&[T]],
) {
    let mut signature = Signature::default();
    (size_of::<T>(), work, layouts.len()).hash(&mut signature);
    for dims in
        layouts.iter().flat_map(|layout| [&layout.shape[..], &layout.strides]).chain([shape])
    {
        signature.write_usize(dims.len());
        dims.iter().for_each(|&dim| signature.write_usize(dim));
    }
    KNOWN.with_borrow_mut(|known| {
        let kernels = match known.get(&signature.0[..]) {
            Some(kernels) => kernels,
            None => {
                if known.len() >= REMEMBERED {
                    known.clear();
                }
                known
                    .entry(signature.0[..].into())
                    .or_insert(Box::new(prepare::<T>(work, shape, layouts)))
            }
        };
        let kernels: &Kernels<T> = kernels.downcast_ref().expect("the signature holds the type");
        kernels.iter().for_each(|kernel| kernel.run(output, inputs));
    });
}

fn prepare<T: Float>(work: Work<'_>, shape: &[usize], layouts: &[&Layout]) -> Kernels<T> {
    let located = |(buffer, &layout): (u32, &&Layout)| {
        Located::new(buffer, Layout { offset: 0, ..layout.clone() })
    };
    let (inputs, mut kernels) = ((1..).zip(layouts).map(located).collect::<Vec<_>>(), Vec::new());
    let out = Located::new(0, Layout::dense(shape));
    lower(work, &out, &inputs.iter().collect::<Vec<_>>(), &mut |instruction| {
        kernels.push(T::backend().prepare(&instruction))
    });
    kernels
}
