//! The kernels against plain arithmetic, at the level in use. `TAPEGRAD_SIMD` picks another.

mod contractions;
mod copies;
mod functions;
mod sums;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use tapegrad_kernels::{Float, Instruction, Kind, Operand};

fn rng() -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(0)
}

/// Runs one instruction. `strides` has a list for the output and then for each input.
fn execute<T: Float>(
    kind: Kind,
    extents: &[usize],
    strides: &[&[usize]],
    output: &mut [T],
    inputs: &[&[T]],
) {
    let operand = |(buffer, &strides): (u32, &&[usize])| Operand {
        buffer,
        offset: 0,
        strides: strides.into(),
        advance: 0,
    };
    let operands = (0..).zip(strides).map(operand).collect();
    let instruction = Instruction { kind, extents: extents.into(), operands };
    T::backend().prepare(&instruction).run(output, inputs);
}
