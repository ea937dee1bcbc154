//! The checks that let kernels follow raw pointers: every operand stays inside its buffer, and
//! no two threads can meet.

use smallvec::SmallVec;

use crate::program::{
    Blocks, Buffer, Call, Epilogue, Fold, Formula, Instruction, Kind, Loss, Operand, Place,
    Program, RANDOM_KEY_LEN, Stage,
};

pub(super) fn sources_of(formula: Formula) -> usize {
    match formula {
        Formula::Zero => 0,
        Formula::Copy | Formula::Unary(_) => 1,
        Formula::Binary(_) => 2,
        Formula::Chain(_) | Formula::MulAdd | Formula::MulOrZeroAdd | Formula::Times(_) => 3,
    }
}

fn sums(kind: Kind) -> bool {
    matches!(kind, Kind::Reduce(_) | Kind::Contract { .. })
}

fn destinations(instruction: &Instruction) -> &[Operand] {
    &instruction.operands[..instruction.kind.destinations()]
}

/// An empty sum still writes its zero.
pub(super) fn writes_nothing(instruction: &Instruction) -> bool {
    let mut loops = instruction.extents.iter().zip(&instruction.operands[0].strides);
    loops.any(|(&len, &stride)| len == 0 && (stride > 0 || !sums(instruction.kind)))
}

/// The last step and the stride of every loop that moves an operand, indices and keys included.
fn moves(instruction: &Instruction, number: usize) -> impl Iterator<Item = (usize, usize)> {
    let hidden = match (instruction.kind, number) {
        (Kind::Gather { bound, pitch }, 1) | (Kind::Scatter { bound, pitch }, 0) => (bound, pitch),
        (Kind::Random, 1) => (RANDOM_KEY_LEN, 1),
        _ => (1, 0),
    };
    let loops = instruction
        .extents
        .iter()
        .copied()
        .zip(instruction.operands[number].strides.iter().copied());
    loops.chain([hidden]).map(|(len, stride)| (len.saturating_sub(1), stride))
}

fn reach(start: usize, moves: impl Iterator<Item = (usize, usize)>) -> usize {
    moves.fold(start, |end, (steps, stride)| end.saturating_add(steps.saturating_mul(stride)))
}

/// Whether the loops that move an operand, each with its last step and its stride, never bring it
/// to one place twice.
pub(super) fn are_distinct(moves: impl IntoIterator<Item = (usize, usize)>) -> bool {
    let moving = moves.into_iter().filter(|&(steps, stride)| steps > 0 && stride > 0);
    let mut moves: SmallVec<_, 8> = moving.collect();
    moves.sort_unstable_by_key(|&(_, stride)| stride);
    (0..moves.len()).all(|i| reach(0, moves[..i].iter().copied()) < moves[i].1)
}

/// Whether an operand is never touched, because it has no elements.
fn is_untouched(instruction: &Instruction, number: usize) -> bool {
    let is_factor = matches!(
        (instruction.kind, number),
        (Kind::Reduce(_), 1..) | (Kind::Contract { .. }, 1 | 2)
    );
    let no_index = matches!(
        (instruction.kind, number),
        (Kind::Gather { bound: 0, .. }, 1) | (Kind::Scatter { bound: 0, .. }, 0)
    );
    writes_nothing(instruction) || no_index || (is_factor && instruction.extents.contains(&0))
}

/// How long an operand's buffer must be.
pub(super) fn least_len(instruction: &Instruction, number: usize) -> usize {
    let last = reach(instruction.operands[number].offset, moves(instruction, number));
    if is_untouched(instruction, number) { 0 } else { last.saturating_add(1) }
}

/// Checks an instruction, given each buffer's length and which buffers share memory.
pub(super) fn instruction(
    instruction: &Instruction,
    len_of: impl Fn(u32) -> usize,
    overlap: impl Fn(u32, u32) -> bool,
) {
    let Instruction { kind, extents, operands } = instruction;
    let sources = match *kind {
        Kind::Map(formula) => sources_of(formula),
        Kind::Reduce(fold) => 1 + usize::from(fold == Fold::Dot),
        Kind::Contract { addend, epilogue, .. } => {
            2 + usize::from(addend) + usize::from(matches!(epilogue, Epilogue::Chain(_)))
        }
        Kind::Gather { .. } | Kind::Scatter { .. } | Kind::Loss { .. } => 2,
        Kind::Random => 1,
    };
    let well_formed = operands.len() == kind.destinations() + sources
        && operands.iter().all(|operand| operand.strides.len() == extents.len());
    assert!(well_formed, "wrong operands in {instruction:?}");
    let out = &operands[0];
    for (number, operand) in
        operands.iter().enumerate().filter(|&(number, _)| !is_untouched(instruction, number))
    {
        let inside = reach(operand.offset, moves(instruction, number)) < len_of(operand.buffer);
        assert!(inside, "operand {number} leaves its buffer in {instruction:?}");
        for (written, it) in operands[..kind.destinations().min(number)].iter().enumerate() {
            let is_in_place = written == 0 && kind.may_overwrite(number) && operand == it;
            let apart = !overlap(operand.buffer, it.buffer) || is_in_place;
            assert!(apart, "operand {number} overlaps the destination in {instruction:?}");
        }
    }
    if writes_nothing(instruction) {
        return;
    }

    let kept: SmallVec<_, 8> = moves(instruction, 0).filter(|&(steps, _)| steps > 0).collect();
    let sound = match kind {
        Kind::Map(_) | Kind::Gather { .. } => kept.iter().all(|&(_, stride)| stride > 0),
        Kind::Scatter { .. } => true,
        Kind::Loss { loss, .. } => suits_loss(*loss, instruction),
        Kind::Random => extents.len() == 1 && kept.iter().all(|&(_, stride)| stride == 1),
        Kind::Reduce(_) | Kind::Contract { .. } => {
            // Each result has its own place, and what is read once for it stays put along sums.
            let mut summed = (0..extents.len()).filter(|&i| out.strides[i] == 0 && extents[i] != 1);
            are_distinct(kept)
                && summed.all(|i| operands.iter().skip(3).all(|operand| operand.strides[i] == 0))
        }
    };
    assert!(sound, "results collide in {instruction:?}");
}

fn suits_loss(loss: Loss, Instruction { extents, operands, .. }: &Instruction) -> bool {
    let &[rows, cols] = &extents[..] else { return false };
    let [slope, total, x, targets] = [0, 1, 2, 3].map(|number| &operands[number].strides[..]);
    let by_rows = [slope, x] == [[cols, 1]; 2];
    let by_columns = [slope, x].iter().all(|it| it[0] == 1 && it[1] >= rows.max(2));
    let wanted = if loss == Loss::Softmax { [1, 0] } else { [cols, 1] };
    rows * cols > 0 && total == [0, 0] && (by_rows || by_columns) && targets == wanted
}

/// The memory that a buffer is in. Partial sums are in the arena.
fn memory(buffer: &Buffer) -> Place {
    if buffer.place == Place::Partial { Place::Arena } else { buffer.place }
}

fn overlap(a: &Buffer, b: &Buffer) -> bool {
    memory(a) == memory(b) && a.start.max(b.start) < (a.start + a.len).min(b.start + b.len)
}

pub(super) fn program(program: &Program) {
    let buffer = |number: u32| &program.buffers[number as usize];
    assert!(program.buffers.iter().all(|buffer| buffer.start.checked_add(buffer.len).is_some()));
    let writable = |number: u32| {
        assert!(!matches!(buffer(number).place, Place::Input(_)), "an input is written")
    };
    let outside_blocks =
        |number: u32| assert!(buffer(number).place != Place::Local, "local memory outside a block");
    let check = |it: &Instruction| {
        instruction(it, |number| buffer(number).len, |a, b| overlap(buffer(a), buffer(b)));
        destinations(it).iter().for_each(|operand| writable(operand.buffer));
    };
    for stage in &program.stages {
        match stage {
            Stage::Whole(whole) => {
                check(whole);
                whole.operands.iter().for_each(|operand| outside_blocks(operand.buffer));
            }
            Stage::Blocks(stage) => {
                stage.instructions().for_each(check);
                blocks(stage, &program.buffers);
            }
            Stage::Call(Call { inputs, output, .. }) => {
                writable(output.buffer);
                for span in inputs.iter().chain([output]) {
                    outside_blocks(span.buffer);
                    assert!(
                        span.len == 0
                            || span.offset.saturating_add(span.len) <= buffer(span.buffer).len
                    );
                }
                assert!(
                    inputs
                        .iter()
                        .all(|input| !overlap(buffer(input.buffer), buffer(output.buffer)))
                );
            }
        }
    }
}

/// Checks that operands stay in their buffers as they advance, and that a buffer which any block
/// writes is cut into stripes, with each block (or group) touching only its own.
fn blocks(stage: &Blocks, buffers: &[Buffer]) {
    let &Blocks { rows, block_rows, groups, .. } = stage;
    assert!(
        0 < block_rows && block_rows <= rows && groups > 0,
        "blocks of {block_rows} in {rows} rows"
    );
    // Each list with the rows in its block and the first row of its last block.
    let full = stage.body.iter().chain(stage.openings.iter().map(|opening| &opening.1));
    let lists: [(Vec<_>, _, _); 3] = [
        (stage.setup.iter().collect(), block_rows, 0),
        (full.collect(), block_rows, rows - rows % block_rows - block_rows),
        (stage.tail.iter().collect(), rows % block_rows, rows - rows % block_rows),
    ];
    assert!(stage.tail.is_empty() || rows % block_rows > 0, "a tail with no rows");
    let mut written: Vec<Option<usize>> = vec![None; buffers.len()];
    for operand in stage.instructions().flat_map(destinations) {
        written[operand.buffer as usize] = Some(operand.advance);
    }
    let mut used = Vec::new();
    for (list_number, (list, height, last_row)) in lists.into_iter().enumerate() {
        for (it, number) in
            list.iter().flat_map(|it| (0..it.operands.len()).map(move |number| (it, number)))
        {
            let Operand { buffer, offset, advance, .. } = it.operands[number];
            let (writer, buffer) = (written[buffer as usize], &buffers[buffer as usize]);
            let (stripes, height, last) = match buffer.place {
                Place::Partial => (groups, 1, groups - 1),
                _ => (rows, height, last_row),
            };
            assert!(list_number > 0 || buffer.place == Place::Partial, "setup is for partial sums");
            if is_untouched(it, number) {
                continue;
            }
            let end = reach(offset, moves(it, number).chain([(last, advance)]));
            assert!(
                end < buffer.len,
                "operand {number} leaves its buffer in a late block of {it:?}"
            );
            if buffer.place == Place::Local {
                continue;
            }
            used.push((it.operands[number].buffer, writer.is_some()));
            if let Some(written_advance) = writer {
                let period = stripes.saturating_mul(advance).max(1);
                let within = reach(
                    offset % period,
                    moves(it, number).map(|(steps, stride)| (steps, stride % period)),
                );
                let own = advance == written_advance && within < height.saturating_mul(advance);
                assert!(own, "operand {number} reaches into another block in {it:?}");
            }
        }
    }

    // In order of address, a buffer must start after every written one before it has ended,
    // and a written one after all before it.
    used.sort_unstable_by_key(|&(number, _)| {
        (memory(&buffers[number as usize]), buffers[number as usize].start, number)
    });
    used.dedup();
    let (mut any_end, mut written_end) = ((Place::Input(0), 0), (Place::Input(0), 0));
    for (number, is_written) in used {
        let buffer = &buffers[number as usize];
        let (start, end) =
            ((memory(buffer), buffer.start), (memory(buffer), buffer.start + buffer.len));
        assert!(
            start >= if is_written { any_end } else { written_end },
            "blocks share the memory of {buffer:?}"
        );
        any_end = any_end.max(end);
        written_end = if is_written { end } else { written_end };
    }
}
