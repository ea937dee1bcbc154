//! Packs buffers into one arena, reusing the room of those that are finished with.

use std::collections::{BTreeMap, BTreeSet};

use smallvec::SmallVec;
use tapegrad_kernels::{Buffer, Instruction, Place, Program, Stage};

/// Buffers start on a cache line in either number type.
const ALIGNMENT: usize = 16;

/// A stage or an instruction, as far as memory goes: its buffers are all alive at once.
struct Moment<'a> {
    /// Every mention of a buffer.
    buffers: SmallVec<&'a mut u32, 4>,
    /// The sources whose room the destination, which is the first mention, could take over.
    donors: SmallVec<u32, 3>,
}

impl<'a> Moment<'a> {
    fn of(instruction: &'a mut Instruction) -> Self {
        let Instruction { kind, operands, .. } = instruction;
        let may_be_out = |number: usize| {
            let (it, out) = (&operands[number], &operands[0]);
            kind.may_overwrite(number) && (it.offset, &it.strides) == (out.offset, &out.strides)
        };
        let suits = |buffer: &u32| {
            (1..operands.len())
                .all(|number| operands[number].buffer != *buffer || may_be_out(number))
        };
        let donors = operands[1..].iter().map(|operand| operand.buffer).filter(suits).collect();
        Self { buffers: operands.iter_mut().map(|operand| &mut operand.buffer).collect(), donors }
    }

    fn of_many(buffers: impl Iterator<Item = &'a mut u32>) -> Self {
        Self { buffers: buffers.collect(), donors: SmallVec::new() }
    }
}

pub(super) fn allocate(program: &mut Program) {
    let Program { buffers, stages } = program;
    let mut last_use = vec![0; buffers.len()];
    for stage in stages.iter_mut() {
        if let Stage::Blocks(blocks) = stage {
            for list in [&mut blocks.body, &mut blocks.tail] {
                pack(
                    list.iter_mut().map(Moment::of).collect(),
                    buffers,
                    &[Place::Local],
                    &mut last_use,
                );
            }
        }
    }
    let moments = stages.iter_mut().map(|stage| match stage {
        Stage::Whole(instruction) => Moment::of(instruction),
        Stage::Call(call) => Moment::of_many(
            call.inputs.iter_mut().chain([&mut call.output]).map(|span| &mut span.buffer),
        ),
        Stage::Blocks(blocks) => {
            let instructions =
                blocks.setup.iter_mut().chain(&mut blocks.body).chain(&mut blocks.tail);
            Moment::of_many(
                instructions.flat_map(|it| &mut it.operands).map(|operand| &mut operand.buffer),
            )
        }
    });
    last_use.fill(0);
    pack(moments.collect(), buffers, &[Place::Arena, Place::Partial], &mut last_use);
    // What no instruction mentions takes no room.
    for (buffer, _) in buffers
        .iter_mut()
        .zip(last_use)
        .filter(|(buffer, last)| buffer.place == Place::Arena && *last == 0)
    {
        buffer.len = 0;
    }
}

/// Gives a start to each buffer in `places`. Moments count from one in `last_use`.
fn pack(
    mut moments: Vec<Moment<'_>>,
    buffers: &mut [Buffer],
    places: &[Place],
    last_use: &mut [usize],
) {
    for (time, moment) in (1..).zip(&moments) {
        moment.buffers.iter().for_each(|buffer| last_use[**buffer as usize] = time);
    }
    // Each live buffer, with the one whose room it is in. Work in place needs one name for both.
    let (mut room, mut live) = (Room::default(), BTreeMap::<u32, u32>::new());
    for (time, moment) in (1..).zip(&mut moments) {
        let mentioned: SmallVec<u32, 4> = moment
            .buffers
            .iter()
            .map(|buffer| **buffer)
            .filter(|&buffer| places.contains(&buffers[buffer as usize].place))
            .collect();
        for &buffer in &mentioned {
            if live.contains_key(&buffer) {
                continue;
            }
            let len = buffers[buffer as usize].len;
            let fits = |donor: &&u32| {
                let it = buffers[**donor as usize];
                last_use[**donor as usize] == time
                    && live.contains_key(donor)
                    && it.len == len
                    && it.place != Place::Partial
            };
            let host = moment
                .donors
                .iter()
                .find(fits)
                .filter(|_| buffer == *moment.buffers[0])
                .map(|donor| live[donor]);
            if host.is_none() {
                buffers[buffer as usize].start = room.take(len);
            }
            live.insert(buffer, host.unwrap_or(buffer));
        }
        let out =
            moment.buffers.first().map(|buffer| **buffer).filter(|_| !moment.donors.is_empty());
        let taken_over = out
            .filter(|&out| last_use[out as usize] > time)
            .and_then(|out| live.get(&out).copied());
        for buffer in &mut moment.buffers {
            **buffer = live.get(buffer).copied().unwrap_or(**buffer);
        }
        let finished = mentioned.iter().filter(|&&buffer| last_use[buffer as usize] == time);
        let hosts: BTreeSet<_> = finished.filter_map(|buffer| live.remove(buffer)).collect();
        for host in hosts.into_iter().filter(|&host| Some(host) != taken_over) {
            room.give_back(buffers[host as usize].start, buffers[host as usize].len);
        }
    }
}

/// A best-fit allocator over an arena that grows at its end.
#[derive(Default)]
struct Room {
    end: usize,
    gaps_by_start: BTreeMap<usize, usize>,
    gaps_by_len: BTreeSet<(usize, usize)>,
}

impl Room {
    fn take(&mut self, len: usize) -> usize {
        let len = len.max(1).next_multiple_of(ALIGNMENT);
        let Some(&(gap, start)) = self.gaps_by_len.range((len, 0)..).next() else {
            self.end += len;
            return self.end - len;
        };
        self.close(start);
        self.open(start + len, gap - len);
        start
    }

    fn give_back(&mut self, mut start: usize, len: usize) {
        let mut end = start + len.max(1).next_multiple_of(ALIGNMENT);
        end += self.close(end);
        if let Some((&before, &gap)) = self.gaps_by_start.range(..start).next_back()
            && before + gap == start
        {
            start -= self.close(before);
        }
        if end == self.end { self.end = start } else { self.open(start, end - start) }
    }

    fn open(&mut self, start: usize, len: usize) {
        if len > 0 {
            self.gaps_by_start.insert(start, len);
            self.gaps_by_len.insert((len, start));
        }
    }

    /// Removes the gap at `start`, if there is one, and returns its length.
    fn close(&mut self, start: usize) -> usize {
        let len = self.gaps_by_start.remove(&start).unwrap_or(0);
        self.gaps_by_len.remove(&(len, start));
        len
    }
}
