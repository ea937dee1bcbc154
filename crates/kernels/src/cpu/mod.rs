//! The backend for processors.

mod check;
mod contract;
mod copy;

mod expression;
mod few_terms;
mod index;
mod loss;
mod map;
mod nest;
mod random;
mod reclaim;
mod reduce;
mod run;
mod scratch;
mod slices;
mod update;

use std::cell::RefCell;
use std::sync::Arc;

use nest::{Nest, Pointers};
use rustc_hash::FxHashMap;

use crate::backend::{Backend, Executable, Prepared};
use crate::math::{Binary, Unary};
use crate::program::{Formula, Instruction, Kind, Operand, Program, Stage};
use crate::simd::Element;
use crate::update::{Gradient, Update};

/// An instruction with its loops ordered and its routines chosen.
trait Kernel<T>: Send + Sync {
    /// # Safety
    /// `at` holds the start of each operand of a checked instruction, and no other thread writes
    /// what it touches or touches what it writes.
    unsafe fn run(&self, at: &Pointers<T>);

    /// A rough count of the cycles that one core takes. Kernels that no layout speeds up say none.
    fn cycles(&self) -> usize {
        0
    }
}

/// The kernel of an instruction that has nothing to write.
struct Idle;

impl<T> Kernel<T> for Idle {
    unsafe fn run(&self, _: &Pointers<T>) {}
}

fn prepare<T: Element>(instruction: &Instruction) -> Box<dyn Kernel<T>> {
    if check::writes_nothing(instruction) {
        return Box::new(Idle);
    }
    let axes = nest::axes_of(instruction);
    match instruction.kind {
        Kind::Map(formula) => Box::new(map::Map::new(formula, axes)),
        Kind::Reduce(fold) => reduce::prepare(fold, axes),
        Kind::Contract { addend, epilogue, sparse } => {
            contract::prepare(axes, addend, epilogue, sparse)
        }
        Kind::Gather { bound, pitch } => Box::new(index::Indexed::new::<false>(axes, bound, pitch)),
        Kind::Scatter { bound, pitch } => Box::new(index::Indexed::new::<true>(axes, bound, pitch)),
        Kind::Loss { loss, scale } => {
            let loops = [0, 1].map(|number| nest::axis_of(instruction, number));
            Box::new(loss::LossAndSlope::new(loss, f64::from_bits(scale), loops))
        }
        Kind::Random => Box::new(random::Random { len: instruction.extents[0] }),
    }
}

/// One kernel for all instructions with the same loops. An unrolled loop has thousands of those,
/// and kernels of their own would not stay in cache.
#[derive(Default)]
struct Kernels<T>(RefCell<FxHashMap<(Kind, Nest), Shared<T>>>);

type Shared<T> = Arc<dyn Kernel<T>>;

impl<T: Element> Kernels<T> {
    fn of(&self, instruction: &Instruction) -> Shared<T> {
        let (mut known, loops) = (self.0.borrow_mut(), nest::axes_of(instruction));
        known
            .entry((instruction.kind, loops))
            .or_insert_with(|| prepare(instruction).into())
            .clone()
    }
}

/// An instruction outside any program.
struct Single<T> {
    kernel: Box<dyn Kernel<T>>,
    /// Each operand's buffer and offset, and the least length of that buffer.
    operands: Vec<(usize, usize, usize)>,
}

impl<T> Prepared<T> for Single<T> {
    fn run(&self, output: &mut [T], inputs: &[&[T]]) {
        let (mut at, output) = (Pointers::null(), std::ptr::from_mut(output));
        for (pointer, &(buffer, offset, least_len)) in at.0.iter_mut().zip(&self.operands) {
            let slice = if buffer == 0 {
                output
            } else {
                std::ptr::from_ref(inputs[buffer - 1]).cast_mut()
            };
            assert!(
                slice.len() >= least_len,
                "buffer {buffer} has {} of {least_len} numbers",
                slice.len()
            );
            *pointer = slice.cast::<T>().wrapping_add(offset);
        }
        // SAFETY: the instruction was checked, its slices are long enough, and only `output` is written.
        unsafe { self.kernel.run(&at) }
    }
}

pub(crate) struct Cpu;

impl<T: Element> Backend<T> for Cpu {
    fn compile(&self, program: &Program) -> Box<dyn Executable<T>> {
        Box::new(run::Compiled::new(program))
    }

    fn estimate(&self, program: &Program) -> f64 {
        let kernels = Kernels::<T>::default();
        let cycles = |list: &[Instruction]| {
            list.iter().map(|it| kernels.of(it).cycles() as f64).sum::<f64>()
        };
        let stage = |stage: &Stage| match stage {
            Stage::Whole(instruction) => cycles(std::slice::from_ref(instruction)),
            // With one block a group, all wait for the full ones.
            Stage::Blocks(it) if it.groups * it.block_rows >= it.rows => {
                cycles(&it.body) * it.groups as f64
            }
            Stage::Blocks(it) => {
                cycles(&it.body) * (it.rows / it.block_rows) as f64 + cycles(&it.tail)
            }
            Stage::Call(_) => 0.0,
        };
        program.stages.iter().map(stage).sum()
    }

    fn lanes(&self) -> usize {
        crate::simd::lanes::<T>()
    }

    fn prepare(&self, instruction: &Instruction) -> Box<dyn Prepared<T>> {
        check::instruction(instruction, |_| usize::MAX, |a, b| a == b);
        let writes_output =
            instruction.kind.destinations() == 1 && instruction.operands[0].buffer == 0;
        assert!(writes_output, "an instruction must write its output and nothing else");
        let operand = |(number, it): (usize, &Operand)| {
            (it.buffer as usize, it.offset, check::least_len(instruction, number))
        };
        Box::new(Single {
            kernel: prepare(instruction),
            operands: instruction.operands.iter().enumerate().map(operand).collect(),
        })
    }

    fn unary(&self, function: Unary, x: T) -> T {
        map::on_numbers(Formula::Unary(function), [x; 3])
    }

    fn chain(&self, function: Unary, sources: [T; 3]) -> T {
        map::on_numbers(Formula::Chain(function), sources)
    }

    fn binary(&self, function: Binary, a: T, b: T) -> T {
        map::on_numbers(Formula::Binary(function), [a, b, b])
    }

    fn dot(&self, a: &[T], b: &[T]) -> f64 {
        slices::dot(a, b)
    }

    fn positions(&self, indices: &[usize], numbers: &mut [T]) -> usize {
        slices::positions(indices, numbers)
    }

    fn all_finite(&self, values: &[T], scale: T) -> bool {
        update::all_finite(values, scale)
    }

    fn update(
        &self,
        update: &Update,
        weights: &mut [T],
        gradient: Gradient<'_, T>,
        moments: &mut [&mut [T]],
    ) {
        match gradient {
            Gradient::Whole(gradient) => update::apply(update, weights, gradient, moments),
            Gradient::Factors(product) => {
                contract::update::apply(update, weights, product, moments)
            }
        }
    }
}
