//! The backend for processors.

mod check;
mod contract;
mod copy;
mod index;
mod map;
mod nest;
mod random;
mod reduce;
mod run;
mod scratch;
mod update;

use nest::Pointers;

use crate::backend::{Backend, Executable};
use crate::math::{Binary, Unary};
use crate::program::{Formula, Instruction, Kind, Program};
use crate::simd::Element;
use crate::update::Update;

/// An instruction with its loops ordered and its routines chosen.
trait Kernel<T>: Send + Sync {
    /// # Safety
    /// `at` holds the start of each operand of a checked instruction, and no other thread writes
    /// what it touches or touches what it writes.
    unsafe fn run(&self, at: Pointers<T>);
}

/// The kernel of an instruction that has nothing to write.
struct Idle;

impl<T> Kernel<T> for Idle {
    unsafe fn run(&self, _: Pointers<T>) {}
}

fn prepare<T: Element>(instruction: &Instruction) -> Box<dyn Kernel<T>> {
    if check::writes_nothing(instruction) {
        return Box::new(Idle);
    }
    let axes = nest::axes_of(instruction);
    match instruction.kind {
        Kind::Map(formula) => Box::new(map::Map::new(formula, axes)),
        Kind::Reduce(fold) => reduce::prepare(fold, axes),
        Kind::Contract { addend, epilogue } => {
            Box::new(contract::Contract::new(axes, addend, epilogue))
        }
        Kind::Gather { bound, pitch } => {
            Box::new(index::Gather(index::Indexed::new(axes, bound, pitch)))
        }
        Kind::Scatter { bound, pitch } => {
            Box::new(index::Scatter(index::Indexed::new(axes, bound, pitch)))
        }
        Kind::Random => Box::new(random::Random { len: instruction.extents[0] }),
    }
}

pub(crate) struct Cpu;

impl<T: Element> Backend<T> for Cpu {
    fn compile(&self, program: &Program) -> Box<dyn Executable<T>> {
        Box::new(run::Compiled::new(program))
    }

    fn execute(&self, instruction: &Instruction, output: &mut [T], inputs: &[&[T]]) {
        let output = (output.as_mut_ptr(), output.len());
        let buffer = |buffer: u32| match buffer.checked_sub(1) {
            None => output,
            Some(input) => {
                (inputs[input as usize].as_ptr().cast_mut(), inputs[input as usize].len())
            }
        };
        check::instruction(instruction, |number| buffer(number).1, |a, b| a == b);
        assert_eq!(instruction.operands[0].buffer, 0, "an instruction must write its output");
        let mut at = Pointers::null();
        for (pointer, operand) in at.0.iter_mut().zip(&instruction.operands) {
            *pointer = buffer(operand.buffer).0.wrapping_add(operand.offset);
        }
        // SAFETY: the instruction was checked against these slices, and only `output` is written.
        unsafe { prepare(instruction).run(at) }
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

    fn all_finite(&self, values: &[T]) -> bool {
        update::all_finite(values)
    }

    fn update(&self, update: &Update, weights: &mut [T], gradient: &[T], state: &mut [T]) {
        update::apply(update, weights, gradient, state);
    }
}
