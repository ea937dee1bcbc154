//! What a plan costs, and its instructions as text.

use std::fmt::{self, Write};
use std::panic::Location;
use std::time::Duration;

use tapegrad_kernels::{Epilogue, Formula, Instruction, Kind, Stage};

use super::Listing;
use crate::graph::Graph;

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

fn describe(instruction: &Instruction) -> String {
    let what = match instruction.kind {
        Kind::Map(Formula::Unary(function)) => function.name().to_owned(),
        Kind::Map(Formula::Binary(function)) => function.name().to_owned(),
        Kind::Map(Formula::Chain(function)) => format!("× {}′", function.name()),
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
        Kind::Gather { .. } => "gather".to_owned(),
        Kind::Scatter { .. } => "scatter".to_owned(),
        Kind::Random => "random".to_owned(),
    };
    format!("{what} {:?}", instruction.extents)
}

impl Listing {
    /// Each instruction in order, after the heading of the list that it opens.
    fn lines(&self) -> impl Iterator<Item = (Option<String>, String)> + '_ {
        self.program.stages.iter().flat_map(|stage| match stage {
            Stage::Whole(instruction) => vec![(None, describe(instruction))],
            Stage::Call(_) => vec![(None, "call".to_owned())],
            Stage::Blocks(it) => {
                let lists = [
                    (format!("for each of {} groups:", it.groups), &it.setup),
                    (
                        format!(
                            "for each block of {} in {} rows, in {} groups:",
                            it.block_rows, it.rows, it.groups
                        ),
                        &it.body,
                    ),
                    (format!("for the last {} rows:", it.rows % it.block_rows), &it.tail),
                ];
                let lines = lists.into_iter().flat_map(|(heading, list)| {
                    let mut heading = Some(heading);
                    list.iter().map(move |instruction| {
                        (heading.take(), format!("  {}", describe(instruction)))
                    })
                });
                lines.collect()
            }
        })
    }

    pub fn timings(&self, graph: &Graph, times: impl Iterator<Item = Duration>) -> Vec<Timing> {
        let timing = |(((_, instruction), &node), time)| {
            let (op, location) = (graph.op(graph.first_origin(node)).name(), graph.site(node));
            Timing { instruction, op, location, backward: graph.origin(node).is_some(), time }
        };
        self.lines().zip(&self.nodes).zip(times).map(timing).collect()
    }

    /// Each instruction, after the node that it serves.
    pub fn instructions(&self) -> impl Iterator<Item = (crate::graph::Id, String)> + '_ {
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
