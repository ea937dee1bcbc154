//! The tape as text, and the tape and the plan as Graphviz.

use std::collections::BTreeMap;

use tapegrad_kernels::Float;

use crate::diff::Runner;
use crate::graph::{Ancestry, Graph, Id, Op};
use crate::inspect::OpSite;
use crate::tape::Tape;

impl<T: Float> Tape<T> {
    /// Each recorded node on a line: its number, op, inputs and shape, and the line that made it.
    pub fn to_text(&self) -> String {
        self.with_graph(|graph| {
            let line = |id: Id| {
                let inputs: String =
                    graph.inputs(id).iter().map(|input| format!(" %{input}")).collect();
                let (node, shape) = (
                    format!("%{id} = {}{inputs}", self.label(id)),
                    format!("{:?}", graph.shape(id)),
                );
                match graph.origin(id) {
                    Some(_) => {
                        format!("{node:<32} {shape:<12} backward of {}\n", OpSite::of(self, id))
                    }
                    None => format!("{node:<32} {shape:<12} {}\n", graph.site(id)),
                }
            };
            (0..self.len() as Id).map(line).collect()
        })
    }

    /// The recorded nodes in Graphviz's DOT language. Those of derivatives are tinted.
    pub fn to_dot(&self) -> String {
        self.with_graph(|graph| {
            let node = |id: Id| {
                let label = format!("{} {:?}", self.label(id), graph.shape(id));
                dot_node(graph, id, &label, graph.inputs(id))
            };
            digraph((0..self.len() as Id).map(node).collect())
        })
    }

    fn label(&self, id: Id) -> String {
        self.with_graph(|graph| match graph.op(id) {
            Op::Constant => graph.constant(id).to_string(),
            _ => self.op_name(id).to_owned(),
        })
    }
}

impl<T: Float> Runner<T> {
    /// The latest plan in Graphviz's DOT language: a box for the instructions behind each value.
    pub fn plan_dot(&self) -> Option<String> {
        let (graph, listing) = self.latest_plan()?;
        let mut boxes = BTreeMap::<Id, Vec<String>>::new();
        for (id, instruction) in listing.instructions() {
            boxes.entry(id).or_default().push(instruction.trim().to_owned());
        }
        let node = |(&id, instructions): (&Id, &Vec<String>)| {
            // What was fused or simplified away has no box, so look through it.
            let mut feeding = Ancestry::of(graph.sources(id).iter().copied(), |id, next| {
                next.extend(graph.sources(id).iter().filter(|_| !boxes.contains_key(&id)));
            });
            feeding.ids.retain(|id| boxes.contains_key(id));
            dot_node(graph, id, &instructions.join("\n"), &feeding.ids)
        };
        Some(digraph(boxes.iter().map(node).collect()))
    }
}

fn digraph(nodes: String) -> String {
    format!(
        "digraph {{\n  node [shape=box, style=\"rounded,filled\", fontname=\"sans-serif\"]\n{nodes}}}\n"
    )
}

fn dot_node(graph: &Graph, id: Id, label: &str, inputs: &[Id]) -> String {
    let label = format!("{label}\n{}", graph.site(id));
    let label =
        label.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace('\n', "\\n");
    let colour = if graph.origin(id).is_some() { "mistyrose" } else { "white" };
    let edges: String = inputs.iter().map(|input| format!("  n{input} -> n{id}\n")).collect();
    format!("  n{id} [label=\"{label}\", fillcolor={colour}]\n{edges}")
}
