//! What a device offers to the rest of the engine.

use std::slice::IterMut;
use std::sync::atomic::AtomicU64;

use crate::math::{Binary, Unary};
use crate::program::{Instruction, Program};
use crate::update::{Gradient, Update};

/// Runs instructions on numbers of type `T`.
///
/// Methods panic on an operand that reaches outside its slice.
pub trait Backend<T>: Sync {
    /// Checks a program and chooses its kernels.
    fn compile(&self, program: &Program) -> Box<dyn Executable<T>>;
    /// A rough cost, by which to choose among programs that compute the same. It depends on the
    /// shapes and the kind of processor alone.
    fn estimate(&self, program: &Program) -> f64;
    /// How many numbers its vectors hold.
    fn lanes(&self) -> usize;
    /// Checks one instruction and chooses its kernel.
    fn prepare(&self, instruction: &Instruction) -> Box<dyn Prepared<T>>;
    /// One function of one number, with the same bits as an instruction gives.
    fn unary(&self, function: Unary, x: T) -> T;
    /// [`crate::Formula::Chain`] on single numbers.
    fn chain(&self, function: Unary, sources: [T; 3]) -> T;
    /// One function of two numbers, with the same bits as an instruction gives.
    fn binary(&self, function: Binary, a: T, b: T) -> T;
    /// The dot product, summed in `f64`.
    fn dot(&self, a: &[T], b: &[T]) -> f64;
    /// Writes each index as a number, and returns the largest index or else zero.
    fn positions(&self, indices: &[usize], numbers: &mut [T]) -> usize;
    /// Whether no value, times `scale`, is NaN or infinite.
    fn all_finite(&self, values: &[T], scale: T) -> bool;
    /// Moves `weights` against `gradient`. `moments` has a value a weight for each of the
    /// rule's [moments](crate::Rule::moments).
    fn update(
        &self,
        update: &Update,
        weights: &mut [T],
        gradient: Gradient<'_, T>,
        moments: &mut [&mut [T]],
    );
}

/// One instruction, ready to run.
pub trait Prepared<T> {
    /// Runs it. Buffer 0 is `output` and buffer `i + 1` is `inputs[i]`.
    fn run(&self, output: &mut [T], inputs: &[&[T]]);
}

/// A compiled [`Program`].
pub trait Executable<T>: Send {
    /// Runs the program once. `arena` grows to the size that it needs and may be shared among
    /// programs. `nanoseconds`, unless empty, gains each instruction's time, in program order.
    fn run(
        &mut self,
        bindings: &mut dyn Bindings<T>,
        arena: &mut Vec<T>,
        nanoseconds: &[AtomicU64],
    );
}

/// The memory and callbacks that one run of a program works on.
pub trait Bindings<T> {
    /// Hands over every input and then every output, each in order, for the length of the run,
    /// and returns what serves [`crate::Call`] stages.
    fn lend<'a>(&'a mut self, to: &mut Loan<'a, '_, T>) -> &'a dyn Callee<T>;
}

/// Serves the [`crate::Call`] stages of a program.
pub trait Callee<T> {
    /// Fills `output` with the result of `function` on `inputs`.
    fn call(&self, function: u32, inputs: &[&[T]], output: &mut [T]);
}

/// Memory that a program addresses.
pub(crate) struct Memory<T> {
    /// Valid only during a run.
    pub start: *mut T,
    /// How much of it the program needs.
    pub len: usize,
}

// SAFETY: the address is followed only during the run that set it, by a checked program.
unsafe impl<T> Send for Memory<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Memory<T> {}

/// Collects the slices that are lent to a run.
pub struct Loan<'a, 'list, T> {
    /// The memories that have not been lent yet.
    pub(crate) inputs: IterMut<'list, Memory<T>>,
    pub(crate) outputs: IterMut<'list, Memory<T>>,
    // Invariant in `'a`, so that a shorter borrow cannot be passed off as a long one.
    pub(crate) borrows: std::marker::PhantomData<&'a mut &'a mut [T]>,
}

impl<'a, T> Loan<'a, '_, T> {
    /// Lends the next input.
    #[inline]
    pub fn input(&mut self, values: &'a [T]) {
        Self::fill(&mut self.inputs, std::ptr::from_ref(values).cast_mut());
    }

    /// Lends the next output.
    #[inline]
    pub fn output(&mut self, values: &'a mut [T]) {
        Self::fill(&mut self.outputs, values);
    }

    #[inline]
    fn fill(memories: &mut IterMut<'_, Memory<T>>, values: *mut [T]) {
        // A memory that is refused stays to be lent, even if the panic is caught.
        let needed = memories.as_slice().first().map_or(0, |memory| memory.len);
        assert!(values.len() >= needed, "an input or output is too short");
        if let Some(memory) = memories.next() {
            memory.start = values.cast();
        }
    }
}
