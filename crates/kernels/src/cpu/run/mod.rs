//! Runs a whole program.

mod blocks;
mod hints;
mod script;

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use blocks::InBlocks;
use script::Script;
use smallvec::SmallVec;

use super::nest::{OPERANDS, Pointers};

use super::{Kernels, Shared, check};
use crate::backend::{Bindings, Callee, Executable, Loan, Memory};
use crate::program::{Buffer, Instruction, Place, Program, Span, Stage};
use crate::simd::Element;

/// The numbers of the memories. Inputs and then outputs follow these.
const ARENA: usize = 0;
const PARTIAL: usize = 1;
const LOCAL: usize = 2;
const BOUND: usize = 3;

/// Where an operand starts.
#[derive(Clone, Copy)]
struct Address {
    memory: usize,
    offset: usize,
    advance: usize,
}

/// A start and a length.
type Range = (Address, usize);

#[derive(Clone)]
struct Step<T> {
    kernel: Shared<T>,
    addresses: SmallVec<Address, OPERANDS>,
    /// Its place among the program's instructions.
    number: usize,
}

enum Part<T> {
    Whole(Step<T>),
    Script(Script<T>),
    Blocks(InBlocks<T>),
    /// The last span is the output.
    Call {
        function: u32,
        spans: Vec<Range>,
        number: usize,
    },
}

pub(super) struct Compiled<T> {
    parts: Vec<Part<T>>,
    memories: Vec<Memory<T>>,
    inputs: usize,
}

/// Which block a step is working on.
#[derive(Clone, Copy)]
struct Position<T> {
    row: usize,
    group: usize,
    local: *mut T,
}

impl<T: Element> Compiled<T> {
    pub fn new(program: &Program) -> Self {
        check::program(program);
        let input_count = |buffer: &Buffer| {
            if let Place::Input(number) = buffer.place { number as usize + 1 } else { 0 }
        };
        let inputs = program.buffers.iter().map(input_count).max().unwrap_or(0);
        let memory_of = |place| match place {
            Place::Arena => ARENA,
            Place::Partial => PARTIAL,
            Place::Local => LOCAL,
            Place::Input(number) => BOUND + number as usize,
            Place::Output(number) => BOUND + inputs + number as usize,
        };
        let mut lens = vec![0; BOUND + inputs];
        for buffer in &program.buffers {
            let memory = memory_of(buffer.place);
            lens.resize(lens.len().max(memory + 1), 0);
            lens[memory] = lens[memory].max(buffer.start + buffer.len);
        }
        let address = |buffer: u32, offset: usize, advance: usize| {
            let buffer = &program.buffers[buffer as usize];
            Address {
                memory: memory_of(buffer.place),
                offset: buffer.start.wrapping_add(offset),
                advance,
            }
        };
        let (kernels, count) = (Kernels::default(), std::cell::Cell::new(0));
        let next_number = || count.replace(count.get() + 1);
        let step = |instruction: &Instruction, number: usize| {
            let addresses = instruction
                .operands
                .iter()
                .map(|it| address(it.buffer, it.offset, it.advance))
                .collect();
            Step { kernel: kernels.of(instruction), addresses, number }
        };
        let mut parts = Vec::new();
        for stage in &program.stages {
            match stage {
                Stage::Whole(instruction) => {
                    push_whole(&mut parts, instruction, step(instruction, next_number()))
                }
                Stage::Blocks(it) => {
                    let blocks = InBlocks::new(it, &program.buffers, step, next_number, address);
                    parts.push(Part::Blocks(blocks));
                }
                Stage::Call(call) => {
                    let span = |span: &Span| (address(span.buffer, span.offset, 0), span.len);
                    let spans = call.inputs.iter().chain([&call.output]).map(span).collect();
                    parts.push(Part::Call {
                        function: call.function,
                        spans,
                        number: next_number(),
                    });
                }
            }
        }
        let memories = lens.into_iter().map(|len| Memory { start: std::ptr::null_mut(), len });
        Self { parts, memories: memories.collect(), inputs }
    }
}

/// Adds an instruction that runs whole, to a script if it is small enough.
fn push_whole<T: Element>(parts: &mut Vec<Part<T>>, instruction: &Instruction, step: Step<T>) {
    if let Some(Part::Script(script)) = parts.last_mut() {
        if !script.take(instruction, &step) {
            parts.push(Part::Whole(step));
        }
    } else {
        let mut script = Script::new(step.number);
        let is_taken = script.take(instruction, &step);
        parts.push(if is_taken { Part::Script(script) } else { Part::Whole(step) });
    }
}

/// One run of a program whose memories are all long enough.
struct Run<'a, T> {
    memories: &'a [Memory<T>],
    nanoseconds: &'a [AtomicU64],
}

impl<T: Element> Run<'_, T> {
    #[inline(always)]
    fn timed(&self, number: usize, work: impl FnOnce()) {
        let clock = self.nanoseconds.get(number).map(|total| (total, Instant::now()));
        work();
        if let Some((total, start)) = clock {
            total.fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
        }
    }

    #[inline(always)]
    fn start_of(&self, address: &Address) -> *mut T {
        self.memories[address.memory].start.wrapping_add(address.offset)
    }

    /// # Safety
    /// The step is of this run's program, at a position that its stage allows.
    #[inline(always)]
    unsafe fn step(&self, step: &Step<T>, block: Option<Position<T>>) {
        let mut at = Pointers::null();
        for (pointer, address) in at.0.iter_mut().zip(&step.addresses) {
            *pointer = match (block, address.memory) {
                (None, _) => self.start_of(address),
                (Some(block), LOCAL) => {
                    block.local.wrapping_add(address.offset + block.row * address.advance)
                }
                (Some(block), PARTIAL) => {
                    self.start_of(address).wrapping_add(block.group * address.advance)
                }
                (Some(block), _) => {
                    self.start_of(address).wrapping_add(block.row * address.advance)
                }
            };
        }
        // SAFETY: the program was checked, and its memories are long enough.
        self.timed(step.number, || unsafe { step.kernel.run(&at) });
    }

    /// # Safety
    /// The part is of this run's program, and `local_len` is what that needs for a block.
    unsafe fn part(&self, part: &Part<T>, local_len: usize, callee: &dyn Callee<T>) {
        match *part {
            // SAFETY: passed on from the caller.
            Part::Whole(ref step) => unsafe { self.step(step, None) },
            // SAFETY: as above.
            Part::Script(ref script) => unsafe { script.run(self) },
            // SAFETY: as above.
            Part::Blocks(ref blocks) => unsafe { blocks.run(self, local_len) },
            Part::Call { function, ref spans, number } => {
                let start = |&(ref address, len): &Range| match len {
                    0 => std::ptr::dangling_mut(),
                    _ => self.start_of(address),
                };
                let (output, inputs) = spans.split_last().expect("a call has an output");
                // SAFETY: checked spans lie in their memories, and the output overlaps no input.
                unsafe {
                    let inputs =
                        inputs.iter().map(|span| std::slice::from_raw_parts(start(span), span.1));
                    let inputs: SmallVec<&[T], 4> = inputs.collect();
                    let output = std::slice::from_raw_parts_mut(start(output), output.1);
                    self.timed(number, || callee.call(function, &inputs, output));
                }
            }
        }
    }
}

impl<T: Element> Executable<T> for Compiled<T> {
    fn run(
        &mut self,
        bindings: &mut dyn Bindings<T>,
        arena: &mut Vec<T>,
        nanoseconds: &[AtomicU64],
    ) {
        const ALIGNMENT: usize = 64;
        let arena_len = self.memories[ARENA].len.max(self.memories[PARTIAL].len);
        let padded = arena_len.checked_add(ALIGNMENT).expect("the arena is too large");
        if arena.len() < padded {
            *arena = Vec::new();
            *arena = vec![T::zero(); padded];
        }
        let start = arena.as_mut_ptr();
        let start = start.wrapping_add(start.align_offset(ALIGNMENT).min(ALIGNMENT));
        (self.memories[ARENA].start, self.memories[PARTIAL].start) = (start, start);

        let (inputs, outputs) = self.memories[BOUND..].split_at_mut(self.inputs);
        let mut loan =
            Loan { inputs: inputs.iter_mut(), outputs: outputs.iter_mut(), borrows: PhantomData };
        let callee = bindings.lend(&mut loan);
        assert!(loan.inputs.len() + loan.outputs.len() == 0, "an input or output is missing");

        let run = Run { memories: &self.memories, nanoseconds };
        for part in &self.parts {
            // SAFETY: the lengths were checked above, and the loans last until `callee` is dropped.
            unsafe { run.part(part, self.memories[LOCAL].len, callee) };
        }
    }
}
