//! Remembers the kernels chosen for an op on given layouts. Choosing them takes longer than
//! running them on small tensors, and loops meet the same few again and again.

use std::any::Any;
use std::cell::RefCell;
use std::hash::{Hash, Hasher};

use rustc_hash::FxHashMap;
use tapegrad_kernels::{Float, Prepared};

use crate::plan::lower::{Located, Work, lower};
use crate::tensor::Layout;

/// Each thread starts afresh once it has met this many.
const REMEMBERED: usize = 2048;

type Known = FxHashMap<Box<[u64]>, Box<dyn Any>>;
type Kernels<T> = Vec<Box<dyn Prepared<T>>>;

/// Everything that decides the kernels, as words. `Hash` spells values out without ambiguity.
#[derive(Default)]
struct Signature(Vec<u64>);

impl Hasher for Signature {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        for chunk in bytes.chunks(8) {
            self.0.push(chunk.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)));
        }
    }

    #[inline]
    fn write_usize(&mut self, word: usize) {
        self.0.push(word as u64);
    }

    fn finish(&self) -> u64 {
        unreachable!("a signature is compared whole")
    }
}

thread_local! {
    /// With the latest signature, whose memory serves the next.
    static KNOWN: RefCell<(Known, Signature)> = RefCell::default();
}

/// Computes `work` into the dense `output` of `shape`. Each input's slice starts at its first element.
pub(super) fn run<T: Float>(
    work: Work<'_>,
    shape: &[usize],
    layouts: &[&Layout],
    output: &mut [T],
    inputs: &[&[T]],
) {
    KNOWN.with_borrow_mut(|(known, signature)| {
        signature.0.clear();
        (size_of::<T>(), work, layouts.len()).hash(signature);
        let mut spell = |dims: &[usize]| {
            signature.write_usize(dims.len());
            signature.0.extend(dims.iter().map(|&dim| dim as u64));
        };
        spell(shape);
        for layout in layouts {
            spell(&layout.shape);
            spell(&layout.strides);
        }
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
