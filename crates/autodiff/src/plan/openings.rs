//! Has a product start its own sum in each group's first block, instead of adding to zeros. That
//! saves a pass, and the product has arithmetic to hide the wait for the sum's memory behind.

use std::collections::HashSet;

use tapegrad_kernels::{Blocks, Instruction, Kind, Stage};

use super::emit::Emitted;

pub(super) fn open(Emitted { program, nodes, .. }: &mut Emitted) {
    let mut old_nodes = std::mem::take(nodes).into_iter();
    for stage in &mut program.stages {
        let Stage::Blocks(Blocks { setup, body, openings, tail, .. }) = stage else {
            nodes.extend(old_nodes.next());
            continue;
        };
        let sum = |it: &Instruction| it.operands[0].buffer;
        let (mut untouched, mut opened) =
            (setup.iter().map(sum).collect::<HashSet<_>>(), HashSet::new());
        for (position, it) in body.iter().enumerate().filter(|(_, it)| untouched.remove(&sum(it))) {
            if let Kind::Contract { epilogue, sparse, .. } = it.kind {
                let kind = Kind::Contract { addend: false, epilogue, sparse };
                let (extents, operands) = (it.extents.clone(), it.operands[..3].to_vec());
                openings.push((position, Instruction { kind, extents, operands }));
                opened.insert(sum(it));
            }
        }
        setup.retain(|it| {
            let node = old_nodes.next().filter(|_| !opened.contains(&sum(it)));
            nodes.extend(node);
            node.is_some()
        });
        nodes.extend(old_nodes.by_ref().take(body.len() + tail.len()));
    }
}
