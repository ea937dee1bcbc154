//! Gives each value a layout and a buffer, and writes the program.

use std::collections::{HashMap, HashSet};

use smallvec::SmallVec;
use tapegrad_kernels::math::Binary;
use tapegrad_kernels::{
    Blocks, Buffer, Call, Epilogue, Fold, Formula, Instruction, Place, Program, Span, Stage,
};

use super::cuts::Cut;
use super::flow::{Flow, Role, Value};
use super::lower::{Located, Source, Work, cut, lower, map, scatter};
use super::rows::{Turned, split};
use super::{CONSTANTS, FIRST_TENSOR, POOL};
use crate::graph::{AxisSet, Id};
use crate::tensor::Layout;

/// A program whose arena and local buffers do not have their starts yet.
#[derive(Default)]
pub(super) struct Emitted {
    pub program: Program,
    pub constants: Vec<f64>,
    /// The node behind each instruction, in program order.
    pub nodes: Vec<Id>,
}

/// How widely a value's numbers are needed, which decides where they are kept.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    /// Inside one block of one stage: in that thread's scratch memory.
    Block,
    /// By the same block in later stages: in the arena, one block after another.
    Stages,
    /// Anywhere: in one layout at full size.
    Whole,
}

struct Emitter<'a, 'g> {
    flow: &'a Flow<'g>,
    turned: Turned,
    /// Each value's place at full size, which is real only if its reach is `Whole`.
    places: Vec<Located>,
    /// The value that holds each one's numbers: itself, unless it is a view.
    roots: Vec<usize>,
    reach: Vec<Reach>,
    out: Emitted,
}

pub(super) fn emit(flow: &Flow<'_>, cuts: &[Option<Cut>], turned: Turned) -> Emitted {
    let mut emitter = Emitter {
        flow,
        turned,
        places: Vec::new(),
        roots: Vec::new(),
        reach: Vec::new(),
        out: Emitted::default(),
    };
    emitter.lay_out(cuts);
    let mut members = vec![Vec::new(); cuts.len()];
    flow.values.iter().enumerate().for_each(|(number, value)| members[value.stage].push(number));
    for (members, cut) in members.iter().zip(cuts) {
        match cut {
            Some(cut) => emitter.blocks(members, *cut),
            None => members.iter().for_each(|&number| emitter.whole(number)),
        }
    }
    emitter.out
}

impl Emitter<'_, '_> {
    fn buffer(&mut self, place: Place, start: usize, len: usize) -> u32 {
        self.out.program.buffers.push(Buffer { place, start, len });
        self.out.program.buffers.len() as u32 - 1
    }

    /// The layout of a value that holds its own numbers, at the given shape.
    fn own_layout(&self, value: &Value<'_>, shape: &[usize]) -> Layout {
        let turned = value.row_axis.filter(|_| self.turned.includes(self.flow, value));
        Layout::dense_with_innermost(shape, turned.or(value.by_columns.then_some(0)))
    }

    fn lay_out(&mut self, cuts: &[Option<Cut>]) {
        let values = &self.flow.values;
        let mut layouts: Vec<Layout> = Vec::with_capacity(values.len());
        for (number, value) in values.iter().enumerate() {
            let view = value
                .inputs
                .first()
                .and_then(|&input| value.work.as_view(&layouts[input], &value.shape));
            self.roots.push(if view.is_some() { self.roots[value.inputs[0]] } else { number });
            let in_blocks = value.role == Role::Rows && value.output.is_none();
            self.reach.push(if in_blocks { Reach::Block } else { Reach::Whole });
            layouts.push(view.unwrap_or_else(|| self.own_layout(value, &value.shape)));
            let block_rows = |value: &Value<'_>| cuts[value.stage].map(|cut| cut.block_rows);
            let split = split(self.flow, value);
            for (number, &input) in value.inputs.iter().enumerate() {
                let root = self.roots[input];
                let same_cut = block_rows(value) == block_rows(&values[root])
                    && split
                        .as_ref()
                        .is_some_and(|split| split.inputs[number] == values[input].row_axis);
                let reach = match same_cut {
                    true if value.stage == values[root].stage => Reach::Block,
                    true => Reach::Stages,
                    false => Reach::Whole,
                };
                self.reach[root] = self.reach[root].max(reach);
            }
        }
        for (number, (value, layout)) in values.iter().zip(layouts).enumerate() {
            let buffer = match (value.work, value.output) {
                _ if self.roots[number] != number => self.places[self.roots[number]].buffer,
                (Work::Source(source), _) => self.source(source, value.len()),
                (_, Some(output)) => self.buffer(Place::Output(output), 0, value.len()),
                _ => self.buffer(Place::Arena, 0, value.len()),
            };
            self.places.push(Located::new(buffer, layout));
        }
    }

    fn source(&mut self, source: Source, len: usize) -> u32 {
        let constants = &mut self.out.constants;
        let (input, start) = match source {
            Source::Input(slot) | Source::Param(slot) => (FIRST_TENSOR + slot, 0),
            Source::Pooled(start) | Source::PooledParam(start) => (POOL, start as usize),
            Source::Constant(_) | Source::Iota => (CONSTANTS, constants.len()),
        };
        match source {
            Source::Constant(bits) => constants.push(f64::from_bits(bits)),
            Source::Iota => constants.extend((0..len).map(|i| i as f64)),
            _ => {}
        }
        self.buffer(Place::Input(input), start, len)
    }

    fn push(&mut self, stage: Stage, node: Id) {
        self.out.program.stages.push(stage);
        self.out.nodes.push(node);
    }

    fn whole(&mut self, number: usize) {
        let value = &self.flow.values[number];
        if self.roots[number] != number || matches!(value.work, Work::Source(_)) {
            return;
        }
        if let Work::Call(function) = value.work {
            let inputs =
                value.inputs.iter().map(|&input| self.dense_span(input, value.node)).collect();
            let output = self.dense_span(number, value.node);
            return self.push(Stage::Call(Call { function, inputs, output }), value.node);
        }
        let inputs: SmallVec<_, 4> =
            value.inputs.iter().map(|&input| &self.places[input]).collect();
        let Emitted { program, nodes, .. } = &mut self.out;
        lower(value.work, &self.places[number], &inputs, &mut |instruction| {
            program.stages.push(Stage::Whole(instruction));
            nodes.push(value.node);
        });
    }

    /// A value's numbers row by row, copied first if they lie otherwise.
    fn dense_span(&mut self, number: usize, node: Id) -> Span {
        let mut place = self.places[number].clone();
        if !place.layout.is_dense() {
            let copy = Located::new(
                self.buffer(Place::Arena, 0, place.layout.len()),
                Layout::dense(&place.layout.shape),
            );
            self.push(Stage::Whole(map(Formula::Copy, &copy, &[&place])), node);
            place = copy;
        }
        Span { buffer: place.buffer, offset: place.layout.offset, len: place.layout.len() }
    }

    fn blocks(&mut self, members: &[usize], Cut { block_rows, groups }: Cut) {
        let (values, rows) = (&self.flow.values, self.flow.rows);
        // Each sum has a running total in every group. Going backwards finds totals before their terms.
        let (mut totals, mut merges) = (HashMap::new(), Vec::new());
        for &number in members.iter().rev().filter(|&&number| values[number].role != Role::Rows) {
            let value = &values[number];
            let total: &Located = totals.entry(number).or_insert_with(|| {
                // Groups that wrote to one cache line would slow each other down.
                let advance = value.len().next_multiple_of(16);
                merges.push(number);
                Located {
                    buffer: self.buffer(Place::Partial, 0, groups * advance),
                    layout: Layout::dense(&value.shape),
                    advance,
                }
            });
            if value.role == Role::Total {
                let total = total.clone();
                totals.extend(value.inputs.iter().map(|&term| (term, total.clone())));
            }
        }
        merges.reverse();

        let mut blocks = Blocks {
            rows,
            block_rows,
            groups,
            setup: Vec::new(),
            body: Vec::new(),
            openings: Vec::new(),
            tail: Vec::new(),
        };
        let one_block_each = rows.div_ceil(block_rows) == groups;
        for &number in merges.iter().filter(|_| !one_block_each) {
            blocks.setup.push(map(Formula::Zero, &totals[&number], &[]));
            self.out.nodes.push(values[number].node);
        }
        blocks.body = self.block(members, block_rows, &totals, one_block_each);
        if rows % block_rows > 0 {
            blocks.tail = self.block(members, rows % block_rows, &totals, one_block_each);
        }
        self.out.program.stages.push(Stage::Blocks(blocks));

        for number in merges {
            let (total, len) = (&totals[&number], values[number].len());
            let layout = Layout {
                shape: [groups, len].into_iter().collect(),
                strides: [total.advance, 1].into_iter().collect(),
                offset: 0,
            };
            let out = self.places[number].with_layout(Layout::dense(&[len]));
            let sum = Work::Reduce { fold: Fold::Sum, axes: AxisSet::only(0), keep: false };
            lower(sum, &out, &[&Located::new(total.buffer, layout)], &mut |instruction| {
                self.push(Stage::Whole(instruction), values[number].node);
            });
        }
    }

    /// Where a block of `height` rows finds a value that is cut along `axis`. `locals` has the
    /// buffers of those in scratch memory.
    fn in_block(
        &self,
        number: usize,
        axis: Option<usize>,
        height: usize,
        locals: &HashMap<usize, u32>,
    ) -> Located {
        let (values, rows, root) = (&self.flow.values, self.flow.rows, self.roots[number]);
        let Located { buffer, layout, .. } = self.places[number].clone();
        if self.reach[root] == Reach::Whole {
            let advance = axis.map_or(0, |axis| layout.strides[axis] * (layout.shape[axis] / rows));
            return Located {
                buffer,
                layout: Layout { shape: cut(&layout.shape, axis, height, rows), ..layout },
                advance,
            };
        }
        let shape = |value: &Value<'_>| cut(&value.shape, value.row_axis, height, rows);
        let views =
            std::iter::successors(Some(number), |&view| values[view].inputs.first().copied())
                .take_while(|&view| view != root);
        let layout = views.collect::<SmallVec<_, 4>>().iter().rev().fold(
            self.own_layout(&values[root], &shape(&values[root])),
            |layout, &view| {
                let view = &values[view];
                view.work
                    .as_view(&layout, &shape(view))
                    .expect("a view at full size is one in a block")
            },
        );
        match locals.get(&root) {
            Some(&buffer) => Located::new(buffer, layout),
            None => Located { buffer, layout, advance: values[root].len() / rows },
        }
    }

    /// The instructions for a block of `height` rows. If `fresh`, no other block shares its totals.
    fn block(
        &mut self,
        members: &[usize],
        height: usize,
        totals: &HashMap<usize, Located>,
        fresh: bool,
    ) -> Vec<Instruction> {
        let (flow, mut list) = (self.flow, Vec::new());
        let (mut locals, mut started) = (HashMap::new(), HashSet::new());
        for &number in members {
            let value = &flow.values[number];
            let computes = self.roots[number] == number && value.role != Role::Total;
            let Some(split) = split(flow, value).filter(|_| computes) else { continue };
            let inputs = value.inputs.iter().zip(&split.inputs);
            let inputs: SmallVec<_, 4> =
                inputs.map(|(&input, &axis)| self.in_block(input, axis, height, &locals)).collect();
            let mut inputs: SmallVec<_, 4> = inputs.iter().collect();
            let before = list.len();
            let mut emit = |instruction| list.push(instruction);
            match (totals.get(&number), value.work) {
                (None, work) => {
                    if self.reach[number] == Reach::Block {
                        locals.insert(
                            number,
                            self.buffer(Place::Local, 0, value.len() / flow.rows * height),
                        );
                    }
                    lower(
                        work,
                        &self.in_block(number, split.out, height, &locals),
                        &inputs,
                        &mut emit,
                    );
                }
                (Some(total), work) if fresh && started.insert(total.buffer) => {
                    lower(work, total, &inputs, &mut emit)
                }
                (Some(total), Work::Contract { pattern, sparse, .. }) => {
                    inputs.push(total);
                    let work =
                        Work::Contract { pattern, addend: true, epilogue: Epilogue::None, sparse };
                    lower(work, total, &inputs, &mut emit);
                }
                (Some(total), Work::Scatter(axis)) => emit(scatter(axis, total, &inputs)),
                (Some(total), work) => {
                    let term = Located::new(
                        self.buffer(Place::Local, 0, value.len()),
                        total.layout.clone(),
                    );
                    lower(work, &term, &inputs, &mut emit);
                    emit(map(Formula::Binary(Binary::Add), total, &[total, &term]));
                }
            }
            self.out.nodes.extend(std::iter::repeat_n(value.node, list.len() - before));
        }
        list
    }
}
