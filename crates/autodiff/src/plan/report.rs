//! What a plan costs, and its instructions as text.

use std::fmt::{self, Write};
use std::panic::Location;
use std::time::Duration;

use tapegrad_kernels::{Blocks, Dims, Epilogue, Formula, Instruction, Kind, Program, Stage};

use crate::graph::{Graph, Id};

/// The size of a plan.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// How many instructions it has.
    pub instructions: usize,
    /// The floating-point operations in its matrix products and convolutions.
    pub flops: f64,
    /// The memory for its intermediate values.
    pub arena_bytes: usize,
    /// What each thread needs besides, for a block of rows.
    pub block_bytes: usize,
}

/// The time that one instruction of a plan took.
#[derive(Clone, Debug)]
pub struct Timing {
    /// What the instruction does, with the lengths of its loops.
    pub instruction: String,
    /// The op that it serves.
    pub op: &'static str,
    /// The line that recorded that op.
    pub location: &'static Location<'static>,
    /// Whether it is part of that op's derivative.
    pub backward: bool,
    /// The mean time in a run. For an instruction in blocks, threads' times are added.
    pub time: Duration,
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (micros, pass) =
            (self.time.as_secs_f64() * 1e6, if self.backward { "backward of " } else { "" });
        write!(
            f,
            "{micros:10.2} µs  {:<44} {pass}{} at {}",
            self.instruction, self.op, self.location
        )
    }
}

/// A plan in the form that people read. It is kept with the plan, so it holds no operands.
pub(crate) struct Listing {
    lines: Vec<Line>,
    /// The node behind each line.
    nodes: Vec<Id>,
    pub cost: Cost,
}

struct Line {
    /// Of the list that this line opens.
    heading: Option<String>,
    in_blocks: bool,
    /// None for a call.
    instruction: Option<(Kind, Dims)>,
}

fn describe(kind: Kind, extents: &[usize]) -> String {
    let what = match kind {
        Kind::Map(Formula::Unary(function)) => function.name().to_owned(),
        Kind::Map(Formula::Binary(function)) => function.name().to_owned(),
        Kind::Map(Formula::Chain(function)) => format!("× {}′", function.name()),
        Kind::Map(Formula::Times(function)) => format!("× {}", function.name()),
        Kind::Map(Formula::MulOrZeroAdd) => "mul_or_zero + addend".to_owned(),
        Kind::Map(formula) => format!("{formula:?}").to_lowercase(),
        Kind::Reduce(fold) => format!("{fold:?}").to_lowercase(),
        Kind::Contract { addend, epilogue, .. } => {
            let then = match epilogue {
                Epilogue::None => String::new(),
                Epilogue::Unary(function) => format!(", {}", function.name()),
                Epilogue::Chain(function) => format!(" × {}′", function.name()),
            };
            format!("product{}{then}", if addend { " + addend" } else { "" })
        }
        Kind::Loss { loss, .. } => format!("{loss:?} loss and slope").to_lowercase(),
        Kind::Gather { .. } => "gather".to_owned(),
        Kind::Scatter { .. } => "scatter".to_owned(),
        Kind::Random => "random".to_owned(),
    };
    format!("{what} {extents:?}")
}

impl Listing {
    pub(super) fn new(program: &Program, nodes: Vec<Id>, cost: Cost) -> Self {
        let mut lines = Vec::with_capacity(nodes.len());
        let mut add = |heading, in_blocks, it: Option<&Instruction>| {
            let instruction = it.map(|it| (it.kind, it.extents.clone()));
            lines.push(Line { heading, in_blocks, instruction });
        };
        for stage in &program.stages {
            match stage {
                Stage::Whole(instruction) => add(None, false, Some(instruction)),
                Stage::Call(_) => add(None, false, None),
                Stage::Blocks(it) => {
                    let Blocks { rows, block_rows, groups, .. } = it;
                    let headings = [
                        format!("for each of {groups} groups:"),
                        format!(
                            "for each block of {block_rows} in {rows} rows, in {groups} groups:"
                        ),
                        format!("for the last {} rows:", rows % block_rows),
                    ];
                    for (mut heading, list) in
                        headings.map(Some).into_iter().zip([&it.setup, &it.body, &it.tail])
                    {
                        list.iter().for_each(|it| add(heading.take(), true, Some(it)));
                    }
                }
            }
        }
        Self { lines, nodes, cost }
    }

    /// Each instruction in order, after the heading of the list that it opens.
    fn lines(&self) -> impl Iterator<Item = (Option<String>, String)> + '_ {
        self.lines.iter().map(|Line { heading, in_blocks, instruction }| {
            let text = instruction.as_ref().map_or("call".to_owned(), |it| describe(it.0, &it.1));
            (heading.clone(), if *in_blocks { format!("  {text}") } else { text })
        })
    }

    pub fn timings(
        &self,
        graph: &Graph,
        external_names: &[&'static str],
        times: impl Iterator<Item = Duration>,
    ) -> Vec<Timing> {
        let timing = |(((_, instruction), &node), time)| {
            let (op, location) = (graph.op(graph.first_origin(node)), graph.site(node));
            let op = op.external_slot().map_or(op.name(), |slot| external_names[slot]);
            Timing { instruction, op, location, backward: graph.origin(node).is_some(), time }
        };
        self.lines().zip(&self.nodes).zip(times).map(timing).collect()
    }

    /// Each instruction, after the node that it serves.
    pub fn instructions(&self) -> impl Iterator<Item = (Id, String)> + '_ {
        self.nodes.iter().copied().zip(self.lines().map(|(_, line)| line))
    }

    pub fn to_text(&self, graph: &Graph) -> String {
        let mut text = String::new();
        for ((heading, line), &node) in self.lines().zip(&self.nodes) {
            let heading = heading.map(|heading| heading + "\n").unwrap_or_default();
            writeln!(text, "{heading}{line:<48} {}", graph.site(node))
                .expect("a string takes any text");
        }
        text
    }
}
